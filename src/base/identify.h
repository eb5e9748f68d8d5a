// What readers share with wgnn_identify_file.
#ifndef WGNN_BASE_IDENTIFY_H
#define WGNN_BASE_IDENTIFY_H

#include "wgnn/core.h"

#define WGNN_LFS_POINTER "version https://git-lfs" // How one begins.

// The length of the white space and byte order marks at the start.
size_t wgnn_leading_blanks(const uint8_t *bytes, size_t size);

#endif
