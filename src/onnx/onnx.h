// Reading ONNX files.
#ifndef WGNN_ONNX_ONNX_H
#define WGNN_ONNX_ONNX_H

#include "graph/network.h"

// Reads the file at `path`, or if that is NULL a copy of the bytes. What cannot run is marked rather than refused.
// *out starts as all zeros, and has to be freed even after a failure.
wgnn_status wgnn_onnx_read_model(const char *path, const void *data, size_t size, wgnn_network *out, wgnn_error *err);
// Reads a serialised TensorProto. Its name and data belong to `owner`, which is as *out above.
wgnn_status wgnn_onnx_read_tensor(const char *path, wgnn_network *owner, const char **name, const wgnn_constant **out,
                                  wgnn_error *err);

#endif
