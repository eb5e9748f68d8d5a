#include "base/shape.h"
#include "gpu/adapters.h"
#include "gpu/cache.h"
#include "gpu/fast_paths.h"
#include "gpu/fragments.h"
#include "gpu/pipeline.h"
#include "gpu/probe.h"
#include "gpu/staging.h"
#include "gpu/submission.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

const wgnn_caps *wgnn_device_caps(const wgnn_device *dev) { return &dev->self.caps; }

const wgnn_adapter *wgnn_device_adapter(const wgnn_device *dev) { return dev ? &dev->self.caps.adapter : NULL; }

wgnn_status wgnn_device_enter(wgnn_device *dev, wgnn_error *err) {
    if (!dev) return wgnn_fail(err, WGNN_INVALID, "the device is NULL");
    if (dev->process != wgnn_process_id())
        return wgnn_fail(err, WGNN_INVALID, "the device was opened before this process forked; spawn a process");
    wgnn_mutex_lock(dev->mutex);
    return WGNN_OK;
}

void wgnn_device_leave(wgnn_device *dev) { wgnn_mutex_unlock(dev->mutex); }

wgnn_device *wgnn_device_retain(wgnn_device *dev) {
    atomic_fetch_add(&dev->references, 1);
    return dev;
}

void wgnn_device_count(wgnn_device *dev, wgnn_counter counter) { dev->counters[counter]++; }

void wgnn_device_reclaim(wgnn_device *dev) {
    for (size_t i = 0; i < dev->attachments.count; i++) {
        const wgnn_attached *a = &dev->attachments.at[i];
        if (a->kind->reclaim) a->kind->reclaim(a->state);
    }
}

void wgnn_device_settle(wgnn_device *dev, const wgnn_buffer *buffer, wgnn_use use) {
    for (size_t i = 0; i < dev->attachments.count; i++) {
        const wgnn_attached *a = &dev->attachments.at[i];
        if (a->kind->settle) a->kind->settle(a->state, buffer, use);
    }
}

void *wgnn_device_attachment(wgnn_device *dev, const wgnn_attachment *kind) {
    for (size_t i = 0; i < dev->attachments.count; i++)
        if (dev->attachments.at[i].kind == kind) return dev->attachments.at[i].state;
    void *state = wgnn_alloc(1, kind->size);
    if (state && WGNN_LIST_PUSH(dev->attachments, (wgnn_attached){kind, state})) return state;
    wgnn_free(state);
    return NULL;
}

static void keep_to_baseline(wgnn_candidate *c) {
    wgnn_adapter *a = &c->caps.adapter;
    a->has_f16 = a->has_timestamps = a->subgroup_size = a->matrix_m = a->matrix_n = a->matrix_k = 0;
    c->caps.int8_dots = false;
    a->workgroup_bytes = (uint32_t)wgnn_min(a->workgroup_bytes, 16 << 10);
    a->max_tensor_bytes = (uint64_t)wgnn_min((int64_t)a->max_tensor_bytes, 128 << 20);
    c->caps.workgroup_threads = (uint32_t)wgnn_min(c->caps.workgroup_threads, 256);
    c->caps.bindings = (uint32_t)wgnn_min(c->caps.bindings, 8);
    c->push_bytes = 0;
}

// For what the driver has not said.
static void guess_from_family(wgnn_caps *caps) {
    const wgnn_adapter *a = &caps->adapter;
    if (!caps->family.name) caps->family = wgnn_family_of(a->vendor_id, a->kind, 0);
    if (!caps->compute_units) caps->compute_units = caps->family.compute_units[a->kind == WGNN_ADAPTER_INTEGRATED];
    if (!caps->unit_shared_bytes) caps->unit_shared_bytes = a->workgroup_bytes;
}

static void find_cache_folder(wgnn_text *folder, const char *wanted) {
    if (!wanted) wanted = wgnn_getenv("WGNN_CACHE_DIR");
    if (wanted) {
        wgnn_text_add(folder, wanted);
    } else if (wgnn_user_cache_folder(folder)) {
        wgnn_text_add(folder, "/wgnn");
    }
}

// Leaves *value alone if the variable is not set.
static wgnn_status read_number(const char *variable, int64_t *value, wgnn_error *err) {
    const char *text = wgnn_getenv(variable);
    if (!text || !*text) return WGNN_OK;
    const size_t digits = strspn(text, "0123456789");
    if (text[digits] || digits > 9)
        return wgnn_fail(err, WGNN_INVALID, "%s is '%s'; it has to be a whole number of up to 9 digits", variable,
                         text);
    *value = strtol(text, NULL, 10);
    return WGNN_OK;
}

static volatile wgnn_connection held_connection; // Only so that a leak checker finds it.

// NVIDIA's driver stops working once it has been loaded and unloaded a few dozen times, so the first device's
// connection is never closed. And in a forked child its exit handler never returns, and the parent may lose its device.
static wgnn_status allow_for_nvidia(wgnn_device *dev, wgnn_error *err) {
    static atomic_bool is_held;
    if (strncmp(dev->self.driver, "NVIDIA", strlen("NVIDIA")) != 0) return WGNN_OK;
    if (!wgnn_guard_exit()) return wgnn_fail_memory(err);
    dev->holds_driver = dev->connection.ops && !atomic_exchange(&is_held, true);
    return WGNN_OK;
}

static bool is_set(const char *variable) {
    const char *value = wgnn_getenv(variable);
    return value && strcmp(value, "1") == 0;
}

static wgnn_status try_driver(wgnn_device *dev, bool adopted, wgnn_device_proof *prove, wgnn_error *err) {
    const wgnn_adapter *a = &dev->self.caps.adapter;
    // Nothing says what an application's device runs on.
    if (adopted || a->kind == WGNN_ADAPTER_SOFTWARE || (dev->self.doubt_subgroups && a->subgroup_size))
        WGNN_TRY(wgnn_probe_driver(dev, err));
    wgnn_fragments_guess(dev);
    WGNN_TRY(wgnn_fast_paths_obey_environment(dev, err)); // Only now is the last of them on.
    WGNN_TRY(prove ? prove(dev, err) : wgnn_fragments_probe(dev, NULL, err));
    WGNN_TRY(wgnn_device_drain(dev, err));          // A check that did not compile has left its uploads waiting.
    memset(dev->counters, 0, sizeof dev->counters); // They have given back all their memory.
    return WGNN_OK;
}

static wgnn_status start(wgnn_device *dev, const wgnn_device_desc *desc, wgnn_device_proof *prove, wgnn_error *err) {
    dev->mutex = wgnn_mutex_create();
    find_cache_folder(&dev->cache_folder, desc->cache_dir);
    if (!dev->mutex || dev->cache_folder.failed) return wgnn_fail_memory(err);

    dev->baseline = desc->baseline || is_set("WGNN_BASELINE");
    int64_t submission_us = -1, cache_mib = 256;
    WGNN_TRY(read_number("WGNN_SUBMISSION_US", &submission_us, err));
    WGNN_TRY(read_number("WGNN_CACHE_MIB", &cache_mib, err));
    dev->cache_limit = (uint64_t)cache_mib << 20;
    const bool trusted = is_set("WGNN_TRUST_DRIVER");
    dev->first_start = prove && !trusted && !wgnn_cache_has_any(dev, "verdicts");

    if (desc->webgpu_device) {
        if (desc->backend != WGNN_BACKEND_DEFAULT && desc->backend != WGNN_BACKEND_WEBGPU)
            return wgnn_fail(err, WGNN_INVALID, "a WGPUDevice needs the webgpu back end");
        dev->ops = wgnn_backend_find(WGNN_BACKEND_WEBGPU);
        if (!dev->ops) return wgnn_fail(err, WGNN_UNSUPPORTED, "this build has no webgpu back end");
        WGNN_TRY(dev->ops->adopt(dev, desc->webgpu_device, err));
    } else {
        WGNN_TRY(wgnn_adapter_choose(dev, desc, err));
    }
    if (dev->baseline) keep_to_baseline(&dev->self);
    WGNN_TRY(wgnn_fast_paths_obey_environment(dev, err));
    if (!desc->webgpu_device) WGNN_TRY(dev->ops->open(dev, err));
    WGNN_TRY(allow_for_nvidia(dev, err));
    wgnn_candidate_settle(&dev->self);
    dev->budget = wgnn_budget_guess(&dev->self.caps);
    if (submission_us >= 0) dev->budget.seconds = submission_us ? 1e-6 * (double)submission_us : INFINITY;
    guess_from_family(&dev->self.caps);

    if (!trusted) WGNN_TRY(try_driver(dev, desc->webgpu_device != NULL, prove, err));
    if (dev->self.caps.adapter.kind == WGNN_ADAPTER_SOFTWARE) dev->mapping_limit = wgnn_host_mappings() / 4 * 3;
    // The system promises more memory than it has, and ends a process that takes it at its word.
    dev->host_limit = wgnn_host_memory() / 4 * 3;
    dev->memory_limit = desc->memory_limit || !wgnn_device_uses_host_memory(dev) ? desc->memory_limit : dev->host_limit;
    return WGNN_OK;
}

wgnn_status wgnn_device_create(const wgnn_device_desc *desc, wgnn_device_proof *prove, wgnn_device **out,
                               wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "wgnn_device_open: out is NULL");
    *out = NULL;
    wgnn_device_desc d = {0};
    if (desc) WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    wgnn_device *dev = wgnn_alloc(1, sizeof *dev);
    if (!dev) return wgnn_fail_memory(err);
    dev->process = wgnn_process_id();
    atomic_init(&dev->references, 1);
    const wgnn_status st = start(dev, &d, prove, err);
    wgnn_thread_join(dev->warming);
    dev->warming = NULL;
    if (st) {
        wgnn_device_close(dev);
        return st;
    }
    *out = dev;
    return WGNN_OK;
}

void wgnn_device_close(wgnn_device *dev) {
    if (!dev || dev->process != wgnn_process_id() || atomic_fetch_sub(&dev->references, 1) > 1) return;
    for (size_t i = 0; i < dev->attachments.count; i++) {
        if (dev->attachments.at[i].kind->release) dev->attachments.at[i].kind->release(dev->attachments.at[i].state);
        wgnn_free(dev->attachments.at[i].state);
    }
    wgnn_free(dev->attachments.at);
    if (dev->handle) {
        if (dev->submitted || dev->promised) wgnn_device_drain(dev, NULL);
        wgnn_staging_free(dev);
        wgnn_free_retired(dev, true);
        wgnn_pipelines_free(dev);
        dev->ops->close(dev);
    }
    if (dev->holds_driver) {
        held_connection = dev->connection;
    } else {
        wgnn_connection_close(&dev->connection);
    }
    wgnn_free((void *)dev->plans_with_ports.at);
    wgnn_map_free(&dev->constants);
    wgnn_map_free(&dev->scratch);
    wgnn_text_free(&dev->cache_folder);
    wgnn_mutex_free(dev->mutex);
    wgnn_free(dev);
}

wgnn_status wgnn_device_wait(wgnn_device *dev, wgnn_error *err) {
    WGNN_TRY(wgnn_device_enter(dev, err));
    wgnn_device_settle(dev, NULL, WGNN_USE_DOWNLOAD);
    const wgnn_status st = wgnn_device_drain(dev, err);
    wgnn_device_leave(dev);
    return st;
}

uint64_t wgnn_device_counter(wgnn_device *dev, wgnn_counter counter) {
    if ((size_t)counter >= WGNN_COUNT(dev->counters) || wgnn_device_enter(dev, NULL)) return 0;
    // Only Vulkan tells what it holds.
    if (counter == WGNN_COUNTER_HELD_BYTES && dev->ops->id != WGNN_BACKEND_VULKAN) counter = WGNN_COUNTER_BYTES;
    const uint64_t value = dev->counters[counter];
    wgnn_device_leave(dev);
    return value;
}
