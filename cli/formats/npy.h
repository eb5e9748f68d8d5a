// NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order.
#ifndef WGNN_CLI_NPY_H
#define WGNN_CLI_NPY_H

#include "files.h"

bool is_npy(const file_bytes *file);
wgnn_status npy_decode(const file_bytes *file, wgnn_array *out, wgnn_error *err); // Release with array_free.
wgnn_status npy_write(const char *path, const wgnn_array *array, wgnn_error *err);

#endif
