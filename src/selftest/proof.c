// A verdict is stored under the device, its driver, the library's shaders and the paths that were on, so a warm start
// reads one small file and runs nothing. A cold one spends its time compiling, so all its shaders are compiled at once.
#include "selftest/proof.h"
#include "base/memory.h"
#include "gpu/cache.h"
#include "gpu/fragments.h"
#include "gpu/sources.h"
#include "selftest/checks.h"
#include <assert.h>
#include <string.h>

enum { PROVED_ON_USE = WGNN_PATH_INT8 | WGNN_PATH_INT8_DOTS, MOST_CHECKS = 64 };

typedef struct verdict {
    bool failed[MOST_CHECKS];
    wgnn_fragment_layout fragments; // As the probe found it.
} verdict;

static bool is_due(const wgnn_device *dev, uint32_t paths, const wgnn_check *check) {
    return wgnn_fast_paths_on(wgnn_device_caps(dev)) & paths & check->proves && wgnn_check_applies(dev, check);
}

static wgnn_key verdict_key(const wgnn_device *dev, uint32_t paths) {
    const wgnn_caps *caps = wgnn_device_caps(dev);
    wgnn_key key = {0};
    wgnn_key_add_string(&key, WGNN_VERSION);
    wgnn_key_add_int(&key, paths);
    wgnn_key_add_int(&key, wgnn_fast_paths_on(caps));
    wgnn_key_add_int(&key, caps->adapter.subgroup_size);
    for (size_t i = 0; i < wgnn_source_count; i++) wgnn_key_add_string(&key, wgnn_sources[i].text);
    for (const wgnn_check *check = wgnn_checks; check->name; check++) wgnn_key_add_string(&key, check->name);
    return key;
}

static bool recall(const wgnn_device *dev, wgnn_key key, verdict *v) {
    size_t bytes = 0;
    void *stored = wgnn_cache_load(dev, "verdicts", key, &bytes);
    const bool found = stored && bytes == sizeof *v;
    if (found) memcpy(v, stored, sizeof *v);
    wgnn_free(stored);
    return found;
}

// All the checks that are due, in one plan. NULL if there are none, or if one cannot be added.
static wgnn_fixture *gather(wgnn_device *dev, uint32_t paths) {
    if (!(wgnn_fast_paths_on(wgnn_device_caps(dev)) & paths)) return NULL;
    wgnn_fixture *f = NULL;
    wgnn_status st = wgnn_fixture_create(dev, &f, NULL);
    for (const wgnn_check *check = wgnn_checks; check->name && !st; check++)
        if (is_due(dev, paths, check)) st = check->add(f, check, NULL);
    if (st) wgnn_fixture_free(f);
    return st ? NULL : f;
}

// The device keeps the pipelines, so if this does not pass, running each check alone to find the culprit costs little.
static wgnn_status run_together(wgnn_device *dev, uint32_t paths, bool *passed, wgnn_error *err) {
    const wgnn_fragment_layout *layout = &wgnn_device_caps(dev)->fragments, guess = *layout;
    wgnn_fixture *f = gather(dev, paths);
    const wgnn_status st =
        paths & WGNN_PATH_FRAGMENT_LAYOUT ? wgnn_fragments_probe(dev, f ? f->plan : NULL, err) : WGNN_OK;
    if (memcmp(layout, &guess, sizeof guess) != 0) {
        wgnn_fixture_free(f);
        f = gather(dev, paths);
    }
    *passed = !st && f && !wgnn_fixture_verify(f, NULL);
    wgnn_fixture_free(f);
    return st;
}

static wgnn_status prove(wgnn_device *dev, uint32_t paths, wgnn_error *err) {
    const wgnn_key key = verdict_key(dev, paths);
    verdict v = {0};
    const bool known = recall(dev, key, &v);
    bool settled = known;
    if (known) {
        wgnn_fragments_set(dev, v.fragments);
    } else {
        WGNN_TRY(run_together(dev, paths, &settled, err));
        v.fragments = wgnn_device_caps(dev)->fragments;
    }
    for (size_t i = 0; wgnn_checks[i].name; i++) {
        assert(i < MOST_CHECKS);
        const wgnn_check *check = &wgnn_checks[i];
        wgnn_error why;
        if (!settled && is_due(dev, paths, check) && wgnn_check_run(dev, check, &why)) {
            if (wgnn_is_no_verdict(why.status)) return wgnn_fail(err, why.status, "%s", why.message);
            v.failed[i] = true;
        }
        if (!v.failed[i]) continue;
        wgnn_error_set(&why, WGNN_INTERNAL, "failed the check '%s'", check->name);
        wgnn_fast_path_switch_off(dev, check->proves, why.message);
    }
    if (!known) wgnn_cache_store(dev, "verdicts", key, &v, sizeof v);
    return WGNN_OK;
}

wgnn_status wgnn_prove_fast_paths(wgnn_device *dev, wgnn_error *err) {
    return prove(dev, ~(uint32_t)PROVED_ON_USE, err);
}

wgnn_status wgnn_prove_before_use(wgnn_device *dev, wgnn_fast_path path, wgnn_error *err) {
    static const wgnn_attachment kind = {.size = sizeof(uint32_t)};
    uint32_t *tried = wgnn_device_attachment(dev, &kind);
    if (!tried) return wgnn_fail_memory(err);
    if (wgnn_fast_paths_on(wgnn_device_caps(dev)) & path & ~*tried) WGNN_TRY(prove(dev, path, err));
    *tried |= path;
    return WGNN_OK;
}

wgnn_status wgnn_device_open(const wgnn_device_desc *desc, wgnn_device **out, wgnn_error *err) {
    return wgnn_device_create(desc, wgnn_prove_fast_paths, out, err);
}
