// A tensor that fits but reads one that does not becomes a concatenation of pieces along one of its axes. Each piece is
// made from pieces of the arguments, and so on back to tensors that fit, which are simply sliced:
//     matmul(x, W)  becomes  concat(matmul(x, W[:, :n]), matmul(x, W[:, n:]))
// Nothing reads the oversized tensors after that. A lookup in an oversized table chooses among lookups in its pieces.
#include "graph/split.h"
#include "graph/fuse.h"
#include "graph/indexing.h"
#include "graph/patterns.h"
#include "graph/quantized.h"

enum { MOST_PIECES = 64, MOST_DEPTH = 48 };

typedef struct wgnn_piece {
    int axis;
    int64_t start, count;
    wgnn_lazy *tensor; // NULL if it cannot be made.
} wgnn_piece;

// Weights that would be oversized as floats are counted as packed, if they can be.
static double stored_bytes(wgnn_lazy *x, bool *packs) {
    const wgnn_trace *t = x->trace;
    const wgnn_dtype storage = wgnn_dtype_storage(t->caps, x->type);
    const double bytes = (double)x->count * (double)(wgnn_lowering_is_half(x) ? 2 : wgnn_dtype_size(storage));
    wgnn_packing packing;
    *packs = bytes > (double)t->caps->adapter.max_tensor_bytes &&
             (wgnn_lazy_find_packing(x, 0, &packing) || wgnn_lazy_find_packing(x, 1, &packing));
    if (!*packs) return bytes;
    const wgnn_shape words = wgnn_packed_shape(&packing);
    return (double)wgnn_shape_count(&words) * sizeof(int32_t);
}

static bool is_oversized(const wgnn_lazy *x) { return x->lowering && x->lowering->oversize > 0; }

// The length of the pieces of an axis, for tensors of up to `oversize` times the limit; 0 if they would be too many.
static int64_t piece_length(int64_t size, double oversize) {
    enum { ALIGNMENT = 64 }; // It keeps vectors, and the panels of packed weights, whole.
    const int64_t most = (int64_t)((double)size / oversize), length = most < ALIGNMENT ? most : most - most % ALIGNMENT;
    return length && wgnn_ceil_div(size, length) <= MOST_PIECES ? length : 0;
}

static wgnn_lazy *piece_of(wgnn_lazy *x, wgnn_piece p, int depth);

static wgnn_lazy *sliced(wgnn_lazy *x, wgnn_piece p) {
    return x ? wgnn_lazy_slice(x, p.axis, p.start, p.count, 1) : NULL;
}

// A piece of an argument that broadcasts to `rank` axes.
static wgnn_lazy *piece_of_argument(wgnn_lazy *arg, int rank, wgnn_piece p, int depth) {
    p.axis -= rank - arg->shape.rank;
    if (p.axis >= 0 && arg->shape.dim[p.axis] > 1) return piece_of(arg, p, depth);
    return is_oversized(arg) ? NULL : arg;
}

// The same operation on other arguments, whose result is the piece.
static wgnn_lazy *remade(const wgnn_lazy *x, wgnn_lazy *const *args, wgnn_piece p) {
    for (size_t i = 0; i < x->arg_count; i++)
        if (!args[i]) return NULL;
    wgnn_shape shape = x->shape;
    shape.dim[p.axis] = p.count;
    wgnn_lazy *y = wgnn_lazy_new(x->trace, x->kind, x->type, &shape, args, x->arg_count);
    if (!y) return NULL;
    const wgnn_lazy fresh = *y;
    *y = *x;
    y->shape = shape;
    y->count = fresh.count;
    y->id = fresh.id;
    y->height = fresh.height;
    y->arg = fresh.arg;
    y->lowering = NULL;
    y->quantized = NULL;
    return y;
}

// The piece p of a view, from the piece of its argument that lies `there`.
static wgnn_lazy *view_of_piece(const wgnn_lazy *x, wgnn_piece p, wgnn_piece there, int depth) {
    wgnn_lazy *args[WGNN_KERNEL_ARGS] = {piece_of(x->arg[0], there, depth)};
    return remade(x, args, p);
}

// Whether the positions on that axis of x are computed apart, from the same positions of that argument. Otherwise each
// needs all of it.
static bool runs_along(const wgnn_lazy *x, size_t argument, int axis) {
    const int rank = x->shape.rank;
    if (is_kernel(x, &wgnn_kernel_matmul)) return axis != (argument ? rank - 2 : rank - 1);
    if (is_kernel(x, &wgnn_kernel_conv)) return argument == 0;
    return true;
}

static bool can_be_cut(const wgnn_lazy *x, int axis) {
    if (x->kind == WGNN_LAZY_CALL || is_kernel(x, &wgnn_kernel_matmul)) return true;
    if (x->kind == WGNN_LAZY_CONCAT) return axis != x->axis && x->arg_count <= WGNN_KERNEL_ARGS;
    if (is_kernel(x, &wgnn_kernel_conv) || is_kernel(x, &wgnn_kernel_pool)) return axis == 0;
    const bool along_axes =
        is_kernel(x, &wgnn_kernel_reduce) || is_kernel(x, &wgnn_kernel_softmax) || is_kernel(x, &wgnn_kernel_normalize);
    return along_axes && !(((const wgnn_axes_params *)x->params)->axes >> axis & 1);
}

static wgnn_lazy *piece_of_computed(wgnn_lazy *x, wgnn_piece p, int depth) {
    if (!can_be_cut(x, p.axis)) return NULL;
    wgnn_lazy *args[WGNN_KERNEL_ARGS] = {0};
    for (size_t i = 0; i < x->arg_count; i++) {
        if (runs_along(x, i, p.axis)) args[i] = piece_of_argument(x->arg[i], x->shape.rank, p, depth);
        if (!runs_along(x, i, p.axis) && !is_oversized(x->arg[i])) args[i] = x->arg[i];
    }
    return remade(x, args, p);
}

static wgnn_lazy *rows_of_host(const wgnn_lazy *x, wgnn_piece p) {
    wgnn_shape shape = x->shape;
    shape.dim[p.axis] = p.count;
    const size_t row_bytes = (size_t)(x->count / x->shape.dim[p.axis]) * wgnn_dtype_size(x->type);
    wgnn_lazy *y = wgnn_lazy_host(x->trace, x->type, &shape, (const char *)x->data + (size_t)p.start * row_bytes);
    wgnn_key *key = x->key ? wgnn_trace_alloc(x->trace, 1, sizeof *key) : NULL;
    if (!key) return y;
    *key = *x->key;
    wgnn_key_add_int(key, p.start * (int64_t)row_bytes);
    y->key = key;
    return y;
}

// A reshape passes a piece on if that is whole positions of some axis of its argument.
static wgnn_lazy *piece_of_reshape(wgnn_lazy *x, wgnn_piece p, int depth) {
    const wgnn_shape *from = &x->arg[0]->shape;
    const int64_t outer = wgnn_shape_product(&x->shape, 0, p.axis);
    const int64_t inner = wgnn_shape_product(&x->shape, p.axis + 1, x->shape.rank);
    for (int axis = 0; axis < from->rank; axis++) {
        const int64_t step = wgnn_shape_product(from, axis + 1, from->rank);
        if (wgnn_shape_product(from, 0, axis) != outer || from->dim[axis] == 1) continue;
        if (p.start * inner % step || p.count * inner % step) return NULL;
        const wgnn_piece there = {.axis = axis, .start = p.start * inner / step, .count = p.count * inner / step};
        return view_of_piece(x, p, there, depth);
    }
    return NULL;
}

// Weights lie row by row, so a piece along another axis is put together, once, from runs of rows that fit.
static wgnn_lazy *piece_across_rows(wgnn_lazy *x, wgnn_piece p, int depth) {
    const int64_t rows = x->shape.dim[0], length = piece_length(rows, x->lowering->oversize);
    wgnn_lazy *parts[MOST_PIECES];
    size_t count = 0;
    for (int64_t row = 0; length && row < rows; row += length) {
        const wgnn_piece run = {.start = row, .count = wgnn_min(length, rows - row)};
        parts[count] = sliced(piece_of(x, run, depth), p);
        if (!parts[count++]) return NULL;
    }
    return count ? wgnn_lazy_concat(parts, count, 0) : NULL;
}

// Slices of the parts can be packed as the whole would have been.
static wgnn_lazy *piece_of_quantized(const wgnn_lazy *x, wgnn_piece p) {
    wgnn_quantized q = *x->quantized;
    if (q.block && q.axis == p.axis) return NULL;
    q.codes = sliced(q.codes, p);
    if (q.scale->shape.dim[p.axis] > 1) q.scale = sliced(q.scale, p);
    if (q.zero && q.zero->shape.dim[p.axis] > 1) q.zero = sliced(q.zero, p);
    return wgnn_lazy_dequantize(&q);
}

static wgnn_lazy *make_piece(wgnn_lazy *x, wgnn_piece p, int depth) {
    wgnn_piece there = p;
    wgnn_quantized parts;
    bool transposed = false;
    if (x->quantized) return piece_of_quantized(x, p);
    if (wgnn_lazy_find_quantized(x, &parts, &transposed) && parts.codes == x) return sliced(x, p);
    wgnn_lazy *y = NULL;
    switch (x->kind) {
    case WGNN_LAZY_HOST: y = wgnn_shape_product(&x->shape, 0, p.axis) == 1 ? rows_of_host(x, p) : NULL; break;
    case WGNN_LAZY_RESHAPE: y = piece_of_reshape(x, p, depth); break;
    case WGNN_LAZY_PERMUTE: there.axis = x->axes[p.axis]; return view_of_piece(x, p, there, depth);
    case WGNN_LAZY_SLICE:
        if (x->axis != p.axis) return view_of_piece(x, p, p, depth);
        there.start += x->start;
        return x->step == 1 || p.start + p.count == 1 ? piece_of(x->arg[0], there, depth) : NULL;
    default: return piece_of_computed(x, p, depth);
    }
    return !y && x->constant && p.axis > 0 ? piece_across_rows(x, p, depth) : y;
}

static wgnn_lazy *piece_of(wgnn_lazy *x, wgnn_piece p, int depth) {
    if (!is_oversized(x)) return sliced(x, p);
    if (depth == MOST_DEPTH || !wgnn_trace_work(x->trace, 64, WGNN_WORK_LIST)) return NULL;
    // Several readers on the way to one piece want the same one.
    wgnn_piece *last = x->lowering->piece;
    if (last && last->axis == p.axis && last->start == p.start && last->count == p.count) return last->tensor;
    p.tensor = make_piece(x, p, depth + 1);
    x->lowering->piece = last = wgnn_trace_alloc(x->trace, 1, sizeof p);
    if (last) *last = p;
    return x->trace->status ? NULL : p.tensor;
}

static wgnn_lazy *in_pieces(wgnn_lazy *x, int axis, double oversize) {
    const int64_t size = x->shape.dim[axis], length = piece_length(size, oversize);
    wgnn_lazy *parts[MOST_PIECES];
    size_t count = 0;
    for (int64_t start = 0; length && start < size; start += length) {
        parts[count] = make_piece(x, (wgnn_piece){axis, start, wgnn_min(length, size - start), NULL}, 0);
        if (!parts[count++]) return NULL;
    }
    return count ? wgnn_lazy_concat(parts, count, axis) : NULL;
}

static wgnn_lazy *take_from_pieces(const wgnn_lazy *x) {
    wgnn_lazy *table = x->arg[0], *y = NULL;
    const int axis = *(const int *)x->params;
    const int64_t size = table->shape.dim[axis], length = piece_length(size, table->lowering->oversize);
    if (!length || is_oversized(x->arg[1])) return NULL;
    // Looking the indices up among themselves checks them, and counts negative ones from the end.
    wgnn_lazy *index = wgnn_lazy_take(wgnn_lazy_iota(x->trace, WGNN_I32, size, axis, x->shape.rank), axis, x->arg[1]);
    index->layer = x->layer;
    for (int64_t start = 0; start < size; start += length) {
        const wgnn_piece p = {.axis = axis, .start = start, .count = wgnn_min(length, size - start)};
        wgnn_lazy *rows = piece_of(table, p, 0);
        if (!rows) return NULL;
        wgnn_lazy *local = wgnn_lazy_clip(wgnn_lazy_binary_scalar("sub", index, (double)start), 0, (double)p.count - 1);
        wgnn_lazy *found = wgnn_lazy_pick(rows, axis, local);
        y = y ? wgnn_lazy_where(wgnn_lazy_compare_scalar("less", index, (double)start), y, found) : found;
    }
    return y;
}

// What was made for x takes its place in the order, where a tie goes to the lesser height.
static void take_place_of(const wgnn_lazy *x, wgnn_lazy *made, uint32_t last_old_id) {
    if (made->id <= last_old_id) return;
    if (!*made->layer) made->layer = x->layer;
    if (made->constant && !x->constant) return;
    made->id = x->id;
    for (size_t i = 0; i < made->arg_count; i++) take_place_of(x, made->arg[i], last_old_id);
}

static bool split(wgnn_lazy *x, double oversize) {
    wgnn_trace *t = x->trace;
    const uint32_t last_old_id = t->count;
    wgnn_lazy *y = NULL;
    if (x->kind == WGNN_LAZY_SLICE) y = make_piece(x, (wgnn_piece){x->axis, 0, x->shape.dim[x->axis], NULL}, 0);
    const bool takes = is_kernel(x, &wgnn_kernel_take) || is_kernel(x, &wgnn_kernel_take_checked);
    if (takes && is_oversized(x->arg[0])) y = take_from_pieces(x);
    for (int axis = 0; !y && axis < x->shape.rank; axis++) y = in_pieces(x, axis, oversize);
    wgnn_lazy **args = y ? wgnn_trace_list(t, 1) : NULL;
    if (!args) return false;
    take_place_of(x, y, last_old_id);
    args[0] = y;
    x->kind = WGNN_LAZY_CONCAT; // Of one part, which is computed in its place.
    x->axis = 0;
    x->arg = args;
    x->arg_count = 1;
    x->height = y->height + 1;
    return true;
}

bool wgnn_split_oversized(wgnn_lazy *const *order, size_t count) {
    bool changed = false;
    for (size_t i = 0; i < count && !order[i]->trace->status; i++) {
        wgnn_lazy *x = order[i];
        const double limit = (double)x->trace->caps->adapter.max_tensor_bytes;
        double read = 0;
        for (size_t a = 0; a < x->arg_count; a++) read = fmax(read, x->arg[a]->lowering->oversize);
        bool packs = false;
        const double own = stored_bytes(x, &packs) / limit;
        const bool needs_no_room = wgnn_lazy_is_view(x) && !packs; // Its argument has the room.
        if (packs) read = 0;                                       // Its arguments will not be computed.
        if (own > 1) {
            x->lowering->oversize = needs_no_room ? read : fmax(own, read);
        } else if (read > 0 && split(x, read)) {
            changed = true;
        } else {
            x->lowering->oversize = read; // A later reader may have an axis to cut along.
        }
    }
    return changed;
}
