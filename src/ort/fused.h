// A fused node: the group of ONNX Runtime's nodes that one model runs.
#ifndef WGNN_ORT_FUSED_H
#define WGNN_ORT_FUSED_H

#include "ort/api.h"
#include "wgnn/model.h"

wgnn_status wgnn_ort_fused_create(wgnn_device *dev, wgnn_precision precision, const OrtGraph *graph,
                                  const OrtNode *node, OrtNodeComputeInfo **out, wgnn_error *err);
// Once a session's run has ended: notes which outputs the application has kept on the device.
void wgnn_ort_fused_review(OrtNodeComputeInfo *info);
void wgnn_ort_fused_free(OrtNodeComputeInfo *info); // NULL is allowed.

#endif
