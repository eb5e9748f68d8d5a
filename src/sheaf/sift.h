// Running the sieve and fetching what it kept.
#ifndef WGNN_SHEAF_SIFT_H
#define WGNN_SHEAF_SIFT_H

#include "kernels/sheaf/sieve.h"

// Makes the sieve's three outputs, and reads them into arrays of the shapes that it states. `bits` may be NULL.
wgnn_status wgnn_sift(wgnn_device *dev, wgnn_sieve sieve, uint32_t *bits, uint32_t *row_starts, wgnn_kept *kept,
                      wgnn_error *err);

#endif
