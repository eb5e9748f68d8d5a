// The public face of a plan.
#include "api/objects.h"

wgnn_status wgnn_recording_create(wgnn_device *dev, wgnn_recording **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "wgnn_recording_create: out is NULL");
    *out = NULL;
    WGNN_TRY(wgnn_device_enter(dev, err));
    wgnn_recording *r = wgnn_alloc(1, sizeof *r);
    const wgnn_status st = r ? wgnn_plan_create(dev, &r->plan, err) : wgnn_fail_memory(err);
    wgnn_device_leave(dev);
    if (st) {
        wgnn_free(r);
        return st;
    }
    r->dev = wgnn_device_retain(dev);
    *out = r;
    return WGNN_OK;
}

void wgnn_recording_free(wgnn_recording *recording) {
    if (!recording || wgnn_device_enter(recording->dev, NULL)) return;
    wgnn_device *dev = recording->dev;
    wgnn_plan_destroy(recording->plan);
    wgnn_free(recording);
    wgnn_device_leave(dev);
    wgnn_device_close(dev);
}

// Returns with the device entered, unless it fails.
static wgnn_status enter_finished(wgnn_recording *r, wgnn_error *err) {
    if (!r) return wgnn_fail(err, WGNN_INVALID, "the recording is NULL");
    WGNN_TRY(wgnn_device_enter(r->dev, err));
    if (!r->closed) r->failure.status = wgnn_plan_finish(r->plan, &r->failure);
    r->closed = true;
    wgnn_device_settle(r->dev, NULL, WGNN_USE_WRITE);
    const wgnn_status st = r->failure.status;
    if (st && err) *err = r->failure;
    if (st) wgnn_device_leave(r->dev);
    return st;
}

wgnn_status wgnn_recording_finish(wgnn_recording *recording, wgnn_error *err) {
    WGNN_TRY(enter_finished(recording, err));
    wgnn_device_leave(recording->dev);
    return WGNN_OK;
}

wgnn_status wgnn_recording_replay(wgnn_recording *recording, wgnn_error *err) {
    WGNN_TRY(enter_finished(recording, err));
    const wgnn_status st = wgnn_plan_submit(recording->plan, err);
    wgnn_device_leave(recording->dev);
    return st;
}

wgnn_status wgnn_recording_profile(wgnn_recording *recording, uint32_t runs, wgnn_error *err) {
    enum { MOST_RUNS = 100000 };
    if (runs < 1 || runs > MOST_RUNS)
        return wgnn_fail(err, WGNN_INVALID, "wgnn_recording_profile: runs has to be from 1 to %d", MOST_RUNS);
    WGNN_TRY(enter_finished(recording, err));
    const wgnn_status st =
        wgnn_plan_profile(recording->plan, (int)runs, &recording->timings, &recording->timing_count, err);
    wgnn_device_leave(recording->dev);
    return st;
}

const wgnn_timing *wgnn_recording_timing(const wgnn_recording *recording, size_t index) {
    return recording && index < recording->timing_count ? &recording->timings[index] : NULL;
}
