// The execution provider of one session.
#ifndef WGNN_ORT_PROVIDER_H
#define WGNN_ORT_PROVIDER_H

#include "ort/api.h"
#include "wgnn/model.h"

// With NULL for the device, it leaves every node to the others.
wgnn_status wgnn_ort_provider_create(wgnn_device *dev, wgnn_precision precision, const OrtLogger *logger, OrtEp **out,
                                     wgnn_error *err);
void wgnn_ort_provider_free(OrtEp *ep);

#endif
