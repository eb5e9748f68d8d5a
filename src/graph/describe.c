#include "graph/describe.h"
#include "base/text.h"
#include "graph/fuse.h"
#include <string.h>

typedef struct description {
    wgnn_text epilogue, inputs;
    WGNN_LIST(const wgnn_lazy *) seen;
    WGNN_LIST(uint32_t) sources;
    bool failed;
} description;

static void add_type(wgnn_text *text, const wgnn_lazy *x, const wgnn_lazy *stored) {
    const bool computed = wgnn_dtype_is_float(x->type) && stored->arg_count;
    wgnn_text_format(text, "%s%s", wgnn_dtype_name(computed ? wgnn_lowering_storage(stored) : x->type),
                     wgnn_shape_text(&x->shape).text);
}

// Views and the results of a kernel are no tensors of their own, unless a group has taken them in.
static const wgnn_lazy *behind_views(const wgnn_lazy *x) {
    while (!x->lowering->group && (wgnn_lazy_is_view(x) || x->kind == WGNN_LAZY_RESULT)) x = x->arg[0];
    return x;
}

static void add_sources(description *d, const wgnn_lazy *x, int depth) {
    enum { DEEPEST_CONCAT = 64 };
    x = behind_views(x);
    if (x->constant) return;
    // A concatenation is the parts that were written into it, and the dispatches that copied the others.
    bool has_dispatch = x->kind != WGNN_LAZY_CONCAT;
    for (size_t i = 0; x->kind == WGNN_LAZY_CONCAT && i < x->arg_count; i++) {
        const wgnn_lowering *part = x->arg[i]->lowering;
        const bool written_there =
            depth < DEEPEST_CONCAT && part->placed && part->view.buffer == x->lowering->view.buffer;
        if (written_there) add_sources(d, x->arg[i], depth + 1);
        has_dispatch |= !written_there;
    }
    if (has_dispatch) d->failed |= !WGNN_LIST_PUSH(d->sources, x->id);
}

static void add_input(description *d, const wgnn_lazy *x) {
    const wgnn_lazy *stored = behind_views(x);
    if (stored->kind == WGNN_LAZY_HOST && stored->count == 1) return;
    wgnn_text_add(&d->inputs, d->inputs.length ? ", " : "");
    const size_t first = d->sources.count;
    add_sources(d, x, 0);
    for (size_t i = first; i < d->sources.count; i++)
        wgnn_text_format(&d->inputs, "%%%u%s", d->sources.at[i], i + 1 < d->sources.count ? "+" : " ");
    add_type(&d->inputs, x, stored);
}

static void add_member(description *d, const wgnn_lazy *x) {
    for (size_t i = 0; i < d->seen.count; i++)
        if (d->seen.at[i] == x) return;
    d->failed |= !WGNN_LIST_PUSH(d->seen, x);
    for (size_t i = 0; i < x->arg_count; i++) {
        const wgnn_group *group = x->arg[i]->lowering->group;
        if (group && group == x->lowering->group) {
            add_member(d, x->arg[i]);
        } else {
            add_input(d, x->arg[i]);
        }
    }
    if (x->kind == WGNN_LAZY_CALL) wgnn_text_format(&d->epilogue, "%s%s", d->epilogue.length ? " " : "", x->function);
}

static const char *keep(wgnn_text *text, wgnn_arena *arena, description *d) {
    const char *copy = text->failed ? NULL : wgnn_arena_string(arena, text->length ? text->data : "", text->length);
    d->failed |= !copy;
    wgnn_text_free(text);
    return copy;
}

wgnn_status wgnn_describe_layer(const wgnn_lazy *x, bool copy, wgnn_arena *arena, const wgnn_dispatch_info **out,
                                wgnn_error *err) {
    description d = {0};
    wgnn_text output = {0};
    if (copy) {
        add_input(&d, x);
        wgnn_text_format(&output, "%s%s", wgnn_dtype_name(x->type), wgnn_shape_text(&x->shape).text);
    } else {
        add_member(&d, x);
        add_type(&output, x, x);
    }
    wgnn_dispatch_info info = {.tensor = copy ? 0 : x->id, .source_count = (uint32_t)d.sources.count};
    info.epilogue = keep(&d.epilogue, arena, &d);
    info.inputs = keep(&d.inputs, arena, &d);
    info.output = keep(&output, arena, &d);
    info.sources = wgnn_arena_copy(arena, d.sources.at, d.sources.count * sizeof *d.sources.at);
    *out = wgnn_arena_copy(arena, &info, sizeof info);
    wgnn_free((void *)d.seen.at);
    wgnn_free(d.sources.at);
    return d.failed || !info.sources || !*out ? wgnn_fail_memory(err) : WGNN_OK;
}
