// A winner is stored by its name, in a cache file of its own. A name that is not among the choices is ignored.
#include "kernels/tuner/tuner.h"
#include "base/memory.h"
#include "base/platform.h"
#include "gpu/cache.h"
#include "gpu/sources.h"
#include "kernels/tensor/sink.h"
#include "kernels/tuner/trial.h"
#include <stdlib.h>
#include <string.h>

typedef struct tuner {
    bool ready;
    wgnn_tuning mode;
    wgnn_key shaders; // Any change to a shader makes every stored winner stale.
    wgnn_map winners; // That were measured on this device, in case they could not be stored.
    wgnn_arena names;
} tuner;

static void release(void *state) {
    wgnn_map_free(&((tuner *)state)->winners);
    wgnn_arena_free(&((tuner *)state)->names);
}

static tuner *tuner_of(wgnn_device *dev) {
    static const wgnn_attachment kind = {sizeof(tuner), release};
    tuner *t = wgnn_device_attachment(dev, &kind);
    if (!t || t->ready) return t;
    t->ready = true;
    for (size_t i = 0; i < wgnn_source_count; i++) wgnn_key_add_string(&t->shaders, wgnn_sources[i].text);
    const char *mode = wgnn_getenv("WGNN_TUNING");
    if (mode && strcmp(mode, "measure") == 0) t->mode = WGNN_TUNING_MEASURE;
    if (mode && strcmp(mode, "off") == 0) t->mode = WGNN_TUNING_OFF;
    return t;
}

wgnn_status wgnn_device_set_tuning(wgnn_device *dev, wgnn_tuning mode, wgnn_error *err) {
    if ((size_t)mode > WGNN_TUNING_OFF) return wgnn_fail(err, WGNN_INVALID, "there is no tuning mode %d", (int)mode);
    WGNN_TRY(wgnn_device_enter(dev, err));
    tuner *t = tuner_of(dev);
    if (t) t->mode = mode;
    wgnn_device_leave(dev);
    return t ? WGNN_OK : wgnn_fail_memory(err);
}

static wgnn_key key_of(const tuner *t, const wgnn_caps *caps, const wgnn_tunable *kind, const char *op) {
    wgnn_key key = t->shaders;
    wgnn_key_add_int(&key, caps->adapter.workgroup_bytes); // Tells a device that keeps to the baseline.
    for (int i = 0; i < 2; i++) {
        const wgnn_view *input = (const wgnn_view *)(op + kind->inputs[i]);
        wgnn_key_add_layout(&key, input);
        wgnn_key_add_int(&key, wgnn_buffer_is_constant(input->buffer)); // Rearranging a constant takes no time.
    }
    wgnn_key_add_sink(&key, (const wgnn_sink *)(op + kind->sink));
    kind->describe(op, &key);
    return key;
}

// The index of the winner, or `count` if none is known.
static size_t recall(const tuner *t, const wgnn_device *dev, wgnn_key key, const wgnn_choice *choices, size_t count) {
    const char *name = wgnn_map_get(&t->winners, key);
    size_t length = name ? strlen(name) : 0, index = 0;
    char *stored = name ? NULL : wgnn_cache_load(dev, "tuning", key, &length);
    if (stored) name = stored;
    while (index < count &&
           !(name && strlen(choices[index].name) == length && !memcmp(choices[index].name, name, length)))
        index++;
    wgnn_free(stored);
    return index;
}

static wgnn_status remember(tuner *t, wgnn_device *dev, wgnn_key key, const char *name, wgnn_error *err) {
    wgnn_device_count(dev, WGNN_COUNTER_TUNED);
    if (wgnn_cache_store(dev, "tuning", key, name, strlen(name))) wgnn_device_count(dev, WGNN_COUNTER_TUNED_STORED);
    char *copy = wgnn_arena_string(&t->names, name, strlen(name));
    return copy && wgnn_map_put(&t->winners, key, copy) ? WGNN_OK : wgnn_fail_memory(err);
}

wgnn_status wgnn_plan_fastest(wgnn_plan *plan, const wgnn_tunable *kind, const void *op, wgnn_error *err) {
    wgnn_device *dev = wgnn_plan_device(plan);
    tuner *t = tuner_of(dev);
    if (!t) return wgnn_fail_memory(err);
    wgnn_choice choices[WGNN_MOST_CHOICES];
    const size_t count = kind->list(wgnn_plan_caps(plan), op, choices);
    if (count == 1 || t->mode == WGNN_TUNING_OFF) return kind->plan(plan, op, choices[0].name, err);

    const wgnn_key key = key_of(t, wgnn_plan_caps(plan), kind, op);
    size_t winner = recall(t, dev, key, choices, count);
    if (winner == count && t->mode == WGNN_TUNING_MEASURE) {
        const wgnn_status st = wgnn_trial_run(dev, kind, op, choices, count, &winner, err);
        if (!st) WGNN_TRY(remember(t, dev, key, choices[winner].name, err));
        if (st && st != WGNN_OUT_OF_MEMORY) return st; // Lacking room for a trial is no reason not to run.
    }
    return kind->plan(plan, op, choices[winner < count ? winner : 0].name, err);
}
