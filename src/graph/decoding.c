#include "graph/decoding.h"
#include "graph/fuse.h"
#include "graph/patterns.h"
#include "kernels/elementwise/elementwise.h"
#include <inttypes.h>

static wgnn_status emit_rotate(wgnn_emission *e) {
    wgnn_append_op op = {
        .x = e->in[0], .rotation = *(const wgnn_rotation *)e->self->params, .cosine = e->in[1], .sine = e->in[2]};
    WGNN_TRY(wgnn_emission_result(e, 0, e->out.view.type, &e->self->shape));
    // Heads that were split from a projection are joined again without a copy.
    op.out = wgnn_view_in_order_of(&op.x, &op.x.shape);
    op.out.buffer = e->results[0].buffer;
    op.out.type = e->results[0].type;
    e->results[0] = op.out;
    return wgnn_plan_append(e->plan, &op, e->err);
}

const wgnn_kernel wgnn_kernel_rotate = {.layout = WGNN_LAYOUT_OWN, .emit = emit_rotate};

wgnn_lazy *wgnn_lazy_rotate(wgnn_lazy *x, wgnn_lazy *cosine, wgnn_lazy *sine, const wgnn_rotation *rotation) {
    wgnn_trace *t = x->trace;
    if (!wgnn_lazy_need_float(x) || !wgnn_lazy_need_float(cosine) || !wgnn_lazy_need_float(sine)) return &t->failed;
    const int64_t turned = rotation->features,
                  width = cosine->shape.rank ? cosine->shape.dim[cosine->shape.rank - 1] : 0;
    if (turned < 0 || turned > x->shape.dim[3] || turned % 2)
        return wgnn_trace_fail(t, WGNN_INVALID, "it cannot rotate %" PRId64 " of %" PRId64 " features", turned,
                               x->shape.dim[3]);
    if (!turned) return x;
    wgnn_shape wanted = x->shape, both;
    wanted.dim[3] = width == turned ? turned : turned / 2;
    const bool fit = width == wanted.dim[3] && wgnn_shape_equal(&cosine->shape, &sine->shape) &&
                     wgnn_shape_broadcast(&cosine->shape, &wanted, &both) && wgnn_shape_equal(&both, &wanted);
    if (!fit)
        return wgnn_trace_fail(t, WGNN_INVALID, "cosines of shape %s and sines of shape %s do not fit %s",
                               wgnn_shape_text(&cosine->shape).text, wgnn_shape_text(&sine->shape).text,
                               wgnn_shape_text(&wanted).text);
    return wgnn_lazy_kernel(&wgnn_kernel_rotate, x->type, &x->shape, (wgnn_lazy *[]){x, cosine, sine}, 3, rotation,
                            sizeof *rotation);
}

wgnn_status wgnn_emit_checked_positions(wgnn_emission *e) {
    WGNN_TRY(wgnn_emission_result(e, 0, WGNN_I32, &e->self->shape));
    const wgnn_indices positions = {e->in[0], e->fault, e->fault_code};
    return wgnn_plan_check_positions(e->plan, &positions, *(const int64_t *)e->self->params, &e->results[0], e->err);
}

// A model's layers share the check. If each append made its own, all would write the word that reports a fault, and
// those of a layer could not run side by side.
static wgnn_lazy *checked(wgnn_lazy *position, int64_t last) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN,
                                       .emit = wgnn_emit_checked_positions,
                                       .checks_indices = true,
                                       .fault = "the cache is full, or the position in it is negative"};
    wgnn_lazy **known = wgnn_trace_memo(position->trace, (wgnn_memo_key){&kernel, position, NULL, last});
    wgnn_lazy *list = *known ? NULL : wgnn_lazy_flat(position);
    if (list) *known = wgnn_lazy_kernel(&kernel, WGNN_I32, &list->shape, &list, 1, &last, sizeof last);
    return *known;
}

// As the kernel sees it: [batch, the axes between, the axis, the axes after it].
static wgnn_shape around(const wgnn_shape *shape, int axis) {
    return WGNN_SHAPE(axis ? shape->dim[0] : 1, wgnn_shape_product(shape, 1, axis), shape->dim[axis],
                      wgnn_shape_product(shape, axis + 1, shape->rank));
}

typedef struct append_params {
    int axis;
    wgnn_rotation rotation;
} append_params;

static wgnn_status emit_append(wgnn_emission *e) {
    const append_params *p = e->self->params;
    const wgnn_lazy *cache = e->self->arg[0];
    if (cache->kind == WGNN_LAZY_DEVICE && cache->in_place && cache->lowering->uses == 1) {
        e->results[0] = e->in[0];
    } else {
        WGNN_TRY(wgnn_emission_result(e, 0, e->out.view.type, &cache->shape));
        const bool replaces_all = e->self->arg[1]->count == cache->count;
        if (!replaces_all) WGNN_TRY(wgnn_plan_copy(e->plan, &e->in[0], &e->results[0], e->err));
    }
    wgnn_append_op op = {
        .x = e->in[1], .position = e->in[2], .rotation = p->rotation, .cosine = e->in[3], .sine = e->in[4]};
    const wgnn_shape rows = around(&cache->shape, p->axis);
    wgnn_view_reshape(&e->results[0], &rows, &op.out);
    return wgnn_plan_append(e->plan, &op, e->err);
}

wgnn_lazy *wgnn_lazy_append(wgnn_lazy *cache, int axis, wgnn_lazy *update, wgnn_lazy *position) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_append};
    wgnn_trace *t = cache->trace;
    if (t->status) return &t->failed;
    wgnn_shape widened = update->shape;
    widened.dim[axis] = cache->shape.dim[axis];
    if (update->type != cache->type || !wgnn_shape_equal(&widened, &cache->shape))
        return wgnn_trace_fail(t, WGNN_INVALID, "a %s update of shape %s does not fit a %s cache of shape %s",
                               wgnn_dtype_name(update->type), wgnn_shape_text(&update->shape).text,
                               wgnn_dtype_name(cache->type), wgnn_shape_text(&cache->shape).text);
    const int64_t last = cache->shape.dim[axis] - update->shape.dim[axis];
    if (last < 0)
        return wgnn_trace_fail(t, WGNN_INVALID, "the cache is full: it has room for %" PRId64 ", not %" PRId64,
                               cache->shape.dim[axis], update->shape.dim[axis]);
    const wgnn_shape rows = around(&update->shape, axis);
    const bool integers = position->type == WGNN_I32 || position->type == WGNN_I64;
    if (!integers || (position->count != 1 && position->count != rows.dim[0]))
        return wgnn_trace_fail(t, WGNN_INVALID, "the positions are %s %s, not integers for a batch of %" PRId64,
                               wgnn_dtype_name(position->type), wgnn_shape_text(&position->shape).text, rows.dim[0]);
    if (!update->count) return cache;

    append_params p = {.axis = axis};
    wgnn_lazy *args[5] = {cache, wgnn_lazy_reshape(update, &rows), checked(position, last)};
    const wgnn_lazy *turned = args[1];
    if (t->rewrites && is_kernel(turned, &wgnn_kernel_rotate) && turned->keep_f32 == t->keep_f32) {
        p.rotation = *(const wgnn_rotation *)turned->params;
        args[1] = turned->arg[0];
        args[3] = turned->arg[1];
        args[4] = turned->arg[2];
    }
    return wgnn_lazy_kernel(&kernel, cache->type, &cache->shape, args, args[3] ? 5 : 3, &p, sizeof p);
}

wgnn_lazy *wgnn_lazy_append_in_place(wgnn_lazy *x) {
    const bool sliced = x->kind == WGNN_LAZY_SLICE && !x->start && x->step == 1;
    wgnn_lazy *append = sliced ? x->arg[0] : x;
    if (append->kind != WGNN_LAZY_KERNEL || append->kernel->emit != emit_append) return NULL;
    if (sliced && x->axis != ((const append_params *)append->params)->axis) return NULL;
    return append->arg[0]->kind == WGNN_LAZY_DEVICE && append->arg[0]->in_place ? append : NULL;
}

// Going back from the logits through the work that treats each position alone. What is older than the first tensor that
// does not, in practice the last layer's attention, has to be computed whole anyway.
typedef struct last_position {
    int from_end; // The axes after it, which holds across broadcasting.
    uint32_t whole_up_to;
    int budget; // Of tensors to make anew. It is below the number of memos.
} last_position;

static wgnn_lazy *last_of(wgnn_lazy *x, last_position *p);

static wgnn_lazy *last_of_call(const wgnn_lazy *x, last_position *p) {
    wgnn_lazy *args[3] = {NULL};
    for (size_t done = 0; done < x->arg_count;
         done++) { // The newest first, so that the residual comes after the branch.
        size_t next = x->arg_count;
        for (size_t i = 0; i < x->arg_count; i++)
            if (!args[i] && (next == x->arg_count || x->arg[i]->id > x->arg[next]->id)) next = i;
        args[next] = last_of(x->arg[next], p);
    }
    return wgnn_lazy_call(x->function, x->type, args[0], args[1], args[2]);
}

// NULL if the positions of x depend on one another.
static wgnn_lazy *last_alone(const wgnn_lazy *x, int axis, last_position *p) {
    if (x->kind == WGNN_LAZY_CALL) return last_of_call(x, p);
    if (is_kernel(x, &wgnn_kernel_matmul) && p->from_end == 1 && x->arg[1]->constant)
        return wgnn_lazy_matmul(last_of(x->arg[0], p), x->arg[1]);
    const wgnn_axes_params *norm = is_kernel(x, &wgnn_kernel_normalize) ? x->params : NULL;
    if (!norm || norm->axes >> axis & 1) return NULL;
    return wgnn_lazy_normalize(last_of(x->arg[0], p), norm->axes, norm->epsilon, norm->uncentred);
}

static wgnn_lazy *last_of(wgnn_lazy *x, last_position *p) {
    static const char purpose;
    const wgnn_memo_key key = {&purpose, x};
    const int axis = x->shape.rank - 1 - p->from_end;
    if (axis < 0 || x->shape.dim[axis] < 2) return x;
    wgnn_lazy *y = *wgnn_trace_memo(x->trace, key);
    if (y) return y;
    if (x->id > p->whole_up_to && p->budget-- > 0) y = last_alone(x, axis, p);
    if (y) {
        y->layer = x->layer;
        y->keep_f32 |= x->keep_f32;
        y->shared |= x->shared;
    } else {
        if (x->id > p->whole_up_to) p->whole_up_to = x->id;
        y = wgnn_lazy_slice(x, axis, x->shape.dim[axis] - 1, 1, 1);
    }
    return *wgnn_trace_memo(x->trace, key) = y;
}

wgnn_lazy *wgnn_lazy_last(wgnn_lazy *x, int axis) {
    return last_of(x, &(last_position){.from_end = x->shape.rank - 1 - axis, .budget = 24});
}

// The shape of a limit's condition.
static wgnn_shape along(int rank, int axis, int64_t size, int64_t rows) {
    wgnn_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) shape.dim[i] = 1;
    shape.dim[0] = rows;
    shape.dim[axis] = size;
    return shape;
}

wgnn_lazy *wgnn_lazy_limit(wgnn_lazy *x, int axis, wgnn_lazy *length, double fill) {
    static const char purpose;
    wgnn_trace *t = x->trace;
    if (t->status) return &t->failed;
    const int64_t size = x->shape.dim[axis];
    wgnn_lazy **valid = wgnn_trace_memo(t, (wgnn_memo_key){&purpose, length, NULL, size});
    if (!*valid)
        *valid = wgnn_lazy_compare("less", wgnn_lazy_iota(t, WGNN_I32, size, 1, 2),
                                   wgnn_lazy_reshape(length, &WGNN_SHAPE(length->count, 1)));
    const wgnn_shape shape = along(x->shape.rank, axis, size, length->count);
    return wgnn_lazy_where(wgnn_lazy_reshape(*valid, &shape), x, wgnn_lazy_like(x, fill));
}

static wgnn_lazy *unshaped(wgnn_lazy *x) { return x->kind == WGNN_LAZY_RESHAPE ? x->arg[0] : x; }

static bool is_iota(const wgnn_lazy *x) {
    if (x->kind != WGNN_LAZY_HOST || x->type != WGNN_I32 || !wgnn_trace_work(x->trace, x->count, WGNN_WORK_LIST))
        return false;
    for (int64_t i = 0; i < x->count; i++)
        if (wgnn_element_int(x->data, WGNN_I32, (size_t)i) != i) return false;
    return true;
}

wgnn_lazy *wgnn_lazy_unlimited(wgnn_lazy *x, int axis, double fill, wgnn_lazy **length) {
    double number = 0;
    if (!is_call(x, "where") || !wgnn_lazy_is_number(x->arg[1], &number) || number != fill) return x;
    const wgnn_lazy *valid = unshaped(x->arg[2]);
    if (!is_call(valid, "less")) return x;
    const int64_t size = x->shape.dim[axis], rows = valid->arg[1]->count;
    const wgnn_shape shape = along(x->shape.rank, axis, size, rows);
    const bool fits = wgnn_shape_equal(&x->arg[2]->shape, &shape) && wgnn_shape_equal(&x->arg[0]->shape, &x->shape) &&
                      wgnn_shape_equal(&valid->arg[0]->shape, &WGNN_SHAPE(1, size)) &&
                      wgnn_shape_equal(&valid->arg[1]->shape, &WGNN_SHAPE(rows, 1));
    if (!fits || !is_iota(valid->arg[0])) return x;
    *length = unshaped(valid->arg[1]);
    return x->arg[0];
}

static wgnn_status emit_sample(wgnn_emission *e) {
    const wgnn_sample_op op = {.logits = e->in[0],
                               .settings = e->in[1],
                               .tokens = e->out.view,
                               .fault = e->fault,
                               .fault_code = e->fault_code};
    return wgnn_plan_sample(e->plan, &op, e->err);
}

wgnn_lazy *wgnn_lazy_sample(wgnn_lazy *logits, wgnn_lazy *settings) {
    // Only floats take an epilogue, so its sink is a plain view.
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_ROW_MAJOR,
                                       .emit = emit_sample,
                                       .checks_indices = true,
                                       .fault = "a logit is NaN, or a setting for sampling is out of range"};
    wgnn_trace *t = logits->trace;
    if (!wgnn_lazy_need_float(logits)) return &t->failed;
    if (logits->shape.rank != 2 || !logits->shape.dim[1])
        return wgnn_trace_fail(t, WGNN_INVALID, "the logits have the shape %s, not [batch, vocabulary]",
                               wgnn_shape_text(&logits->shape).text);
    if (settings->type != WGNN_I32 || !wgnn_shape_equal(&settings->shape, &WGNN_SHAPE(WGNN_SAMPLE_SETTINGS)))
        return wgnn_trace_fail(t, WGNN_INVALID, "the settings are %s %s, not int32 [%d]",
                               wgnn_dtype_name(settings->type), wgnn_shape_text(&settings->shape).text,
                               WGNN_SAMPLE_SETTINGS);
    return wgnn_lazy_kernel(&kernel, WGNN_I64, &WGNN_SHAPE(logits->shape.dim[0], 1), (wgnn_lazy *[]){logits, settings},
                            2, NULL, 0);
}
