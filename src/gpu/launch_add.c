// Turning a launch into the dispatches of a plan.
#include "base/shape.h"
#include "gpu/pipeline.h"
#include "gpu/plan_parts.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

// For a divisor d and n below 2^31, n / d is (mul_hi(n, words[1]) + n) >> words[2] (Granlund and Montgomery).
static void encode(const wgnn_shader_param *p, uint32_t d, uint32_t *words) {
    words[0] = d;
    if (!p->divisor) return;
    uint32_t shift = 0;
    while (UINT64_C(1) << shift < d) shift++;
    words[1] = d ? (uint32_t)((((UINT64_C(1) << shift) - d) << 32) / d + 1) : 0;
    words[2] = shift;
}

static wgnn_status fill_params(const wgnn_launch *l, const wgnn_shader *shader, uint32_t *words, wgnn_error *err) {
    for (const wgnn_shader_param *p = shader->params.at; p < shader->params.at + shader->params.count; p++) {
        const wgnn_launch_value *v = wgnn_launch_find(l, WGNN_VALUE_PARAM, p->name);
        if (!v) return wgnn_fail(err, WGNN_INTERNAL, "%s was given no parameter '%s'", l->shader, p->name);
        if (v->number < INT32_MIN || v->number > (p->divisor ? INT32_MAX : (int64_t)UINT32_MAX))
            return wgnn_fail(err, WGNN_UNSUPPORTED, "%s: %s is %" PRId64 ", which is too large for a kernel", l->label,
                             p->name, v->number);
        encode(p, (uint32_t)v->number, words);
        words += wgnn_param_words(p);
    }
    return WGNN_OK;
}

static wgnn_status fill_binding(const wgnn_launch *l, const wgnn_plan *plan, const wgnn_shader_buffer *declared,
                                wgnn_binding *out, wgnn_error *err) {
    const wgnn_launch_value *v = wgnn_launch_find(l, WGNN_VALUE_BUFFER, declared->name);
    if (!v || !v->buffer)
        return wgnn_fail(err, WGNN_INTERNAL, "%s was given no buffer '%s'", l->shader, declared->name);
    if (v->buffer->dev != plan->dev) return wgnn_fail(err, WGNN_INVALID, "a tensor belongs to another device");
    if (declared->written && v->buffer->constant) return wgnn_fail(err, WGNN_INVALID, "the output is a constant");
    const uint64_t offset = (uint64_t)v->number, size = v->buffer->size;
    if (offset % WGNN_BINDING_ALIGN || offset >= size || v->bytes > size - offset)
        return wgnn_fail(err, WGNN_INTERNAL, "%s: '%s' lies outside its buffer", l->shader, declared->name);
    const uint64_t most = wgnn_plan_caps(plan)->adapter.max_tensor_bytes;
    if (v->bytes > most || (v->buffer->kind == WGNN_BUFFER_VIRTUAL && size > most))
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "a tensor of %" PRIu64 " bytes is over this adapter's limit of %" PRIu64 " bytes", size, most);
    // Whole vectors where the buffer has them, and whole words in any case.
    const int64_t bytes = wgnn_min(wgnn_round_up(wgnn_max((int64_t)v->bytes, 1), 16), (int64_t)(size - offset) / 4 * 4);
    *out = (wgnn_binding){v->buffer, offset, (uint64_t)bytes};
    return WGNN_OK;
}

// The inputs that share a buffer with an output.
static uint32_t find_aliases(const wgnn_shader *shader, const wgnn_binding *bindings) {
    uint32_t inputs = 0;
    for (size_t i = 0; i < shader->buffer_count; i++)
        for (size_t o = 0; o < shader->buffer_count; o++)
            if (!shader->buffers[i].written && shader->buffers[o].written &&
                wgnn_buffer_same(bindings[i].buffer, bindings[o].buffer))
                inputs |= 1U << i;
    return inputs;
}

static void note_derived(const wgnn_shader *shader, const wgnn_binding *bindings) {
    bool varies = false;
    for (size_t b = 0; b < shader->buffer_count; b++)
        varies |= !shader->buffers[b].written && !wgnn_buffer_is_constant(bindings[b].buffer);
    for (size_t b = 0; b < shader->buffer_count; b++) {
        wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&bindings[b]);
        if (!s || s->port || !shader->buffers[b].written) continue;
        s->varies |= varies;
        s->buffer.derived = !s->varies;
    }
}

// Adds a dispatch that is complete but for its share of the groups.
static wgnn_status append(const wgnn_launch *l, wgnn_plan *plan, wgnn_error *err) {
    if (l->overflowed) return wgnn_fail(err, WGNN_INTERNAL, "%s was given too many values", l->shader);
    wgnn_dispatch d = {.one_way = l->one_way, .code = plan->code, .call = plan->call, .about.layer = plan->layer};
    WGNN_TRY(wgnn_pipeline_get(plan->dev, l, 0, &d.pipeline, err));
    const wgnn_shader *shader = &d.pipeline->shader;
    d.bindings = wgnn_arena_alloc(&plan->arena, shader->buffer_count, sizeof *d.bindings);
    d.params = wgnn_arena_alloc(&plan->arena, shader->param_bytes, 1);
    d.about.kernel = wgnn_arena_string(&plan->arena, l->label, strlen(l->label));
    if (!d.bindings || !d.params || !d.about.kernel) return wgnn_fail_memory(err);
    WGNN_TRY(fill_params(l, shader, d.params, err));
    for (size_t b = 0; b < shader->buffer_count; b++) {
        WGNN_TRY(fill_binding(l, plan, &shader->buffers[b], &d.bindings[b], err));
        if (!strcmp(shader->buffers[b].name, "watch")) d.watch = (uint32_t)b + 1;
        if (!wgnn_virtual_buffer_of(&d.bindings[b]))
            WGNN_TRY(wgnn_plan_hold(plan, wgnn_buffer_retain(d.bindings[b].buffer), err));
    }
    note_derived(shader, d.bindings);
    const uint32_t aliases = plan->dev->ops->exclusive_writes ? find_aliases(shader, d.bindings) : 0;
    if (aliases) WGNN_TRY(wgnn_pipeline_get(plan->dev, l, aliases, &d.pipeline, err));
    if (!WGNN_LIST_PUSH(plan->pipelines, d.pipeline)) return wgnn_fail_memory(err);
    wgnn_pipeline_retain(plan->dev, d.pipeline);
    return WGNN_LIST_PUSH(plan->dispatches, d) ? WGNN_OK : wgnn_fail_memory(err);
}

// Adds a copy of a dispatch. The two share all but their parameters, so a million take a fraction of a second.
static wgnn_status append_copy(wgnn_plan *plan, size_t index, const wgnn_change *changes, size_t count,
                               wgnn_error *err) {
    wgnn_dispatch d = plan->dispatches.at[index];
    const wgnn_shader *shader = &d.pipeline->shader;
    uint32_t *words = d.params = wgnn_arena_copy(&plan->arena, d.params, shader->param_bytes);
    if (!words) return wgnn_fail_memory(err);
    for (const wgnn_shader_param *p = shader->params.at; p < shader->params.at + shader->params.count; p++) {
        for (const wgnn_change *c = changes; c < changes + count; c++)
            if (c->name[0] == p->name[0] && !strcmp(c->name, p->name)) encode(p, (uint32_t)c->value, words);
        words += wgnn_param_words(p);
    }
    return WGNN_LIST_PUSH(plan->dispatches, d) ? WGNN_OK : wgnn_fail_memory(err);
}

static void give_share(wgnn_dispatch *d, const wgnn_launch *l, wgnn_effort whole, int64_t groups, int64_t of) {
    // WebGPU promises only 65535 groups along an axis, so a long dispatch folds into rows.
    const int64_t rows = wgnn_ceil_div(groups, 65535);
    const double share = (double)groups / (double)of;
    d->grid[0] = (uint32_t)wgnn_ceil_div(groups, rows);
    d->grid[1] = (uint32_t)rows;
    d->effort = (wgnn_effort){whole.operations * share, whole.iterations};
    d->about.flops = l->flops * share;
    d->about.bytes = l->bytes * share;
}

// For kernels/tensor/watch.wgsl.
static wgnn_status offer_watch(wgnn_launch *l, wgnn_plan *plan, wgnn_error *err) {
    wgnn_launch_define(l, "WATCH", plan->watched);
    if (!plan->watched) return WGNN_OK;
    wgnn_buffer *report = NULL;
    WGNN_TRY(wgnn_plan_report_port(plan, &report, err));
    wgnn_launch_buffer(l, "watch", report, wgnn_overflow_report_offset(plan->dispatches.count), 4);
    wgnn_launch_param(l, "watch_code", plan->code);
    return WGNN_OK;
}

// A launch becomes at most this many dispatches, so that absurd sizes cannot make planning endless.
enum { MOST_PARTS = 4096 };

static wgnn_status add_slices(wgnn_launch *l, wgnn_plan *plan, int64_t groups, int threads, int64_t most,
                              wgnn_error *err) {
    if (plan->state != WGNN_PLAN_OPEN) return wgnn_fail(err, WGNN_INVALID, "the plan is finished already");
    if (groups <= 0) return WGNN_OK;
    const wgnn_caps *caps = wgnn_plan_caps(plan);
    if (groups > INT32_MAX || threads < 1 || (uint32_t)threads > caps->workgroup_threads)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "%s: %" PRId64 " groups of %d threads are too many for this adapter",
                         l->label, groups, threads);
    const wgnn_effort effort = wgnn_effort_of(l, (double)groups * threads);
    plan->operations += effort.operations;
    WGNN_TRY(wgnn_budget_expect(plan->dev, plan->operations, err));
    const int64_t slices =
        (int64_t)fmin(wgnn_budget_slices(&plan->dev->budget, effort.operations), (double)wgnn_min(groups, most));
    WGNN_TRY(wgnn_plan_expect(plan, slices, err));
    WGNN_TRY(offer_watch(l, plan, err));
    wgnn_launch_define(l, "THREADS", threads);
    wgnn_launch_define(l, "SUBGROUP", caps->adapter.subgroup_size);
    wgnn_launch_define(l, "ROUNDS_TO_NEAREST_F16", caps->rounds_to_nearest_f16);
    const bool sliced = slices > 1 || groups >= WGNN_BACKWARDS; // A slice's ends have room for any count.
    wgnn_launch_define(l, "ONE_WAY", l->one_way);
    wgnn_launch_define(l, "SLICED", sliced);
    wgnn_launch_param(l, "launch", groups % WGNN_BACKWARDS);
    wgnn_launch_param(l, "slice_start", 0);
    wgnn_launch_param(l, "slice_end", groups / slices);
    const size_t first = plan->dispatches.count;
    for (int64_t i = 0; i < slices; i++) {
        const wgnn_change range[] = {{"slice_start", groups * i / slices}, {"slice_end", groups * (i + 1) / slices}};
        WGNN_TRY(i ? append_copy(plan, first, range, WGNN_COUNT(range), err) : append(l, plan, err));
        give_share(&plan->dispatches.at[first + (size_t)i], l, effort, range[1].value - range[0].value, groups);
    }
    return WGNN_OK;
}

wgnn_status wgnn_launch_add(wgnn_launch *l, wgnn_plan *plan, int64_t groups, int threads, wgnn_error *err) {
    return add_slices(l, plan, groups, threads, MOST_PARTS, err);
}

wgnn_status wgnn_launch_add_items(wgnn_launch *l, wgnn_plan *plan, int64_t items, int threads, wgnn_error *err) {
    wgnn_launch_param(l, "items", items);
    return wgnn_launch_add(l, plan, wgnn_ceil_div(items, threads), threads, err);
}

wgnn_status wgnn_launch_repeat(wgnn_plan *plan, size_t first, size_t end, const wgnn_change *changes, size_t count,
                               wgnn_error *err) {
    WGNN_TRY(wgnn_plan_expect(plan, (int64_t)(end - first), err));
    for (size_t i = first; i < end; i++) {
        plan->operations += plan->dispatches.at[i].effort.operations;
        WGNN_TRY(append_copy(plan, i, changes, count, err));
    }
    return wgnn_budget_expect(plan->dev, plan->operations, err);
}

wgnn_status wgnn_launch_add_serial(wgnn_launch *l, wgnn_plan *plan, int64_t groups, int threads, int64_t steps,
                                   wgnn_error *err) {
    const double wanted = wgnn_budget_stages(&plan->dev->budget, l->iterations * (double)steps);
    const int64_t stages = (int64_t)fmin(wanted, (double)wgnn_min(wgnn_max(steps, 1), MOST_PARTS));
    l->flops /= (double)stages;
    l->bytes /= (double)stages;
    l->iterations *= (double)steps / (double)stages;
    wgnn_launch_define(l, "STAGED", stages > 1);
    wgnn_launch_param(l, "stage_start", 0);
    wgnn_launch_param(l, "stage_end", steps / stages);
    const size_t first = plan->dispatches.count;
    WGNN_TRY(add_slices(l, plan, groups, threads, MOST_PARTS / stages, err));
    const size_t end = plan->dispatches.count;
    for (int64_t i = 1; i < stages; i++) {
        const wgnn_change range[] = {{"stage_start", steps * i / stages}, {"stage_end", steps * (i + 1) / stages}};
        WGNN_TRY(wgnn_launch_repeat(plan, first, end, range, WGNN_COUNT(range), err));
    }
    return WGNN_OK;
}
