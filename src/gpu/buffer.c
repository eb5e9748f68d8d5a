#include "base/shape.h"
#include "gpu/plan_parts.h"
#include "gpu/staging.h"
#include <inttypes.h>

static wgnn_status check_room(const wgnn_device *dev, uint64_t bytes, wgnn_error *err) {
    const uint64_t used = dev->counters[WGNN_COUNTER_BYTES] + dev->retired_bytes,
                   most = dev->self.caps.adapter.max_tensor_bytes;
    if (bytes > most)
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "a tensor of %" PRIu64 " bytes is over this adapter's limit of %" PRIu64 " bytes", bytes,
                         most);
    if (dev->memory_limit && used + bytes > dev->memory_limit)
        return wgnn_fail(err, WGNN_OUT_OF_MEMORY,
                         "out of device memory: %" PRIu64 " bytes are needed, with %" PRIu64
                         " in use and a limit of %" PRIu64,
                         bytes, used, dev->memory_limit);
    return WGNN_OK;
}

wgnn_status wgnn_buffers_expect(const wgnn_device *dev, uint64_t device_bytes, uint64_t host_bytes, wgnn_error *err) {
    if (host_bytes && wgnn_device_uses_host_memory(dev)) host_bytes += device_bytes;
    const bool device = dev->memory_limit && device_bytes > dev->memory_limit;
    if (!device && host_bytes <= dev->host_limit) return WGNN_OK;
    return wgnn_fail(
        err, WGNN_OUT_OF_MEMORY, "out of %s memory: %" PRIu64 " bytes are needed at once, with a limit of %" PRIu64,
        device ? "device" : "host", device ? device_bytes : host_bytes, device ? dev->memory_limit : dev->host_limit);
}

wgnn_status wgnn_buffer_allocate(wgnn_device *dev, wgnn_buffer_kind kind, uint64_t bytes, wgnn_buffer **out,
                                 wgnn_error *err) {
    *out = NULL;
    if (kind == WGNN_BUFFER_DEVICE) WGNN_TRY(check_room(dev, bytes, err));
    wgnn_buffer *buffer = wgnn_alloc(1, sizeof *buffer);
    if (!buffer) return wgnn_fail_memory(err);
    const uint64_t size = (uint64_t)wgnn_round_up(wgnn_max((int64_t)bytes, 1), 16);
    *buffer = (wgnn_buffer){.dev = dev, .kind = kind, .references = 1, .size = size};
    const wgnn_status st = dev->ops->buffer_create(buffer, err);
    if (st) {
        dev->ops->buffer_free(buffer);
        wgnn_free(buffer);
        return st;
    }
    if (kind == WGNN_BUFFER_DEVICE) {
        uint64_t *counters = dev->counters;
        counters[WGNN_COUNTER_BUFFERS]++;
        counters[WGNN_COUNTER_BYTES] += size;
        if (counters[WGNN_COUNTER_BYTES] > counters[WGNN_COUNTER_PEAK_BYTES])
            counters[WGNN_COUNTER_PEAK_BYTES] = counters[WGNN_COUNTER_BYTES];
    }
    *out = buffer;
    return WGNN_OK;
}

wgnn_status wgnn_buffer_create(wgnn_device *dev, uint64_t bytes, wgnn_buffer **out, wgnn_error *err) {
    // Memory that only waits for its last work comes back first, and then what caches hold.
    for (int attempt = 0; attempt < 2; attempt++) {
        wgnn_error first; // err is written only if the call fails in the end.
        const wgnn_status st = wgnn_buffer_allocate(dev, WGNN_BUFFER_DEVICE, bytes, out, &first);
        if (st && st != WGNN_OUT_OF_MEMORY && err) *err = first;
        if (st != WGNN_OUT_OF_MEMORY) return st;
        if (attempt) wgnn_device_reclaim(dev);
        WGNN_TRY(wgnn_device_drain(dev, err));
    }
    return wgnn_buffer_allocate(dev, WGNN_BUFFER_DEVICE, bytes, out, err);
}

wgnn_status wgnn_buffer_upload(wgnn_device *dev, const void *data, size_t bytes, wgnn_buffer **out, wgnn_error *err) {
    WGNN_TRY(wgnn_buffer_create(dev, bytes, out, err));
    return wgnn_buffer_write(*out, 0, data, bytes, err);
}

wgnn_status wgnn_buffer_import(wgnn_device *dev, void *webgpu_buffer, wgnn_buffer **out, wgnn_error *err) {
    *out = NULL;
    if (!dev->ops->buffer_import) return wgnn_fail(err, WGNN_INVALID, "a WGPUBuffer needs the webgpu back end");
    if (!webgpu_buffer) return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer is NULL");
    wgnn_buffer *buffer = wgnn_alloc(1, sizeof *buffer);
    if (!buffer) return wgnn_fail_memory(err);
    *buffer = (wgnn_buffer){.dev = dev, .kind = WGNN_BUFFER_IMPORTED, .references = 1};
    const wgnn_status st = dev->ops->buffer_import(buffer, webgpu_buffer, err);
    if (st) {
        wgnn_buffer_release(buffer);
        return st;
    }
    *out = buffer;
    return WGNN_OK;
}

wgnn_buffer *wgnn_buffer_retain(wgnn_buffer *buffer) {
    buffer->references++;
    return buffer;
}

void wgnn_buffer_release(wgnn_buffer *buffer) {
    if (!buffer || --buffer->references) return;
    if (buffer->cache) wgnn_map_remove(buffer->cache, buffer->key);
    if (buffer->kind == WGNN_BUFFER_DEVICE) buffer->dev->counters[WGNN_COUNTER_BYTES] -= buffer->size;
    if (buffer->port_uses) wgnn_plans_forget(buffer);
    wgnn_buffer_retire(buffer);
}

bool wgnn_buffer_is_shared(const wgnn_buffer *buffer) { return buffer->references > 1; }

int64_t wgnn_buffer_filled(const wgnn_buffer *buffer) { return buffer->filled; }

void wgnn_buffer_set_filled(wgnn_buffer *buffer, int64_t entries) { buffer->filled = entries; }

void wgnn_buffer_spoil(wgnn_buffer *buffer, bool spoiled) { buffer->spoiled = spoiled; }

wgnn_status wgnn_buffer_check_unspoiled(const wgnn_buffer *buffer, wgnn_error *err) {
    return buffer->spoiled ? wgnn_fail(err, WGNN_INVALID, "the tensor is the output of a run that failed") : WGNN_OK;
}

uint64_t wgnn_buffer_size(const wgnn_buffer *buffer) { return buffer->size; }

bool wgnn_buffer_same(const wgnn_buffer *a, const wgnn_buffer *b) {
    return a == b || (a && b && a->handle && a->handle == b->handle);
}

void wgnn_buffer_freeze(wgnn_buffer *buffer) {
    if (!buffer->constant) buffer->key = wgnn_key_unique();
    buffer->constant = true;
}

bool wgnn_buffer_is_constant(const wgnn_buffer *buffer) { return buffer->constant || buffer->derived; }
