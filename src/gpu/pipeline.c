#include "gpu/pipeline.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static wgnn_key key_of(const wgnn_launch *l, uint32_t writable) {
    wgnn_key key = {0};
    wgnn_key_add_string(&key, l->shader);
    wgnn_key_add_int(&key, writable);
    for (const wgnn_launch_value *v = l->values; v < l->values + l->value_count; v++) {
        if (v->kind != WGNN_VALUE_DEFINE) continue;
        wgnn_key_add_string(&key, v->name);
        wgnn_key_add_string(&key, v->text ? v->text : "");
        wgnn_key_add_int(&key, v->number);
    }
    return key;
}

const char *wgnn_dump_folder(void) {
    const char *folder = wgnn_getenv("WGNN_DUMP_SHADERS");
    return folder && *folder ? folder : NULL;
}

void wgnn_shader_dump(const wgnn_shader *shader, const char *extension, const wgnn_text *contents) {
    const char *folder = wgnn_dump_folder();
    if (!folder) return;
    wgnn_text path = {0};
    wgnn_text_format(&path, "%s/%s-%08" PRIx32 ".%s", folder, shader->name, (uint32_t)shader->key.low, extension);
    if (!path.failed) wgnn_file_replace(path.data, contents->data, contents->length);
    wgnn_text_free(&path);
}

static void free_pipeline(wgnn_device *dev, wgnn_pipeline *pipeline) {
    if (pipeline->handle) dev->ops->pipeline_free(dev, pipeline);
    wgnn_shader_free(&pipeline->shader);
    wgnn_free(pipeline);
}

static wgnn_status check_limits(const wgnn_caps *caps, const wgnn_shader *s, wgnn_error *err) {
    if (s->buffer_count > caps->bindings || s->shared_bytes > caps->adapter.workgroup_bytes)
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "%s needs %zu buffers and %zu bytes of workgroup memory; this adapter allows %u and %u",
                         s->name, s->buffer_count, s->shared_bytes, caps->bindings, caps->adapter.workgroup_bytes);
    if (caps->family.shader_tokens && s->inlined_tokens > caps->family.shader_tokens)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the shader %s is too large for %s's compiler; lavapipe can run it",
                         s->name, caps->family.name);
    if (s->uses_f16 && !caps->adapter.has_f16) return wgnn_fail(err, WGNN_UNSUPPORTED, "this adapter has no float16");
    return WGNN_OK;
}

wgnn_status wgnn_pipeline_get(wgnn_device *dev, const wgnn_launch *l, uint32_t writable, wgnn_pipeline **out,
                              wgnn_error *err) {
    const wgnn_key key = key_of(l, writable);
    *out = wgnn_map_get(&dev->pipelines, key);
    if (*out) return WGNN_OK;
    wgnn_pipeline *pipeline = wgnn_alloc(1, sizeof *pipeline);
    if (!pipeline) return wgnn_fail_memory(err);
    wgnn_status st = wgnn_shader_expand(l, writable, &pipeline->shader, err);
    if (!st) st = check_limits(&dev->self.caps, &pipeline->shader, err);
    if (!st && !wgnn_map_put(&dev->pipelines, key, pipeline)) st = wgnn_fail_memory(err);
    if (st) {
        free_pipeline(dev, pipeline);
        return st;
    }
    dev->idle_pipelines++;
    memcpy(pipeline->label, l->label, sizeof l->label);
    wgnn_shader_dump(&pipeline->shader, "wgsl", &pipeline->shader.source);
    *out = pipeline;
    return WGNN_OK;
}

static int longest_first(const void *a, const void *b) {
    const size_t x = (*(wgnn_pipeline *const *)a)->shader.source.length;
    const size_t y = (*(wgnn_pipeline *const *)b)->shader.source.length;
    return (x < y) - (x > y);
}

wgnn_status wgnn_pipelines_compile(wgnn_device *dev, const wgnn_dispatch *dispatches, size_t count, wgnn_error *err) {
    wgnn_pipeline **queue = (wgnn_pipeline **)wgnn_alloc(count, sizeof *queue);
    if (!queue) return wgnn_fail_memory(err);
    size_t queued = 0;
    for (size_t i = 0; i < count; i++) {
        wgnn_pipeline *pipeline = dispatches[i].pipeline;
        if (pipeline->handle || pipeline->queued) continue;
        pipeline->queued = true;
        queue[queued++] = pipeline;
    }
    qsort((void *)queue, queued, sizeof *queue, longest_first); // So that the threads finish together.
    const wgnn_status st = queued ? dev->ops->compile(dev, queue, queued, err) : WGNN_OK;
    for (size_t i = 0; i < queued; i++) {
        queue[i]->queued = false;
        if (!queue[i]->handle) continue;
        dev->counters[WGNN_COUNTER_PIPELINES]++;
        wgnn_text_free(&queue[i]->shader.source);
    }
    wgnn_free((void *)queue);
    return st;
}

void wgnn_pipeline_retain(wgnn_device *dev, wgnn_pipeline *pipeline) { dev->idle_pipelines -= !pipeline->users++; }

// Frees the idle pipeline that was used longest ago. False if all are in flight.
static bool evict_one(wgnn_device *dev) {
    const struct wgnn_map_slot *oldest = NULL;
    uint64_t before = dev->finished + 1;
    for (size_t i = 0; i < dev->pipelines.capacity; i++) {
        const wgnn_pipeline *p = dev->pipelines.slots[i].value;
        if (!p || p->users || p->last_use >= before) continue;
        oldest = &dev->pipelines.slots[i];
        before = p->last_use;
    }
    if (!oldest) return false;
    free_pipeline(dev, oldest->value);
    wgnn_map_remove(&dev->pipelines, oldest->key);
    dev->idle_pipelines--;
    return true;
}

void wgnn_pipelines_release(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, uint64_t last_use) {
    for (size_t i = 0; i < count; i++) {
        if (pipelines[i]->last_use < last_use) pipelines[i]->last_use = last_use;
        dev->idle_pipelines += !--pipelines[i]->users;
    }
    while (dev->idle_pipelines > WGNN_IDLE_PIPELINES && evict_one(dev)) continue;
}

void wgnn_pipelines_free(wgnn_device *dev) {
    dev->idle_pipelines = 0;
    for (size_t i = 0; i < dev->pipelines.capacity; i++)
        if (dev->pipelines.slots[i].value) free_pipeline(dev, dev->pipelines.slots[i].value);
    wgnn_map_free(&dev->pipelines);
}
