#include "ort/api.h"
#include <stdio.h>

const OrtApi *wgnn_ort;
const OrtEpApi *wgnn_ort_ep;
uint32_t wgnn_ort_version;

wgnn_status wgnn_ort_connect(const OrtApiBase *base, wgnn_error *err) {
    // Asking for a version that it lacks would make ONNX Runtime print a complaint.
    const char *release = base->GetVersionString();
    char *end = NULL;
    const unsigned long major = strtoul(release, &end, 10), minor = *end ? strtoul(end + 1, NULL, 10) : 0;
    const uint32_t version = major > 1 || minor > WGNN_ORT_CAPTURES ? WGNN_ORT_CAPTURES : (uint32_t)minor;
    const OrtApi *api = version < WGNN_ORT_PLUGINS ? NULL : base->GetApi((uint32_t)wgnn_min(version, WGNN_ORT_KERNELS));
    if (!api) return wgnn_fail(err, WGNN_UNSUPPORTED, "wgnn needs ONNX Runtime 1.23 or later, not %s", release);
    wgnn_ort = api;
    wgnn_ort_ep = api->GetEpApi();
    wgnn_ort_version = version;
    return WGNN_OK;
}

wgnn_status wgnn_ort_check(OrtStatus *status, wgnn_error *err) {
    if (!status) return WGNN_OK;
    wgnn_error_set(err, WGNN_INVALID, "%s", wgnn_ort->GetErrorMessage(status));
    wgnn_ort->ReleaseStatus(status);
    return WGNN_INVALID;
}

// After ORT_EP_FAIL, ONNX Runtime's Python sessions repeat the run on the CPU.
OrtStatus *wgnn_ort_status(wgnn_status status, const wgnn_error *err) {
    if (!status) return NULL;
    return wgnn_ort->CreateStatus(status == WGNN_INVALID ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, err->message);
}

void wgnn_ort_log(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) {
    wgnn_error line; // For its escaping: the text quotes names from a model.
    va_list args;
    va_start(args, format);
    wgnn_error_vset(&line, WGNN_OK, format, args);
    va_end(args);
    wgnn_ort_check(wgnn_ort->Logger_LogMessage(logger, level, line.message, ORT_TSTR("wgnn"), 0, ""), NULL);
}

static wgnn_status read_shape(const OrtTensorTypeAndShapeInfo *info, wgnn_array *out, wgnn_error *err) {
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    WGNN_ORT_TRY(err, GetTensorElementType(info, &type));
    WGNN_ORT_TRY(err, GetDimensionsCount(info, &rank));
    if (rank > WGNN_MAX_RANK)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "a tensor has %zu axes, over the limit of %d", rank, WGNN_MAX_RANK);
    out->type = (wgnn_dtype)type;
    out->rank = (uint32_t)rank;
    return wgnn_ort_check(wgnn_ort->GetDimensions(info, out->dim, rank), err);
}

wgnn_status wgnn_ort_describe(const OrtValue *value, wgnn_array *out, wgnn_error *err) {
    *out = (wgnn_array){0};
    OrtTensorTypeAndShapeInfo *info = NULL;
    WGNN_ORT_TRY(err, GetTensorData(value, &out->data));
    WGNN_ORT_TRY(err, GetTensorTypeAndShape(value, &info));
    const wgnn_status st = read_shape(info, out, err);
    wgnn_ort->ReleaseTensorTypeAndShapeInfo(info);
    return st;
}
