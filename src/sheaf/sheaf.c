// A sheaf's life and its settings.
#include "kernels/elementwise/elementwise.h"
#include "kernels/sheaf/gate.h"
#include "sheaf/state.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const wgnn_sheaf_settings usual = {
    .beta = 1, .masked_above = INFINITY, .thresholds = {0.01F, 0.1F, 1}, .high = 0.1F};

static wgnn_status fill_states(wgnn_sheaf *s, const float *states, wgnn_error *err) {
    const size_t count = wgnn_sheaf_count(s, WGNN_SHEAF_STATES);
    WGNN_TRY(wgnn_sheaf_reserve(s, WGNN_SHEAF_STATES, (int64_t)count, err));
    wgnn_buffer *buffer = *wgnn_sheaf_buffer(s, WGNN_SHEAF_STATES);
    if (states) return wgnn_buffer_write(buffer, 0, states, count * sizeof *states, err);
    wgnn_plan *plan = NULL;
    WGNN_TRY(wgnn_plan_create(s->dev, &plan, err));
    const wgnn_sink zeros = {wgnn_view_floats(buffer, 0, (int64_t)count, 1)};
    return wgnn_plan_run_once(plan, wgnn_plan_elementwise(plan, &zeros, err), err);
}

wgnn_status wgnn_sheaf_fill(wgnn_sheaf *s, const wgnn_sheaf_desc *d, wgnn_error *err) {
    s->settings = usual;
    s->all_dirty = true;
    WGNN_TRY(wgnn_sheaf_graph_build(s->dev, d, &s->graph, err));
    s->is_dirty = wgnn_alloc(d->edge_count, sizeof *s->is_dirty);
    s->dirty = wgnn_alloc(d->edge_count, sizeof *s->dirty);
    if (!s->is_dirty || !s->dirty) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_buffer_upload(s->dev, (float[2]){0}, sizeof(float[2]), wgnn_sheaf_buffer(s, WGNN_SHEAF_ENERGY), err));
    return fill_states(s, d->states, err);
}

void wgnn_sheaf_clear(wgnn_sheaf *s) {
    wgnn_sheaf_forget_plans(s);
    for (size_t i = 0; i < WGNN_SHEAF_BUFFERS; i++) wgnn_buffer_release(s->buffers[i]);
    wgnn_sheaf_graph_free(&s->graph);
    wgnn_free(s->is_dirty);
    wgnn_free(s->dirty);
}

wgnn_status wgnn_sheaf_create(wgnn_device *dev, const wgnn_sheaf_desc *desc, wgnn_sheaf **out, wgnn_error *err) {
    if (out) *out = NULL;
    if (!out || !desc) return wgnn_fail(err, WGNN_INVALID, "wgnn_sheaf_create: desc or out is NULL");
    wgnn_sheaf_desc d;
    WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    WGNN_TRY(wgnn_device_enter(dev, err));
    wgnn_sheaf *s = wgnn_alloc(1, sizeof *s);
    if (s) s->dev = wgnn_device_retain(dev);
    const wgnn_status st = s ? wgnn_sheaf_fill(s, &d, err) : wgnn_fail_memory(err);
    wgnn_device_leave(dev);
    if (st) wgnn_sheaf_free(s);
    *out = st ? NULL : s;
    return st;
}

void wgnn_sheaf_free(wgnn_sheaf *sheaf) {
    if (!sheaf || wgnn_device_enter(sheaf->dev, NULL)) return;
    wgnn_sheaf_clear(sheaf);
    wgnn_device_leave(sheaf->dev);
    wgnn_device_close(sheaf->dev);
    wgnn_free(sheaf);
}

static wgnn_status set_attention(wgnn_sheaf *s, float beta, float threshold, wgnn_error *err) {
    if (!isfinite(beta) || beta < 0)
        return wgnn_fail(err, WGNN_INVALID, "beta is %g, expected a finite number that is not negative", beta);
    if (isnan(threshold)) return wgnn_fail(err, WGNN_INVALID, "the attention threshold is NaN");
    s->settings.beta = beta;
    s->settings.masked_above = threshold;
    s->fresh &= ~(uint32_t)(WGNN_SHEAF_ATTENTION | WGNN_SHEAF_ATTENTION_SUM);
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_set_attention(wgnn_sheaf *sheaf, float beta, float threshold, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, set_attention(sheaf, beta, threshold, err), err);
}

static wgnn_status set_routing(wgnn_sheaf *s, const float *t, const float *high, wgnn_error *err) {
    if (!(isfinite(t[0]) && t[0] < t[1] && t[1] < t[2] && isfinite(t[2])))
        return wgnn_fail(err, WGNN_INVALID, "the thresholds are %g, %g and %g, expected finite and increasing ones",
                         t[0], t[1], t[2]);
    if (high && !isfinite(*high)) return wgnn_fail(err, WGNN_INVALID, "the threshold for high edges is not finite");
    memcpy(s->settings.thresholds, t, sizeof s->settings.thresholds);
    s->settings.high = high ? *high : t[1];
    s->fresh &= ~(uint32_t)(WGNN_SHEAF_NODE_TOTALS | WGNN_SHEAF_DECISIONS | WGNN_SHEAF_LANES);
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_set_routing(wgnn_sheaf *sheaf, const float *thresholds, const float *high, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, set_routing(sheaf, thresholds ? thresholds : usual.thresholds, high, err), err);
}

static wgnn_status set_tokens(wgnn_sheaf *s, const wgnn_sheaf_token *tokens, size_t count, wgnn_error *err) {
    if (count && !tokens) return wgnn_fail(err, WGNN_INVALID, "tokens is NULL");
    if (count > WGNN_SHEAF_MOST_TOKENS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "%zu tokens are over the limit of %d", count, WGNN_SHEAF_MOST_TOKENS);
    for (size_t i = 0; i < count; i++)
        if (tokens[i].node >= s->graph.on_device.nodes)
            return wgnn_fail(err, WGNN_INVALID,
                             "token %zu: its node is %" PRIu32 ", out of range for %" PRId64 " nodes", i,
                             tokens[i].node, s->graph.on_device.nodes);
    WGNN_TRY(wgnn_sheaf_reserve(s, WGNN_SHEAF_TOKENS, 4 * (int64_t)count, err));
    s->fresh &= ~(uint32_t)(WGNN_SHEAF_DECISIONS | WGNN_SHEAF_LANES);
    s->settings.token_count = 0;
    WGNN_TRY(wgnn_buffer_write(*wgnn_sheaf_buffer(s, WGNN_SHEAF_TOKENS), 0, tokens, count * sizeof *tokens, err));
    s->settings.token_count = (uint32_t)count;
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_set_tokens(wgnn_sheaf *sheaf, const wgnn_sheaf_token *tokens, size_t count, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, set_tokens(sheaf, tokens, count, err), err);
}
