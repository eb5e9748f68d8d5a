// Computing a sheaf's fields as they are asked for. Each combination is one plan, which is kept for the next time.
#include "kernels/elementwise/elementwise.h"
#include "kernels/sheaf/gate.h"
#include "sheaf/state.h"
#include <string.h>

enum {
    ENERGIES = WGNN_SHEAF_ENERGY | WGNN_SHEAF_EDGE_ENERGY,
    KEEP_OLD_TOTAL = 1 << 30, // In the second float of the total's buffer.
};

wgnn_buffer **wgnn_sheaf_buffer(wgnn_sheaf *s, uint32_t field) {
    size_t bit = 0;
    while (field >>= 1) bit++;
    return &s->buffers[bit];
}

static wgnn_buffer *buffer_of(wgnn_sheaf *s, uint32_t field) { return *wgnn_sheaf_buffer(s, field); }

void wgnn_sheaf_forget_plans(wgnn_sheaf *s) {
    for (size_t i = 0; i < WGNN_SHEAF_PLANS; i++) wgnn_plan_destroy(s->plans[i].plan);
    memset(s->plans, 0, sizeof s->plans);
}

wgnn_status wgnn_sheaf_reserve(wgnn_sheaf *s, uint32_t field, int64_t words, wgnn_error *err) {
    wgnn_buffer **slot = wgnn_sheaf_buffer(s, field), *larger = NULL;
    if (*slot && wgnn_buffer_size(*slot) / 4 >= (uint64_t)words) return WGNN_OK;
    if (words > WGNN_MAX_ELEMENTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the result is over the limit of %d floats", WGNN_MAX_ELEMENTS);
    WGNN_TRY(wgnn_buffer_create(s->dev, (uint64_t)words * 4, &larger, err));
    if (*slot) wgnn_sheaf_forget_plans(s);
    wgnn_buffer_release(*slot);
    *slot = larger;
    return WGNN_OK;
}

static int64_t count_of(const wgnn_sheaf *s, uint32_t field) {
    const wgnn_sheaf_tables *t = &s->graph.on_device;
    switch (field) {
    case WGNN_SHEAF_ENERGY:
    case WGNN_SHEAF_LANES: return 1;
    case WGNN_SHEAF_WEIGHTS:
    case WGNN_SHEAF_EDGE_ENERGY:
    case WGNN_SHEAF_ATTENTION: return t->edges;
    case WGNN_SHEAF_LOCAL_ENERGY:
    case WGNN_SHEAF_ATTENTION_SUM: return t->nodes;
    case WGNN_SHEAF_MAP_VALUES: return (int64_t)s->graph.value_count;
    case WGNN_SHEAF_RESIDUALS: return t->residual_rows * t->channels;
    case WGNN_SHEAF_DECISIONS: return s->settings.token_count;
    case WGNN_SHEAF_STATES:
    case WGNN_SHEAF_LAPLACIAN:
    case WGNN_SHEAF_GRADIENT:
    case WGNN_SHEAF_NORMALIZED:
    case WGNN_SHEAF_AUGMENTED: return t->state_rows * t->channels;
    default: return 0;
    }
}

size_t wgnn_sheaf_count(const wgnn_sheaf *sheaf, wgnn_sheaf_field field) {
    if (!sheaf || wgnn_device_enter(sheaf->dev, NULL)) return 0;
    const int64_t count = count_of(sheaf, field);
    wgnn_device_leave(sheaf->dev);
    return (size_t)count;
}

static size_t words_in_element(uint32_t field) {
    return field & (WGNN_SHEAF_ATTENTION | WGNN_SHEAF_DECISIONS | WGNN_SHEAF_LANES) ? 8 : 1;
}

static int64_t room_of(const wgnn_sheaf *s, uint32_t field) {
    const wgnn_sheaf_tables *t = &s->graph.on_device;
    if (field & (WGNN_SHEAF_LAPLACIAN | WGNN_SHEAF_GRADIENT)) return wgnn_sheaf_product_room(t);
    if (field & (WGNN_SHEAF_DEGREES | WGNN_SHEAF_AUGMENTED_DEGREES)) return wgnn_sheaf_degree_room(t, t->has_blocks);
    if (field == WGNN_SHEAF_NODE_TOTALS) return 4 * (t->nodes + t->ends.slots);
    return count_of(s, field) * (int64_t)words_in_element(field);
}

// The dirty list is padded with WGNN_SHEAF_NONE to a power of 8, so that a few plans serve all updates.
static int64_t listed_of(const wgnn_sheaf *s) {
    int64_t listed = 64;
    while (listed < (int64_t)s->dirty_count) listed *= 8;
    return s->all_dirty || !s->dirty_count ? 0 : wgnn_min(listed, s->graph.on_device.edges * 3 / 10);
}

static wgnn_status plan_energies(wgnn_sheaf *s, wgnn_plan *plan, uint32_t gives, wgnn_error *err) {
    (void)gives;
    return wgnn_plan_sheaf_energy(plan, &s->graph.on_device, buffer_of(s, WGNN_SHEAF_STATES),
                                  s->all_dirty ? NULL : buffer_of(s, WGNN_SHEAF_DIRTY_LIST), listed_of(s),
                                  buffer_of(s, WGNN_SHEAF_EDGE_ENERGY), buffer_of(s, WGNN_SHEAF_ENERGY), err);
}

static wgnn_status plan_local(wgnn_sheaf *s, wgnn_plan *plan, uint32_t gives, wgnn_error *err) {
    (void)gives;
    return wgnn_plan_sheaf_local(plan, &s->graph.on_device.ends, buffer_of(s, WGNN_SHEAF_EDGE_ENERGY), s->settings.high,
                                 buffer_of(s, WGNN_SHEAF_NODE_TOTALS), buffer_of(s, WGNN_SHEAF_LOCAL_ENERGY), err);
}

static wgnn_status plan_attention(wgnn_sheaf *s, wgnn_plan *plan, uint32_t gives, wgnn_error *err) {
    (void)gives;
    return wgnn_plan_sheaf_attention(plan, &s->graph.on_device, buffer_of(s, WGNN_SHEAF_EDGE_ENERGY), s->settings.beta,
                                     s->settings.masked_above, buffer_of(s, WGNN_SHEAF_ATTENTION),
                                     buffer_of(s, WGNN_SHEAF_ATTENTION_SUM), err);
}

static wgnn_status plan_route(wgnn_sheaf *s, wgnn_plan *plan, uint32_t gives, wgnn_error *err) {
    (void)gives;
    return wgnn_plan_sheaf_route(plan, buffer_of(s, WGNN_SHEAF_NODE_TOTALS), buffer_of(s, WGNN_SHEAF_TOKENS),
                                 s->settings.token_count, s->settings.thresholds, buffer_of(s, WGNN_SHEAF_DECISIONS),
                                 buffer_of(s, WGNN_SHEAF_LANES), err);
}

static wgnn_status plan_operator(wgnn_sheaf *s, wgnn_plan *plan, uint32_t gives, wgnn_error *err) {
    const wgnn_sheaf_tables *t = &s->graph.on_device;
    wgnn_buffer *x = buffer_of(s, WGNN_SHEAF_STATES), *out = buffer_of(s, gives);
    switch (gives) {
    case WGNN_SHEAF_RESIDUALS: return wgnn_plan_sheaf_residuals(plan, t, x, out, err);
    case WGNN_SHEAF_DEGREES: return wgnn_plan_sheaf_degrees(plan, t, 0, out, err);
    case WGNN_SHEAF_AUGMENTED_DEGREES: return wgnn_plan_sheaf_degrees(plan, t, 1, out, err);
    case WGNN_SHEAF_NORMALIZED:
        return wgnn_plan_sheaf_normalized(plan, t, 0, buffer_of(s, WGNN_SHEAF_DEGREES), x, out, err);
    case WGNN_SHEAF_AUGMENTED:
        return wgnn_plan_sheaf_normalized(plan, t, 1, buffer_of(s, WGNN_SHEAF_AUGMENTED_DEGREES), x, out, err);
    default: return wgnn_plan_sheaf_product(plan, t, x, gives == WGNN_SHEAF_GRADIENT, out, err);
    }
}

// Each comes after those that it needs.
static const struct stage {
    uint32_t gives, needs;
    wgnn_status (*plan)(wgnn_sheaf *s, wgnn_plan *plan, uint32_t gives, wgnn_error *err);
} stages[] = {
    {.gives = ENERGIES, .plan = plan_energies},
    {.gives = WGNN_SHEAF_LOCAL_ENERGY | WGNN_SHEAF_NODE_TOTALS, .needs = ENERGIES, .plan = plan_local},
    {.gives = WGNN_SHEAF_ATTENTION | WGNN_SHEAF_ATTENTION_SUM, .needs = ENERGIES, .plan = plan_attention},
    {.gives = WGNN_SHEAF_DECISIONS | WGNN_SHEAF_LANES, .needs = WGNN_SHEAF_NODE_TOTALS, .plan = plan_route},
    {.gives = WGNN_SHEAF_RESIDUALS, .plan = plan_operator},
    {.gives = WGNN_SHEAF_LAPLACIAN, .plan = plan_operator},
    {.gives = WGNN_SHEAF_GRADIENT, .plan = plan_operator},
    {.gives = WGNN_SHEAF_DEGREES, .plan = plan_operator},
    {.gives = WGNN_SHEAF_NORMALIZED, .needs = WGNN_SHEAF_DEGREES, .plan = plan_operator},
    {.gives = WGNN_SHEAF_AUGMENTED_DEGREES, .plan = plan_operator},
    {.gives = WGNN_SHEAF_AUGMENTED, .needs = WGNN_SHEAF_AUGMENTED_DEGREES, .plan = plan_operator},
};

// All that has to be computed for the fields, given what is fresh.
static uint32_t work_for(uint32_t fields, uint32_t fresh) {
    uint32_t work = 0;
    for (size_t i = WGNN_COUNT(stages); i-- > 0;) {
        if (!(stages[i].gives & fields & ~fresh)) continue;
        work |= stages[i].gives;
        fields |= stages[i].needs;
    }
    return work;
}

static wgnn_status record(wgnn_sheaf *s, wgnn_plan *plan, uint32_t work, wgnn_error *err) {
    if (work & KEEP_OLD_TOTAL) {
        const wgnn_view total = wgnn_view_floats(buffer_of(s, WGNN_SHEAF_ENERGY), 0, 1, 1);
        const wgnn_view old = wgnn_view_floats(total.buffer, 1, 1, 1);
        wgnn_view between; // Two views this close would overlap as bindings.
        WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &total.shape, WGNN_ROW_MAJOR, &between, err));
        WGNN_TRY(wgnn_plan_copy(plan, &total, &between, err));
        WGNN_TRY(wgnn_plan_copy(plan, &between, &old, err));
    }
    for (const struct stage *stage = stages; stage < stages + WGNN_COUNT(stages); stage++)
        if (stage->gives & work) WGNN_TRY(stage->plan(s, plan, stage->gives, err));
    return wgnn_plan_finish(plan, err);
}

static wgnn_status submit(wgnn_sheaf *s, uint32_t work, wgnn_error *err) {
    wgnn_key key = {0};
    wgnn_key_add_int(&key, work);
    wgnn_key_add_int(&key, s->all_dirty ? -1 : listed_of(s));
    wgnn_key_add(&key, &s->settings, sizeof s->settings);
    for (size_t i = 0; i < WGNN_SHEAF_PLANS; i++)
        if (s->plans[i].plan && wgnn_key_equal(s->plans[i].key, key)) return wgnn_plan_submit(s->plans[i].plan, err);
    wgnn_plan *plan = NULL;
    WGNN_TRY(wgnn_plan_create(s->dev, &plan, err));
    const wgnn_status st = record(s, plan, work, err);
    const size_t oldest = s->next_plan;
    wgnn_plan_destroy(st ? plan : s->plans[oldest].plan);
    if (st) return st;
    s->plans[oldest].key = key;
    s->plans[oldest].plan = plan;
    s->next_plan = (oldest + 1) % WGNN_SHEAF_PLANS;
    return wgnn_plan_submit(plan, err);
}

static wgnn_status send_dirty_list(wgnn_sheaf *s, wgnn_error *err) {
    const size_t listed = (size_t)listed_of(s);
    for (size_t i = s->dirty_count; i < listed; i++) s->dirty[i] = WGNN_SHEAF_NONE;
    WGNN_TRY(wgnn_sheaf_reserve(s, WGNN_SHEAF_DIRTY_LIST, (int64_t)listed, err));
    return wgnn_buffer_write(buffer_of(s, WGNN_SHEAF_DIRTY_LIST), 0, s->dirty, listed * sizeof *s->dirty, err);
}

wgnn_status wgnn_sheaf_refresh(wgnn_sheaf *s, uint32_t fields, wgnn_error *err) {
    const uint32_t work = work_for(fields, s->fresh);
    if (!work) return WGNN_OK;
    for (uint32_t field = 1; field <= work; field *= 2)
        if (work & field) WGNN_TRY(wgnn_sheaf_reserve(s, field, room_of(s, field), err));
    if (work & ENERGIES && !s->all_dirty) WGNN_TRY(send_dirty_list(s, err));
    WGNN_TRY(submit(s, work | (fields & KEEP_OLD_TOTAL), err));
    s->fresh |= work;
    if (work & ENERGIES) {
        while (s->dirty_count) s->is_dirty[s->dirty[--s->dirty_count]] = 0;
        s->all_dirty = false;
    }
    return WGNN_OK;
}

static wgnn_status evaluate(wgnn_sheaf *s, uint32_t fields, wgnn_error *err) {
    if (fields & ~(uint32_t)WGNN_SHEAF_PUBLIC) return wgnn_fail(err, WGNN_INVALID, "unknown fields %#x", fields);
    const uint32_t work = work_for(fields, s->fresh & (WGNN_SHEAF_DEGREES | WGNN_SHEAF_AUGMENTED_DEGREES));
    s->fresh &= ~work;
    if (work & ENERGIES) s->all_dirty = true;
    return wgnn_sheaf_refresh(s, fields, err);
}

wgnn_status wgnn_sheaf_evaluate(wgnn_sheaf *sheaf, uint32_t fields, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, evaluate(sheaf, fields, err), err);
}

wgnn_status wgnn_sheaf_check_range(const wgnn_sheaf *s, wgnn_sheaf_field field, size_t first, const void *data,
                                   size_t count, wgnn_error *err) {
    const uint32_t bit = field;
    if (!bit || bit > WGNN_SHEAF_PUBLIC || bit & (bit - 1))
        return wgnn_fail(err, WGNN_INVALID, "unknown field %#x", bit);
    const size_t all = (size_t)count_of(s, field);
    if (first > all || count > all - first)
        return wgnn_fail(err, WGNN_INVALID, "%zu elements from %zu on are out of range for a field of %zu", count,
                         first, all);
    return count && !data ? wgnn_fail(err, WGNN_INVALID, "data is NULL") : WGNN_OK;
}

static wgnn_status read_field(wgnn_sheaf *s, wgnn_sheaf_field field, size_t first, void *data, size_t count,
                              wgnn_error *err) {
    WGNN_TRY(wgnn_sheaf_check_range(s, field, first, data, count, err));
    if (!count) return WGNN_OK;
    if (field == WGNN_SHEAF_MAP_VALUES) return wgnn_sheaf_values_read(s->dev, &s->graph, first, data, count, err);
    WGNN_TRY(wgnn_sheaf_refresh(s, field, err));
    wgnn_buffer *buffer = field == WGNN_SHEAF_WEIGHTS ? s->graph.on_device.weights : buffer_of(s, field);
    const size_t size = 4 * words_in_element(field);
    WGNN_TRY(wgnn_buffers_read(s->dev, &(wgnn_read){buffer, first * size, data, count * size}, 1, err));
    if (field == WGNN_SHEAF_LANES) {
        float counts[4];
        memcpy(counts, data, sizeof counts);
        for (int lane = 0; lane < 4; lane++) ((wgnn_sheaf_lanes *)data)->count[lane] = (uint32_t)counts[lane];
    }
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_read(wgnn_sheaf *sheaf, wgnn_sheaf_field field, size_t first, void *data, size_t count,
                            wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, read_field(sheaf, field, first, data, count, err), err);
}

static wgnn_status update(wgnn_sheaf *s, wgnn_sheaf_change *out, wgnn_error *err) {
    const bool stale = !(s->fresh & WGNN_SHEAF_ENERGY);
    const int64_t recomputed = s->all_dirty ? s->graph.on_device.edges : (int64_t)s->dirty_count;
    WGNN_TRY(wgnn_sheaf_refresh(s, WGNN_SHEAF_ENERGY | (out ? KEEP_OLD_TOTAL : 0), err));
    if (!out) return WGNN_OK;
    float totals[2];
    WGNN_TRY(
        wgnn_buffers_read(s->dev, &(wgnn_read){buffer_of(s, WGNN_SHEAF_ENERGY), 0, totals, sizeof totals}, 1, err));
    *out = (wgnn_sheaf_change){
        .old_energy = stale ? totals[1] : totals[0], .new_energy = totals[0], .recomputed = (uint32_t)recomputed};
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_update(wgnn_sheaf *sheaf, wgnn_sheaf_change *out, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, update(sheaf, out, err), err);
}
