// All of the library wgnn_ort: the two functions that ONNX Runtime looks for. Every plugin exports these same names,
// so libwgnn, which applications link to, does not.
#include "wgnn/ort.h"
#include <onnxruntime_c_api.h>

WGNN_API OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                                      OrtEpFactory **factories, size_t room, size_t *count) {
    (void)name, (void)logger;
    void *factory = NULL;
    wgnn_error err;
    if (wgnn_ort_factory(base, &factory, &err)) return base->GetApi(1)->CreateStatus(ORT_FAIL, err.message);
    *count = room ? 1 : 0;
    if (room) factories[0] = factory;
    return NULL;
}

WGNN_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    (void)factory;
    return NULL;
}
