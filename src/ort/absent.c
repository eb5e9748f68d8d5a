// Stands in for the rest of this folder in a build without ONNX Runtime's headers.
#include "base/error.h"
#include "wgnn/ort.h"

wgnn_status wgnn_ort_factory(const void *ort_api_base, void **out, wgnn_error *err) {
    (void)ort_api_base;
    if (out) *out = NULL;
    return wgnn_fail(err, WGNN_UNSUPPORTED, "this build has no plugin for ONNX Runtime");
}
