// A verdict is the set of checks that failed. It is stored under the device, its driver, the library's shaders and the
// paths that were on, so a warm start reads one small file and runs nothing.
#include "selftest/proof.h"
#include "base/memory.h"
#include "gpu/cache.h"
#include "gpu/sources.h"
#include "selftest/checks.h"
#include <assert.h>
#include <string.h>

static bool is_due(const wgnn_device *dev, const wgnn_check *check) {
    return wgnn_fast_paths_on(wgnn_device_caps(dev)) & check->proves && wgnn_check_applies(dev, check);
}

static wgnn_key verdict_key(const wgnn_device *dev) {
    const wgnn_caps *caps = wgnn_device_caps(dev);
    wgnn_key key = {0};
    wgnn_key_add_string(&key, WGNN_VERSION);
    wgnn_key_add_int(&key, wgnn_fast_paths_on(caps));
    wgnn_key_add_int(&key, caps->adapter.subgroup_size);
    for (size_t i = 0; i < wgnn_source_count; i++) wgnn_key_add_string(&key, wgnn_sources[i].text);
    for (const wgnn_check *check = wgnn_checks; check->name; check++) wgnn_key_add_string(&key, check->name);
    return key;
}

static bool recall(const wgnn_device *dev, wgnn_key key, uint64_t *failed) {
    size_t bytes = 0;
    void *stored = wgnn_cache_load(dev, "verdicts", key, &bytes);
    const bool found = stored && bytes == sizeof *failed;
    if (found) memcpy(failed, stored, sizeof *failed);
    wgnn_free(stored);
    return found;
}

// In one plan the shaders compile side by side, and the GPU is waited for once. The device keeps the pipelines, so if
// this fails, running each check alone to find the culprit costs little more.
static bool all_pass_together(wgnn_device *dev) {
    if (!wgnn_fast_paths_on(wgnn_device_caps(dev))) return true;
    wgnn_fixture *f = NULL;
    wgnn_status st = wgnn_fixture_create(dev, &f, NULL);
    for (const wgnn_check *check = wgnn_checks; check->name && !st; check++)
        if (is_due(dev, check)) st = check->add(f, check, NULL);
    if (!st) st = wgnn_fixture_verify(f, NULL);
    wgnn_fixture_free(f);
    return !st;
}

wgnn_status wgnn_prove_fast_paths(wgnn_device *dev, wgnn_error *err) {
    const wgnn_key key = verdict_key(dev);
    uint64_t failed = 0;
    const bool known = recall(dev, key, &failed);
    const bool one_by_one = !known && !all_pass_together(dev);
    for (const wgnn_check *check = wgnn_checks; check->name; check++) {
        assert(check - wgnn_checks < 64);
        const uint64_t bit = UINT64_C(1) << (check - wgnn_checks);
        wgnn_error why;
        if (one_by_one && is_due(dev, check) && wgnn_check_run(dev, check, &why)) {
            // These say nothing about the path.
            if (why.status == WGNN_OUT_OF_MEMORY || why.status == WGNN_DEVICE_LOST)
                return wgnn_fail(err, why.status, "%s", why.message);
            failed |= bit;
        }
        if (!(failed & bit)) continue;
        wgnn_error_set(&why, WGNN_INTERNAL, "failed the check '%s'", check->name);
        wgnn_fast_path_switch_off(dev, check->proves, why.message);
    }
    if (!known) wgnn_cache_store(dev, "verdicts", key, &failed, sizeof failed);
    return WGNN_OK;
}

static wgnn_status prove_with(wgnn_device *dev, const wgnn_check *check, wgnn_error *err) {
    wgnn_key key = verdict_key(dev);
    wgnn_key_add_string(&key, check->name);
    uint64_t failed = 0;
    wgnn_error why;
    if (!recall(dev, key, &failed)) {
        const wgnn_status st = wgnn_check_run(dev, check, &why);
        if (st == WGNN_OUT_OF_MEMORY || st == WGNN_DEVICE_LOST) return wgnn_fail(err, st, "%s", why.message);
        failed = st != WGNN_OK;
        wgnn_cache_store(dev, "verdicts", key, &failed, sizeof failed);
    }
    wgnn_error_set(&why, WGNN_INTERNAL, "failed the check '%s'", check->name);
    if (failed) wgnn_fast_path_switch_off(dev, check->proves_on_use, why.message);
    return WGNN_OK;
}

wgnn_status wgnn_prove_before_use(wgnn_device *dev, wgnn_fast_path path, wgnn_error *err) {
    static const wgnn_attachment kind = {.size = sizeof(uint32_t)};
    uint32_t *tried = wgnn_device_attachment(dev, &kind);
    if (!tried) return wgnn_fail_memory(err);
    for (const wgnn_check *check = wgnn_checks; check->name && !(*tried & path); check++)
        if (check->proves_on_use == path && wgnn_check_applies(dev, check)) WGNN_TRY(prove_with(dev, check, err));
    *tried |= path;
    return WGNN_OK;
}

wgnn_status wgnn_device_open(const wgnn_device_desc *desc, wgnn_device **out, wgnn_error *err) {
    return wgnn_device_create(desc, wgnn_prove_fast_paths, out, err);
}
