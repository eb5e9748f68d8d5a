// Kernel calls that are planned once and replayed as one submission.
#ifndef WGNN_RECORDING_H
#define WGNN_RECORDING_H

#include "wgnn/device.h"

#ifdef __cplusplus
extern "C" {
#endif

// A kernel call whose descriptor names a recording is checked and appended to it, but not run. A call that fails
// leaves the recording as it was. A recording keeps the memory of its tensors alive.
typedef struct wgnn_recording wgnn_recording;

// On failure *out is NULL.
WGNN_API wgnn_status wgnn_recording_create(wgnn_device *dev, wgnn_recording **out, wgnn_error *err);
// NULL is allowed. May wait for work in flight.
WGNN_API void wgnn_recording_free(wgnn_recording *recording);

// Compiles shaders, rearranges packed weights and allocates scratch memory. No call can be added afterwards, and after
// a failure the recording can only be freed. The next two do this first if it has not been done.
WGNN_API wgnn_status wgnn_recording_finish(wgnn_recording *recording, wgnn_error *err);
// Starts the calls, on what their tensors hold by then, and returns at once.
WGNN_API wgnn_status wgnn_recording_replay(wgnn_recording *recording, wgnn_error *err);
// Replays `runs` times with a GPU timestamp around each dispatch.
WGNN_API wgnn_status wgnn_recording_profile(wgnn_recording *recording, uint32_t runs, wgnn_error *err);
// A dispatch's median time in the last profile; NULL past the end. It lasts until the recording's next profile.
WGNN_API const wgnn_timing *wgnn_recording_timing(const wgnn_recording *recording, size_t index);

#ifdef __cplusplus
}
#endif
#endif
