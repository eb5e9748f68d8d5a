// Proving a device's fast paths as it opens.
#ifndef WGNN_SELFTEST_PROOF_H
#define WGNN_SELFTEST_PROOF_H

#include "gpu/device.h"

// Switches off each path that fails a known-answer check, now or by the verdict in the cache folder.
wgnn_status wgnn_prove_fast_paths(wgnn_device *dev, wgnn_error *err);

#endif
