// Proving a device's fast paths as it opens, or before they are first used.
#ifndef WGNN_SELFTEST_PROOF_H
#define WGNN_SELFTEST_PROOF_H

#include "gpu/fast_paths.h"

// Switches off each path that fails a known-answer check, now or by the verdict in the cache folder.
wgnn_status wgnn_prove_fast_paths(wgnn_device *dev, wgnn_error *err);
// The same for a path that few models want, which a start should not wait for. Later calls do nothing.
wgnn_status wgnn_prove_before_use(wgnn_device *dev, wgnn_fast_path path, wgnn_error *err);

#endif
