// A back end that computes nothing, linked in place of the real ones. Plans are made in full, down to the text of
// their shaders, and every value that is read back is zero.
#ifndef WGNN_FUZZ_IDLE_BACKEND_H
#define WGNN_FUZZ_IDLE_BACKEND_H

#include "wgnn/wgnn.h"

// Its adapters: a large card with tensor cores, a CPU, and WebGPU's default limits.
enum { IDLE_ADAPTERS = 3 };

// The device refuses to start work while it holds more than a few megabytes, so that plans of any size are made but
// no large result is ever allocated on the host.
wgnn_device *idle_device_open(int adapter, const char *cache_dir);

#endif
