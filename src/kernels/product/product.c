#include "kernels/product/product.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/product/estimate.h"
#include "kernels/tensor/bind.h"
#include <inttypes.h>

enum { ROWS = 2, DEPTH = 3, FIRST_SPATIAL = 4 }; // Axes of A.

// Taps are laid end to end along K, so each has whole vectors of channels.
static int64_t padded_depth(const wgnn_product *p) {
    return p->window.rank ? wgnn_round_up(p->a.shape.dim[DEPTH], 4) : p->a.shape.dim[DEPTH];
}

static wgnn_product_size size_of(const wgnn_product *p) {
    wgnn_product_size s = {.batch = p->a.shape.dim[0] * p->a.shape.dim[1],
                           .m = p->a.shape.dim[ROWS],
                           .n = p->b.shape.dim[p->b.shape.rank - 1],
                           .k = padded_depth(p),
                           .half = p->a.type == WGNN_F16 || p->out.view.type == WGNN_F16};
    for (int i = 0; i < p->window.rank; i++) {
        s.m *= p->output[i];
        s.k *= p->window.axis[i].size;
    }
    return s;
}

// K runs over a cache line of channels, then the taps, then the lines, so that a tap finds most of its pixels in the
// cache where the tap before left them. 0 if the channels are no multiple of a line: all of them then come first.
static int64_t chunk_of(const wgnn_product *p, const wgnn_product_size *s) {
    const int64_t line = s->half ? 64 : 32, depth = p->a.shape.dim[DEPTH];
    return p->chunked && p->window.rank && s->k > depth && depth % line == 0 ? line : 0;
}

// Copies *v into the corner of a dense temporary of shape `room`, which is what *v then names. A batch axis that is
// broadcast stays so. With `zeros`, the rest of the temporary is cleared.
static wgnn_status repack(wgnn_plan *plan, wgnn_view *v, wgnn_dtype type, wgnn_shape room, bool zeros,
                          wgnn_error *err) {
    const wgnn_shape whole = room;
    wgnn_view from = *v;
    for (int axis = 0; axis < 2; axis++)
        if (!from.stride[axis]) room.dim[axis] = from.shape.dim[axis] = 1;
    WGNN_TRY(wgnn_view_temporary(plan, type, &room, WGNN_ROW_MAJOR, v, err));
    if (zeros) WGNN_TRY(wgnn_plan_elementwise(plan, &(wgnn_sink){.view = *v}, err));
    wgnn_view corner = *v;
    corner.shape = from.shape;
    wgnn_view_broadcast(v, &whole, v);
    return wgnn_plan_copy(plan, &from, &corner, err);
}

// Leaves B as [B0, B1, K, N or more]. Constant weights are packed only once, and alike for every tile.
static wgnn_status prepare_b(wgnn_plan *plan, wgnn_product *p, const wgnn_product_size *s, wgnn_loop loop,
                             wgnn_error *err) {
    const int64_t chunk = chunk_of(p, s);
    if (chunk) {
        p->b = wgnn_view_split(&p->b, 2 + p->window.rank, p->a.shape.dim[DEPTH] / chunk);
        p->b = wgnn_view_move_axis(&p->b, 2 + p->window.rank, 2);
    }
    const int columns = p->b.shape.rank - 1;
    const bool constant = wgnn_buffer_is_constant(p->b.buffer), matrix = loop == WGNN_LOOP_MATRIX;
    const wgnn_dtype type = s->half && (matrix || constant) ? WGNN_F16 : p->b.type;
    wgnn_shape flat = WGNN_SHAPE(p->b.shape.dim[0], p->b.shape.dim[1], s->k, s->n);
    const bool vectors = wgnn_view_has_vectors(&p->b, columns, matrix ? 8 : 4);
    const bool read_once = !constant && !matrix && s->m <= 8;
    if (type == p->b.type && (vectors || read_once) && wgnn_view_reshape(&p->b, &flat, &p->b)) return WGNN_OK;

    wgnn_shape room = p->b.shape;
    if (!chunk) room.dim[columns - 1] = padded_depth(p);
    room.dim[columns] = flat.dim[3] = wgnn_round_up(s->n, 8);
    WGNN_TRY(repack(plan, &p->b, type, room, room.dim[columns - 1] != p->b.shape.dim[columns - 1], err));
    wgnn_view_reshape(&p->b, &flat, &p->b);
    return WGNN_OK;
}

// A large A that is read several times over is worth a copy in which it has vectors.
static wgnn_status prepare_a(wgnn_plan *plan, wgnn_product *p, const wgnn_product_size *s, wgnn_error *err) {
    const double elements = (double)wgnn_view_count(&p->a);
    const double reads = (double)s->batch * (double)s->m * (double)s->k * (double)wgnn_ceil_div(s->n, 128);
    if (wgnn_view_has_vectors(&p->a, DEPTH, 4) || reads < 3 * elements || reads < 8e6) return WGNN_OK;
    const int last = p->a.shape.rank - 1;
    const int64_t depth = p->a.shape.dim[DEPTH];
    p->a = wgnn_view_move_axis(&p->a, DEPTH, last);
    wgnn_shape room = p->a.shape;
    room.dim[last] = wgnn_round_up(depth, 4);
    WGNN_TRY(repack(plan, &p->a, s->half ? WGNN_F16 : WGNN_F32, room, depth % 4 != 0, err));
    p->a = wgnn_view_move_axis(&p->a, last, DEPTH);
    return WGNN_OK;
}

static void describe_window(wgnn_launch *l, const wgnn_product *p, const wgnn_product_size *s) {
    bool padded = false;
    for (int i = 0; i < p->window.rank; i++) {
        const wgnn_window_axis *w = &p->window.axis[i];
        const int64_t reach = (w->size - 1) * w->dilation, last = (p->output[i] - 1) * w->stride;
        padded |= wgnn_min(reach, 0) < w->pad_before ||
                  last + wgnn_max(reach, 0) - w->pad_before >= p->a.shape.dim[FIRST_SPATIAL + i];
        wgnn_launch_define(l, wgnn_launch_text(l, "WINDOW%d", i), w->size);
        wgnn_launch_param(l, wgnn_launch_text(l, "output%d", i), p->output[i]);
        wgnn_launch_param(l, wgnn_launch_text(l, "stride%d", i), w->stride);
        wgnn_launch_param(l, wgnn_launch_text(l, "dilation%d", i), w->dilation);
        wgnn_launch_param(l, wgnn_launch_text(l, "pad%d", i), w->pad_before);
    }
    wgnn_launch_define_text(l, "LOADER", p->window.rank ? "load_window" : "load_dense");
    wgnn_launch_define(l, "RANK", p->window.rank);
    wgnn_launch_define(l, "PADDED", padded);
    wgnn_launch_define(l, "CHUNK", chunk_of(p, s));
    wgnn_launch_define(l, "TAPS", s->k / padded_depth(p));
    wgnn_launch_param(l, "channels", padded_depth(p));
}

static void describe_tiling(wgnn_launch *l, const wgnn_adapter *adapter, const wgnn_variant *v) {
    const struct {
        const char *name;
        int64_t value;
    } defines[] = {{"BM", v->m},
                   {"BN", v->n},
                   {"BK", v->k},
                   {"TM", v->own_m},
                   {"TN", v->own_n},
                   {"SLICES", v->slices},
                   {"BUFFERS", v->buffers},
                   {"OPTION", v->option % 100}, {"AHEAD", v->option / 100 + 1},
                   {"FM", adapter->matrix_m},
                   {"FN", adapter->matrix_n},
                   {"FK", adapter->matrix_k}};
    for (size_t i = 0; i < sizeof defines / sizeof *defines; i++)
        wgnn_launch_define(l, defines[i].name, defines[i].value);
}

static wgnn_status launch_loop(wgnn_plan *plan, const wgnn_product *p, const wgnn_product_size *s, const wgnn_tiling *t,
                               int64_t k_each, wgnn_error *err) {
    static const char *const shaders[] = {"kernels/product/direct", "kernels/product/tiled", "kernels/product/matrix"};
    const bool matrix = t->v.loop == WGNN_LOOP_MATRIX;
    const int64_t tiles_m = wgnn_ceil_div(s->m, t->v.m), tiles_n = wgnn_ceil_div(s->n, t->v.n);
    wgnn_launch l;
    wgnn_launch_begin(&l, shaders[t->v.loop]);
    wgnn_launch_label(&l, "%s", wgnn_variant_name(&t->v).name);
    l.flops = 2.0 * (double)s->batch * (double)s->m * (double)s->n * (double)s->k;
    const bool octets = matrix && p->a.type == WGNN_F16 && wgnn_view_has_vectors(&p->a, DEPTH, 8);
    (octets ? wgnn_launch_octets : wgnn_launch_view)(&l, "a", &p->a, DEPTH);
    (matrix ? wgnn_launch_octets : wgnn_launch_view)(&l, "b", &p->b, 3);
    WGNN_TRY(wgnn_launch_sink(&l, &p->out, err));
    describe_window(&l, p, s);
    describe_tiling(&l, &wgnn_plan_caps(plan)->adapter, &t->v);
    wgnn_launch_define(&l, "BATCHED", s->batch > 1);
    wgnn_launch_define(&l, "K_TAIL", s->k % t->v.k != 0);
    wgnn_launch_param(&l, "batch0", p->a.shape.dim[0]);
    wgnn_launch_param(&l, "batch1", p->a.shape.dim[1]);
    wgnn_launch_param(&l, "m", s->m);
    wgnn_launch_param(&l, "n", s->n);
    wgnn_launch_param(&l, "k", s->k);
    wgnn_launch_param(&l, "k_each", k_each);
    wgnn_launch_param(&l, "b_row", s->k > 1 ? p->b.stride[2] : 0);
    wgnn_launch_param(&l, "tiles_m", tiles_m);
    wgnn_launch_param(&l, "tiles_n", tiles_n);
    return wgnn_launch_add(&l, plan, t->v.splits * s->batch * tiles_m * tiles_n, t->threads, err);
}

static wgnn_status launch_sum(wgnn_plan *plan, const wgnn_view *partial, const wgnn_sink *out, wgnn_error *err) {
    enum { THREADS = 64 };
    const int64_t vectors = partial->shape.dim[2] / 4, items = partial->shape.dim[1] * vectors;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/product/sum_splits");
    l.bytes = wgnn_view_bytes(partial);
    wgnn_launch_buffer(&l, "partial", partial->buffer, 0, (uint64_t)l.bytes);
    WGNN_TRY(wgnn_launch_sink(&l, out, err));
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "items", items);
    wgnn_launch_param(&l, "splits", partial->shape.dim[0]);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(items, THREADS), THREADS, err);
}

static wgnn_status plan_variant(wgnn_plan *plan, const wgnn_product *product, const wgnn_variant *variant,
                                wgnn_error *err) {
    const wgnn_product_size s = size_of(product);
    wgnn_tiling t;
    if (!wgnn_variant_fit(wgnn_plan_caps(plan), variant, s.half, &t))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "variant %s does not suit this adapter or these types",
                         wgnn_variant_name(variant).name);
    wgnn_product p = *product;
    p.chunked = !(variant->option % 100 & 32);
    WGNN_TRY(prepare_b(plan, &p, &s, t.v.loop, err));
    WGNN_TRY(prepare_a(plan, &p, &s, err));
    const int64_t k_each = wgnn_round_up(wgnn_ceil_div(s.k, wgnn_max(t.v.splits, 1)), t.v.k);
    t.v.splits = (int)wgnn_ceil_div(s.k, k_each);
    if (t.v.splits == 1) return launch_loop(plan, &p, &s, &t, k_each, err);

    p.out = (wgnn_sink){0};
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &WGNN_SHAPE(t.v.splits, s.batch * s.m, wgnn_round_up(s.n, 4)),
                                 WGNN_ROW_MAJOR, &p.out.view, err));
    WGNN_TRY(launch_loop(plan, &p, &s, &t, k_each, err));
    return launch_sum(plan, &p.out.view, &product->out, err);
}

static void describe(const void *op, wgnn_key *key) {
    const wgnn_product *p = op;
    wgnn_key_add(key, p->window.axis, (size_t)p->window.rank * sizeof *p->window.axis);
}

static size_t list(const wgnn_caps *caps, const void *op, wgnn_choice *choices) {
    const wgnn_product_size s = size_of(op);
    wgnn_variant ranked[WGNN_MOST_CHOICES];
    const size_t count = wgnn_variants_rank(caps, &s, ranked, WGNN_MOST_CHOICES);
    for (size_t i = 0; i < count; i++) choices[i] = wgnn_variant_name(&ranked[i]);
    return count;
}

static wgnn_status plan_choice(wgnn_plan *plan, const void *op, const char *choice, wgnn_error *err) {
    wgnn_variant variant;
    if (!wgnn_variant_parse(choice, &variant)) return wgnn_fail(err, WGNN_INVALID, "there is no variant '%s'", choice);
    return plan_variant(plan, op, &variant, err);
}

wgnn_status wgnn_plan_product(wgnn_plan *plan, const wgnn_product *product, wgnn_error *err) {
    static const wgnn_tunable kind = {sizeof(wgnn_product), {offsetof(wgnn_product, a), offsetof(wgnn_product, b)},
                                      offsetof(wgnn_product, out), describe, list, plan_choice};
    for (const wgnn_view *v = &product->a; v; v = v == &product->a ? &product->b : NULL)
        if (v->type != WGNN_F32 && v->type != WGNN_F16)
            return wgnn_fail(err, WGNN_UNSUPPORTED, "products of %s are not supported", wgnn_dtype_name(v->type));
    if (size_of(product).k > WGNN_MAX_ELEMENTS / 2)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "a sum of %" PRId64 " products is too long", size_of(product).k);
    return product->variant ? plan_choice(plan, product, product->variant, err) : wgnn_plan_fastest(plan, &kind, product, err);
}
