// wgnn as an execution provider of ONNX Runtime. Applications register the library wgnn_ort, which calls this.
#ifndef WGNN_ORT_H
#define WGNN_ORT_H

#include "wgnn/core.h"

#ifdef __cplusplus
extern "C" {
#endif

// Takes an OrtApiBase, and gives the OrtEpFactory of WgnnExecutionProvider, which lasts as long as the process.
// WGNN_UNSUPPORTED if that ONNX Runtime is older than 1.23, or if the library was built without the plugin.
WGNN_API wgnn_status wgnn_ort_factory(const void *ort_api_base, void **out, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
