// Gathering, scattering, scans and sorts, and what is built from them.
#include "graph/indexing.h"
#include "graph/fold.h"
#include "kernels/elementwise/elementwise.h"
#include <inttypes.h>
#include <string.h>

wgnn_lazy *wgnn_lazy_from_end(wgnn_lazy *index, int64_t size) {
    return wgnn_lazy_where(wgnn_lazy_compare_scalar("less", index, 0),
                           wgnn_lazy_binary_scalar("add", index, (double)size), index);
}

// Checks the indices that the host knows. True if that leaves some for the GPU to check.
static bool check_indices(const wgnn_lazy *index, int64_t size) {
    if (index->type != WGNN_I32 && index->type != WGNN_I64)
        wgnn_trace_fail(index->trace, WGNN_INVALID, "indices are %s, not int32 or int64", wgnn_dtype_name(index->type));
    if (!size && index->count) wgnn_trace_fail(index->trace, WGNN_INVALID, "an empty axis cannot be indexed");
    if (index->kind != WGNN_LAZY_HOST) return true;
    wgnn_trace_work(index->trace, index->count, WGNN_WORK_LIST);
    for (size_t i = 0; i < (size_t)index->count && !index->trace->status; i++) {
        const int64_t at = wgnn_element_int(index->data, index->type, i);
        if (at < -size || at >= size)
            wgnn_trace_fail(index->trace, WGNN_INVALID, "the index %" PRId64 " is out of range for a size of %" PRId64,
                            at, size);
    }
    return false;
}

static wgnn_status emit_take(wgnn_emission *e) {
    const wgnn_indices index = {e->in[1], e->fault, e->fault_code};
    return wgnn_plan_take(e->plan, &e->in[0], *(const int *)e->self->params, &index, &e->out, e->err);
}

static void fold_take(const wgnn_lazy *y, void *out) {
    const int axis = *(const int *)y->params;
    const wgnn_lazy *x = y->arg[0], *index = y->arg[1];
    if (check_indices(index, x->shape.dim[axis]) || y->trace->status) return;
    const wgnn_view whole = wgnn_fold_view(x, &x->shape), positions = wgnn_fold_view(index, &y->shape);
    wgnn_view first = wgnn_view_slice(&whole, axis, 0, 1, 1);
    wgnn_view_broadcast(&first, &y->shape, &first);
    const size_t size = wgnn_dtype_size(y->type);
    for (int64_t i = 0; i < y->count; i++) {
        const int64_t at = wgnn_element_int(index->data, index->type, wgnn_fold_place(&positions, i));
        const size_t place =
            wgnn_fold_place(&first, i) + (size_t)((at < 0 ? at + x->shape.dim[axis] : at) * whole.stride[axis]);
        memcpy((char *)out + (size_t)i * size, (const char *)x->data + place * size, size);
    }
}

const wgnn_kernel wgnn_kernel_take = {.layout = WGNN_LAYOUT_OF_INPUT, .emit = emit_take, .fold = fold_take};
const wgnn_kernel wgnn_kernel_take_checked = {
    .layout = WGNN_LAYOUT_OF_INPUT, .emit = emit_take, .fold = fold_take, .checks_indices = true};

static wgnn_lazy *take(wgnn_lazy *x, int axis, wgnn_lazy *index, bool checked) {
    const wgnn_kernel *kernel = checked ? &wgnn_kernel_take_checked : &wgnn_kernel_take;
    wgnn_shape shape = x->shape;
    shape.dim[axis] = 1;
    if (x->shape.rank != index->shape.rank || !wgnn_shape_broadcast(&shape, &index->shape, &shape))
        return wgnn_trace_fail(x->trace, WGNN_INVALID, "indices of shape %s do not fit a tensor of shape %s",
                               wgnn_shape_text(&index->shape).text, wgnn_shape_text(&x->shape).text);
    return wgnn_lazy_kernel(kernel, x->type, &shape, (wgnn_lazy *[]){x, index}, 2, &axis, sizeof axis);
}

wgnn_lazy *wgnn_lazy_take(wgnn_lazy *x, int axis, wgnn_lazy *index) {
    return take(x, axis, index, check_indices(index, x->shape.dim[axis]));
}

wgnn_lazy *wgnn_lazy_pick(wgnn_lazy *x, int axis, wgnn_lazy *index) { return take(x, axis, index, false); }

static const char divided_by_zero[] = "an integer is divided by zero";

static void refuse_zeros(const wgnn_lazy *x) {
    wgnn_trace_work(x->trace, x->count, WGNN_WORK_LIST);
    for (size_t i = 0; i < (size_t)x->count && !x->trace->status; i++)
        if (!wgnn_element_int(x->data, x->type, i)) wgnn_trace_fail(x->trace, WGNN_INVALID, "%s", divided_by_zero);
}

static void fold_divisor(const wgnn_lazy *y, void *out) {
    refuse_zeros(y->arg[0]);
    memcpy(out, y->arg[0]->data, (size_t)y->count * wgnn_dtype_size(y->type));
}

// On the GPU each element is taken from a list that holds it alone, by an index that is 1 if it is zero.
wgnn_lazy *wgnn_lazy_divisor(wgnn_lazy *x) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OF_INPUT,
                                       .checks_indices = true,
                                       .fault = divided_by_zero,
                                       .emit = emit_take,
                                       .fold = fold_divisor};
    if (x->kind == WGNN_LAZY_EXPAND) return wgnn_lazy_expand(wgnn_lazy_divisor(x->arg[0]), &x->shape);
    if (x->kind == WGNN_LAZY_HOST) {
        refuse_zeros(x);
        return x;
    }
    const int axis = 0;
    wgnn_lazy *lists = wgnn_lazy_reshape(x, &WGNN_SHAPE(1, x->count));
    wgnn_lazy *args[] = {lists, wgnn_lazy_compare_scalar("equal", lists, 0)};
    return wgnn_lazy_reshape(wgnn_lazy_kernel(&kernel, x->type, &lists->shape, args, 2, &axis, sizeof axis), &x->shape);
}

// Whether the host knows the indices to be evenly spaced, which makes gathering them a slice.
static bool is_progression(const wgnn_lazy *index, int64_t size, int64_t *start, int64_t *step) {
    if (index->kind != WGNN_LAZY_HOST || !index->count || index->trace->status) return false;
    for (int64_t i = 0; i < index->count; i++) {
        const int64_t given = wgnn_element_int(index->data, index->type, (size_t)i),
                      at = given < 0 ? given + size : given;
        if (i == 0) *start = at;
        if (i == 1) *step = at - *start;
        if (at != *start + i * *step) return false;
    }
    return wgnn_trace_work(index->trace, index->count, WGNN_WORK_LIST) && *step != 0;
}

wgnn_lazy *wgnn_lazy_gather(wgnn_lazy *x, int axis, wgnn_lazy *index) {
    const bool unknown = check_indices(index, x->shape.dim[axis]);
    int64_t start = 0, step = 1;
    wgnn_lazy *y = is_progression(index, x->shape.dim[axis], &start, &step)
                       ? wgnn_lazy_slice(x, axis, start, index->count, step)
                       : take(x, axis, wgnn_lazy_align(wgnn_lazy_flat(index), axis, x->shape.rank), unknown);
    return wgnn_lazy_regroup(y, axis, 1, &index->shape);
}

static wgnn_status emit_resample(wgnn_emission *e) {
    return wgnn_plan_resample(e->plan, &e->in[0], e->self->params, &e->in[1], &e->out, e->err);
}

const wgnn_kernel wgnn_kernel_resample = {.layout = WGNN_LAYOUT_OF_INPUT, .emit = emit_resample};

wgnn_lazy *wgnn_lazy_resample(wgnn_lazy *x, const wgnn_resampling *how, wgnn_lazy *table, const wgnn_shape *shape) {
    if (!wgnn_lazy_need_float(x)) return &x->trace->failed;
    return wgnn_lazy_kernel(&wgnn_kernel_resample, x->type, shape, (wgnn_lazy *[]){x, table}, 2, how, sizeof *how);
}

static wgnn_lazy *as_lines(wgnn_lazy *x, int axis) {
    return wgnn_lazy_reshape(x, &WGNN_SHAPE(wgnn_shape_product(&x->shape, 0, axis), x->shape.dim[axis],
                                            wgnn_shape_product(&x->shape, axis + 1, x->shape.rank)));
}

// Arithmetic on narrow integers is done in the type that holds them, and wraps afterwards.
static wgnn_lazy *widened(wgnn_lazy *x) {
    if (wgnn_dtype_is_float(x->type)) return x;
    return wgnn_lazy_cast(x, wgnn_dtype_storage(x->trace->caps, x->type));
}

static wgnn_status emit_put(wgnn_emission *e) {
    WGNN_TRY(wgnn_emission_result(e, 0, e->out.view.type, &e->self->shape));
    WGNN_TRY(wgnn_plan_copy(e->plan, &e->in[0], &e->results[0], e->err));
    const wgnn_indices index = {e->in[1], e->fault, e->fault_code};
    return wgnn_plan_put(e->plan, &e->in[2], &index, *(const char *const *)e->self->params, &e->results[0], e->err);
}

wgnn_lazy *wgnn_lazy_put(wgnn_lazy *x, int axis, wgnn_lazy *index, wgnn_lazy *updates, const char *combine) {
    static const wgnn_kernel kernels[] = {{.layout = WGNN_LAYOUT_OWN, .emit = emit_put},
                                          {.layout = WGNN_LAYOUT_OWN, .emit = emit_put, .checks_indices = true}};
    const bool unknown = check_indices(index, x->shape.dim[axis]);
    bool fits = x->type == updates->type && x->shape.rank == updates->shape.rank;
    for (int i = 0; i < x->shape.rank; i++) fits &= i == axis || updates->shape.dim[i] <= x->shape.dim[i];
    if (!fits)
        return wgnn_trace_fail(x->trace, WGNN_INVALID, "%s updates of shape %s do not fit a %s tensor of shape %s",
                               wgnn_dtype_name(updates->type), wgnn_shape_text(&updates->shape).text,
                               wgnn_dtype_name(x->type), wgnn_shape_text(&x->shape).text);
    if (!updates->count || x->trace->status) return x;
    for (int i = 0; i < x->shape.rank; i++) {
        const int64_t reached = updates->shape.dim[i], rest = x->shape.dim[i] - reached;
        if (i == axis || !rest) continue;
        wgnn_lazy *changed = wgnn_lazy_put(wgnn_lazy_slice(x, i, 0, reached, 1), axis, index, updates, combine);
        return wgnn_lazy_concat((wgnn_lazy *[]){changed, wgnn_lazy_slice(x, i, reached, rest, 1)}, 2, i);
    }
    wgnn_lazy *args[] = {as_lines(combine ? widened(x) : x, axis),
                         as_lines(wgnn_lazy_expand(index, &updates->shape), axis), as_lines(updates, axis)};
    wgnn_lazy *y = wgnn_lazy_kernel(&kernels[unknown], args[0]->type, &args[0]->shape, args, 3, (const void *)&combine,
                                    sizeof combine);
    return wgnn_lazy_cast(wgnn_lazy_reshape(y, &x->shape), x->type);
}

static wgnn_status emit_scan(wgnn_emission *e) {
    WGNN_TRY(wgnn_emission_result(e, 0, e->out.view.type, &e->self->shape));
    return wgnn_plan_scan(e->plan, &e->in[0], *(const char *const *)e->self->params, &e->results[0], e->err);
}

static void fold_scan(const wgnn_lazy *y, void *out) {
    const size_t inner = (size_t)y->shape.dim[2], line = (size_t)y->shape.dim[1] * inner;
    memcpy(out, y->arg[0]->data, (size_t)y->count * wgnn_dtype_size(y->type));
    for (size_t i = 0; i < (size_t)y->count; i++)
        if (i % line >= inner) wgnn_fold_combine(*(const char *const *)y->params, out, y->type, i, i - inner);
}

// A prefix scan. One thread runs along each line, so a long one is cut into blocks, each of which then gets the total
// before it.
static wgnn_lazy *scan_lines(wgnn_lazy *x, const char *combine) {
    enum { BLOCK = 128 };
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_scan, .fold = fold_scan};
    const int64_t *size = x->shape.dim, blocks = wgnn_ceil_div(size[1], BLOCK);
    if (blocks <= 4 || x->trace->status) {
        wgnn_lazy *y = wgnn_lazy_kernel(&kernel, x->type, &x->shape, &x, 1, (const void *)&combine, sizeof combine);
        y->activation = false; // Totals outgrow f16.
        return y;
    }
    wgnn_lazy *y = wgnn_lazy_pad(x, 1, 0, blocks * BLOCK - size[1], wgnn_lazy_like(x, 0));
    y = wgnn_lazy_scan(wgnn_lazy_regroup(y, 1, 1, &WGNN_SHAPE(blocks, BLOCK)), 2, combine);
    wgnn_lazy *before =
        wgnn_lazy_scan(wgnn_lazy_slice(wgnn_lazy_slice(y, 2, BLOCK - 1, 1, 1), 1, 0, blocks - 1, 1), 1, combine);
    wgnn_lazy *later = wgnn_lazy_binary(combine, before, wgnn_lazy_slice(y, 1, 1, blocks - 1, 1));
    y = wgnn_lazy_concat((wgnn_lazy *[]){wgnn_lazy_slice(y, 1, 0, 1, 1), later}, 2, 1);
    return wgnn_lazy_slice(wgnn_lazy_merge(y, 1, 2), 1, 0, size[1], 1);
}

wgnn_lazy *wgnn_lazy_scan(wgnn_lazy *x, int axis, const char *combine) {
    if (x->shape.dim[axis] < 2) return x;
    return wgnn_lazy_cast(wgnn_lazy_reshape(scan_lines(as_lines(widened(x), axis), combine), &x->shape), x->type);
}

static wgnn_status emit_total(wgnn_emission *e) {
    WGNN_TRY(wgnn_emission_result(e, 0, e->out.view.type, &e->self->shape));
    return wgnn_plan_total(e->plan, &e->in[0], *(const char *const *)e->self->params, &e->results[0], e->err);
}

// A few long lines, such as a decoder's attention mask, would leave a scan's threads waiting for memory step by step.
// Only the scan is folded on the host.
wgnn_lazy *wgnn_lazy_total(wgnn_lazy *x, int axis, const char *combine) {
    enum { SHORTEST = 16, LONGEST = 1 << 18, MOST_LINES = 1024 };
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_total};
    const int64_t length = x->shape.dim[axis];
    const bool few_and_long = length >= SHORTEST && length <= LONGEST && x->count / length <= MOST_LINES;
    if (!few_and_long || x->constant || wgnn_dtype_is_float(x->type))
        return wgnn_lazy_slice(wgnn_lazy_scan(x, axis, combine), axis, length - 1, 1, 1);
    wgnn_lazy *lines = as_lines(widened(x), axis);
    wgnn_shape shape = x->shape;
    shape.dim[axis] = 1;
    wgnn_lazy *y = wgnn_lazy_kernel(&kernel, lines->type, &shape, &lines, 1, (const void *)&combine, sizeof combine);
    return wgnn_lazy_cast(y, x->type);
}

static wgnn_status emit_sort(wgnn_emission *e) { return wgnn_plan_sort(e->plan, &e->in[0], &e->results[0], e->err); }

// Signed integers that are in the order of x.
static wgnn_lazy *sort_keys(wgnn_lazy *x) {
    if (x->type == WGNN_U64) return wgnn_lazy_binary_scalar("xor", wgnn_lazy_cast(x, WGNN_I64), -0x1p63);
    if (!wgnn_dtype_is_float(x->type)) return widened(x);
    return wgnn_lazy_call("sort_key", x->type == WGNN_F64 ? WGNN_I64 : WGNN_I32, x, NULL, NULL);
}

wgnn_lazy *wgnn_lazy_sort(wgnn_lazy *x, int axis, bool descending) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_sort};
    wgnn_lazy *keys = sort_keys(x);
    keys = as_lines(descending ? wgnn_lazy_unary("not", keys) : keys, axis);
    return wgnn_lazy_reshape(wgnn_lazy_kernel(&kernel, WGNN_I32, &keys->shape, &keys, 1, NULL, 0), &x->shape);
}

wgnn_lazy *wgnn_lazy_arg_extreme(wgnn_lazy *x, int axis, wgnn_reduction extreme, bool last) {
    enum { EXACT_IN_F32 = 1 << 24 };
    const int64_t size = x->shape.dim[axis];
    wgnn_lazy *best = wgnn_lazy_reduce(x, extreme, 1U << axis);
    best->activation = false; // Rounded, it might equal nothing.
    wgnn_lazy *hit = wgnn_lazy_compare("equal", x, best);
    if (wgnn_dtype_is_float(x->type)) hit = wgnn_lazy_binary("or", hit, wgnn_lazy_compare("not_equal", x, x));
    // Floats have the faster reduction.
    wgnn_lazy *place = wgnn_lazy_iota(x->trace, size <= EXACT_IN_F32 ? WGNN_F32 : WGNN_I32, size, axis, x->shape.rank);
    place = wgnn_lazy_where(hit, place, wgnn_lazy_like(place, last ? 0 : (double)size - 1));
    return wgnn_lazy_cast(wgnn_lazy_reduce(place, last ? WGNN_REDUCE_MAX : WGNN_REDUCE_MIN, 1U << axis), WGNN_I32);
}

wgnn_lazy *wgnn_lazy_positions(wgnn_lazy *mask) {
    wgnn_trace *t = mask->trace;
    if (!mask->count) return wgnn_lazy_full(t, WGNN_I32, &WGNN_SHAPE(0), 0);
    mask = wgnn_lazy_flat(mask);
    wgnn_lazy *seen = wgnn_lazy_scan(wgnn_lazy_cast(mask, WGNN_I32), 0, "add");
    // The positions that are false all go to a spare place at the end.
    t->held = wgnn_lazy_where(mask, wgnn_lazy_binary_scalar("sub", seen, 1), wgnn_lazy_like(seen, -1));
    const int64_t count = (int64_t)wgnn_lazy_number(wgnn_lazy_slice(seen, 0, mask->count - 1, 1, 1));
    wgnn_lazy *list = wgnn_lazy_put(wgnn_lazy_full(t, WGNN_I32, &WGNN_SHAPE(count + 1), 0), 0, t->held,
                                    wgnn_lazy_iota(t, WGNN_I32, mask->count, 0, 1), NULL);
    t->held = NULL;
    return wgnn_lazy_slice(list, 0, 0, count, 1);
}

wgnn_lazy *wgnn_lazy_coordinates(wgnn_lazy *positions, const wgnn_shape *shape) {
    int32_t *numbers = wgnn_trace_alloc(positions->trace, 2 * (int64_t)shape->rank, sizeof *numbers);
    if (!numbers) return &positions->trace->failed;
    for (int i = 0; i < shape->rank; i++) {
        numbers[i] = (int32_t)wgnn_shape_product(shape, i + 1, shape->rank);
        numbers[shape->rank + i] = (int32_t)shape->dim[i];
    }
    const wgnn_shape column = WGNN_SHAPE(shape->rank, 1);
    return wgnn_lazy_binary("fmod",
                            wgnn_lazy_div(positions, wgnn_lazy_host(positions->trace, WGNN_I32, &column, numbers)),
                            wgnn_lazy_host(positions->trace, WGNN_I32, &column, numbers + shape->rank));
}
