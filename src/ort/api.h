// Calling ONNX Runtime, and translating failures in both directions.
#ifndef WGNN_ORT_API_H
#define WGNN_ORT_API_H

#include "base/error.h"
#include "base/shape.h"
#include <onnxruntime_c_api.h>

#define WGNN_ORT_PROVIDER "WgnnExecutionProvider"

// The first versions of ONNX Runtime's interface that can do each thing. Version 23 is that of release 1.23.
enum {
    WGNN_ORT_PLUGINS = 23,
    WGNN_ORT_KERNELS = 24,   // Run an If on a plugin's device.
    WGNN_ORT_SUBGRAPHS = 25, // Fuse nodes in more than one graph of a session, without giving two the same name.
    WGNN_ORT_CAPTURES = 27,  // Pass to a fused node what its subgraphs read from outside.
};

extern const OrtApi *wgnn_ort;
extern const OrtEpApi *wgnn_ort_ep;
extern uint32_t wgnn_ort_version; // The newest of those above that the running ONNX Runtime has.

wgnn_status wgnn_ort_connect(const OrtApiBase *base, wgnn_error *err); // Sets those three.

wgnn_status wgnn_ort_check(OrtStatus *status, wgnn_error *err); // Frees the status.
// Calls a function of OrtApi, and returns from the caller if it fails.
#define WGNN_ORT_TRY(err, call) WGNN_TRY(wgnn_ort_check(wgnn_ort->call, err))
OrtStatus *wgnn_ort_status(wgnn_status status, const wgnn_error *err); // NULL for WGNN_OK.

void wgnn_ort_log(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) WGNN_PRINTF(3, 4);

// A tensor's type, shape and address. The type may be one that wgnn lacks. Too many axes are WGNN_UNSUPPORTED.
wgnn_status wgnn_ort_describe(const OrtValue *value, wgnn_array *out, wgnn_error *err);

#endif
