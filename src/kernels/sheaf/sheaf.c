#include "kernels/sheaf/sheaf.h"
#include "kernels/reduce/reduce.h"
#include <inttypes.h>

static void begin(wgnn_launch *l, const char *shader, const wgnn_sheaf_tables *t) {
    static const char *const forms[] = {"general", "plain", "dense"};
    wgnn_launch_begin(l, shader);
    wgnn_launch_define_text(l, "FORM", forms[t->form]);
    wgnn_launch_define(l, "SPARSE", t->has_sparse);
    wgnn_launch_define(l, "QUADS", t->form == WGNN_FORM_DENSE ? t->dimension / 4 : 0);
    wgnn_launch_define(l, "BANKS", t->bank_count);
    wgnn_launch_define(l, "BANK_SHIFT", t->bank_shift);
    wgnn_launch_param(l, "dimension", t->dimension);
    wgnn_launch_param(l, "channels", t->channels);
    wgnn_launch_param(l, "edge_starts", t->nodes + 1);
    wgnn_launch_param(l, "block_size", wgnn_min(t->widest, WGNN_SHEAF_WIDEST_BLOCK) * t->widest);
    wgnn_launch_whole(l, "tables", t->tables);
    wgnn_launch_whole(l, "edges", t->edge_rows);
    wgnn_launch_whole(l, "maps", t->map_rows);
    wgnn_launch_whole(l, "weights", t->weights);
    for (int b = 0; b < t->bank_count; b++) wgnn_launch_whole(l, wgnn_launch_text(l, "values%d", b), t->banks[b]);
}

// How many threads share the items of one of `count` nodes or edges. A software adapter gains nothing from sharing.
static int lanes_for(const wgnn_caps *caps, int64_t items, int64_t count) {
    const int64_t mean = wgnn_ceil_div(items, wgnn_max(count, 1));
    int lanes = 1;
    while (lanes < mean && lanes < 32) lanes *= 2;
    return caps->adapter.kind == WGNN_ADAPTER_SOFTWARE && lanes < 32 ? 1 : lanes;
}

// For gpu/budget.h: the terms that a thread sums, of the `items` results of `count` nodes or edges.
static double mean_iterations(const wgnn_sheaf_tables *t, int64_t items, int64_t count, int lanes, bool by_node) {
    const int64_t ends = by_node ? wgnn_min(wgnn_ceil_div(2 * t->edges, wgnn_max(t->nodes, 1)), WGNN_SEGMENT_PIECE) : 1;
    return (double)ends * (double)items / (double)wgnn_max(count * lanes, 1);
}

// The terms in one row of a map.
static double row_length(const wgnn_sheaf_tables *t) { return t->has_blocks ? (double)t->widest : 1; }

static int plain_width(const wgnn_sheaf_tables *t) {
    return t->form == WGNN_FORM_PLAIN && t->dimension * t->channels % 4 == 0 ? 4 : 1;
}

static int edge_lanes(const wgnn_caps *caps, const wgnn_sheaf_tables *t) {
    const int each = plain_width(t) * (t->form == WGNN_FORM_PLAIN ? 2 : 1);
    return lanes_for(caps, t->residual_rows * t->channels / each, t->edges);
}

bool wgnn_sheaf_rounds_alike(const wgnn_caps *caps, const wgnn_sheaf_tables *a, const wgnn_sheaf_tables *b) {
    return a->form == b->form && a->has_sparse == b->has_sparse && a->bank_count == b->bank_count &&
           edge_lanes(caps, a) == edge_lanes(caps, b);
}

typedef struct edge_pass {
    const char *result;
    wgnn_buffer *x, *out, *list;
    int64_t listed;
    bool biased;
} edge_pass;

static wgnn_status plan_edges(wgnn_plan *plan, const wgnn_sheaf_tables *t, edge_pass pass, wgnn_error *err) {
    wgnn_launch l;
    begin(&l, "kernels/sheaf/edges", t);
    wgnn_launch_define_text(&l, "RESULT", pass.result);
    wgnn_launch_define(&l, "WIDE", plain_width(t) == 4);
    wgnn_launch_whole(&l, "x", pass.x);
    wgnn_launch_whole(&l, "out", pass.out);
    wgnn_launch_whole(&l, "list", pass.list ? pass.list : t->tables);
    wgnn_launch_param(&l, "listed", pass.list != NULL);
    wgnn_launch_param(&l, "biased", pass.biased && t->has_bias);
    const int lanes = edge_lanes(wgnn_plan_caps(plan), t);
    l.iterations = mean_iterations(t, t->residual_rows * t->channels, t->edges, lanes, false) * row_length(t);
    return wgnn_launch_each(&l, plan, pass.list ? pass.listed : t->edges, lanes, err);
}

wgnn_status wgnn_plan_sheaf_energy(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *x, wgnn_buffer *list,
                                   int64_t listed, wgnn_buffer *energies, wgnn_buffer *total, wgnn_error *err) {
    WGNN_TRY(plan_edges(plan, t, (edge_pass){"energy", x, energies, list, listed, true}, err));
    // Summing all afresh reads four bytes an edge, and cannot drift as a running total would.
    const wgnn_view all = wgnn_view_floats(energies, 0, t->edges, 1);
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, &all, &(wgnn_sink){wgnn_view_floats(total, 0, 1, 1)}, err);
}

wgnn_status wgnn_plan_sheaf_residuals(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *x, wgnn_buffer *out,
                                      wgnn_error *err) {
    return plan_edges(plan, t, (edge_pass){"residual", x, out, .biased = true}, err);
}

int64_t wgnn_sheaf_product_room(const wgnn_sheaf_tables *t) { return wgnn_sheaf_degree_room(t, false) * t->channels; }

int64_t wgnn_sheaf_degree_room(const wgnn_sheaf_tables *t, bool blocks) {
    const int64_t side = wgnn_min(t->widest, WGNN_SHEAF_WIDEST_BLOCK);
    return blocks ? (t->nodes + t->ends.slots) * side * side : t->state_rows + t->ends.slots * t->widest_hub;
}

static wgnn_status floats(wgnn_plan *plan, int64_t count, wgnn_buffer **out, wgnn_error *err) {
    wgnn_view view;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &WGNN_SHAPE(count), WGNN_ROW_MAJOR, &view, err));
    *out = view.buffer;
    return WGNN_OK;
}

wgnn_status wgnn_plan_sheaf_product(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *x, bool biased,
                                    wgnn_buffer *out, wgnn_error *err) {
    wgnn_buffer *source = x;
    if (t->form != WGNN_FORM_PLAIN && t->edges) {
        // Reading dense maps again by node, in no order, takes an H100 six times as long as reading them by edge.
        const bool dense = t->form == WGNN_FORM_DENSE;
        WGNN_TRY(floats(plan, t->residual_rows * t->channels * (dense ? 2 : 1), &source, err));
        WGNN_TRY(plan_edges(plan, t, (edge_pass){dense ? "pulled" : "weighted", x, source, .biased = biased}, err));
    }
    const int width = t->form == WGNN_FORM_DENSE ? 4 : plain_width(t);
    const int64_t size = t->state_rows * t->channels / width;
    wgnn_launch l;
    begin(&l, "kernels/sheaf/laplacian", t);
    wgnn_launch_define(&l, "WIDE", width == 4);
    wgnn_launch_whole(&l, "source", source);
    const int lanes = lanes_for(wgnn_plan_caps(plan), size, t->nodes);
    l.iterations = mean_iterations(t, size, t->nodes, lanes, true) * (t->form == WGNN_FORM_DENSE ? 1 : row_length(t));
    return wgnn_launch_segmented_reduce(&l, plan, &t->ends, lanes, out, size, t->widest_hub * t->channels / width, err);
}

static wgnn_status plan_degree(wgnn_plan *plan, const wgnn_sheaf_tables *t, bool blocks, wgnn_buffer *out,
                               wgnn_error *err) {
    const int64_t square = t->widest * t->widest, size = blocks ? t->nodes * square : t->state_rows;
    wgnn_launch l;
    begin(&l, "kernels/sheaf/degree", t);
    wgnn_launch_define(&l, "BLOCKS", blocks);
    const int lanes = lanes_for(wgnn_plan_caps(plan), size, t->nodes);
    l.iterations = mean_iterations(t, size, t->nodes, lanes, true) * row_length(t);
    return wgnn_launch_segmented_reduce(&l, plan, &t->ends, lanes, out, size, blocks ? square : t->widest_hub, err);
}

wgnn_status wgnn_plan_sheaf_diagonal(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *out, wgnn_error *err) {
    return plan_degree(plan, t, false, out, err);
}

wgnn_status wgnn_plan_sheaf_degrees(wgnn_plan *plan, const wgnn_sheaf_tables *t, float shift, wgnn_buffer *degrees,
                                    wgnn_error *err) {
    if (!t->has_blocks) return plan_degree(plan, t, false, degrees, err);
    if (t->widest > WGNN_SHEAF_WIDEST_BLOCK)
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "a node has dimension %" PRId64 "; past %d, normalising needs identity or diagonal maps",
                         t->widest, WGNN_SHEAF_WIDEST_BLOCK);
    wgnn_buffer *blocks = NULL, *vectors = NULL;
    WGNN_TRY(floats(plan, wgnn_sheaf_degree_room(t, true), &blocks, err));
    WGNN_TRY(floats(plan, wgnn_sheaf_degree_room(t, true), &vectors, err));
    WGNN_TRY(plan_degree(plan, t, true, blocks, err));
    wgnn_launch l;
    begin(&l, "kernels/sheaf/inverse_sqrt", t);
    wgnn_launch_whole(&l, "blocks", blocks);
    wgnn_launch_whole(&l, "vectors", vectors);
    wgnn_launch_whole(&l, "out", degrees);
    wgnn_launch_param_float(&l, "shift", shift);
    wgnn_launch_param(&l, "count", t->nodes);
    enum { SWEEPS = 20 };
    wgnn_launch_define(&l, "SWEEPS", SWEEPS);
    l.iterations =
        2 * (double)(t->widest * t->widest * t->widest); // Each rotation reads what the last has just written.
    return wgnn_launch_add_serial(&l, plan, wgnn_ceil_div(t->nodes, WGNN_SHEAF_THREADS), WGNN_SHEAF_THREADS, SWEEPS,
                                  err);
}

static wgnn_status plan_rescale(wgnn_plan *plan, const wgnn_sheaf_tables *t, float shift, wgnn_buffer *degrees,
                                wgnn_buffer *x, wgnn_buffer *out, wgnn_error *err) {
    wgnn_launch l;
    begin(&l, "kernels/sheaf/rescale", t);
    wgnn_launch_define(&l, "BLOCKS", t->has_blocks);
    wgnn_launch_whole(&l, "degrees", degrees);
    wgnn_launch_whole(&l, "x", x);
    wgnn_launch_whole(&l, "out", out);
    wgnn_launch_param_float(&l, "shift", shift);
    return wgnn_launch_each(&l, plan, t->nodes, lanes_for(wgnn_plan_caps(plan), t->state_rows * t->channels, t->nodes),
                            err);
}

wgnn_status wgnn_plan_sheaf_normalized(wgnn_plan *plan, const wgnn_sheaf_tables *t, float shift, wgnn_buffer *degrees,
                                       wgnn_buffer *x, wgnn_buffer *out, wgnn_error *err) {
    wgnn_buffer *product = NULL;
    WGNN_TRY(floats(plan, wgnn_sheaf_product_room(t), &product, err));
    WGNN_TRY(plan_rescale(plan, t, shift, degrees, x, out, err));
    WGNN_TRY(wgnn_plan_sheaf_product(plan, t, out, false, product, err));
    return plan_rescale(plan, t, shift, degrees, product, out, err);
}
