// Receptive field analysis, by abstract interpretation of the traced graph along one axis of the input.
//
// Each tensor gets a span: which of its axes the followed one has become, its stride in input pixels, and which of its
// positions are clean, that is, equal to those that the same pixels give inside a larger image. Padding spoils
// positions at the ends, and each later layer spreads that inwards. For 512 rows:
//
//     input                        size 512  stride 1  clean 0..512
//     3x3 convolution, padded      size 512  stride 1  clean 1..511
//     2x2 pooling                  size 256  stride 2  clean 1..255
//     nearest resize by 2          size 512  stride 1  clean 2..510
//
// So a window needs a halo of 2, and has to start at a multiple of 2, the least common multiple of all the strides.
// Whatever has no rule here is an obstacle: the receptive field is then taken to be the whole image.
#include "tiler/receptive_field.h"
#include "graph/indexing.h"
#include "tiler/period.h"
#include <assert.h>

enum { LARGEST_TERM = 1 << 24, NUMBERS_NOTED = 64 };

static const char *const POOLS = "pools over the whole image", *const MIXES = "mixes pixels that are far apart",
                         *const PLACES = "treats a pixel by its place in the image",
                         *const RESAMPLES = "resamples in a way that depends on the image's size";

typedef struct span {
    int axis;
    int64_t size; // 0: the tensor has no such axis. Else index % size along `axis` is the position.
    wgnn_ratio stride;
    int64_t first, end; // Of the clean positions. In a window that is too small they cross.
} span;

typedef struct propagation {
    wgnn_receptive_field *field;
    span *spans; // By id.
    const wgnn_lazy *at;
    int64_t input_size;
} propagation;

static span obstruct(propagation *f, const char *obstacle, span rest) {
    if (!f->field->obstacle) {
        f->field->obstacle = obstacle;
        f->field->layer = f->at->layer;
    }
    return rest;
}

static span lose(propagation *f, const char *obstacle) { return obstruct(f, obstacle, (span){0}); }

static span span_of(const propagation *f, size_t arg) { return f->spans[f->at->arg[arg]->id]; }

// The same positions after an operation that has `den` of its own for every `num` of them.
static span rescale(propagation *f, span s, int64_t num, int64_t den, int64_t size) {
    const wgnn_ratio by = wgnn_ratio_of(num, den);
    s.stride = wgnn_ratio_of(s.stride.num * by.num, s.stride.den * by.den);
    if (size < 2) return lose(f, POOLS);
    if (s.stride.num > LARGEST_TERM || s.stride.den > LARGEST_TERM) return lose(f, MIXES);
    s.size = size;
    s.first = wgnn_min(wgnn_max(s.first, 0), INT32_MAX);
    s.end = wgnn_max(wgnn_min(s.end, size), -INT32_MAX);
    f->field->alignment = wgnn_min(wgnn_lcm(f->field->alignment, s.stride.num), LARGEST_TERM);
    return s;
}

// An operation along an axis is understood only if the axis holds nothing else.
static bool fills_axis(const propagation *f, span s) { return s.size == f->at->arg[0]->shape.dim[s.axis]; }

static bool is_uniform(const wgnn_lazy *x, int axis, int rank) {
    if (x->kind == WGNN_LAZY_EXPAND) x = x->arg[0];
    axis -= rank - x->shape.rank;
    return axis < 0 || x->shape.dim[axis] == 1;
}

static bool has_simpler_stride(span a, span b) { return a.stride.num + a.stride.den < b.stride.num + b.stride.den; }

// Where two tensors are combined, a position is clean if it is in both.
static span meet(propagation *f, span a, span b) {
    if (!a.size || !b.size) return a.size ? a : b;
    if (a.axis != b.axis || a.size != b.size || !wgnn_ratio_equal(a.stride, b.stride))
        return obstruct(f, MIXES, has_simpler_stride(b, a) ? b : a);
    a.first = wgnn_max(a.first, b.first);
    a.end = wgnn_min(a.end, b.end);
    return a;
}

// For arguments that broadcast against each other, except on the axes whose bits are in `apart`.
static span broadcast(propagation *f, uint32_t apart) {
    const wgnn_lazy *y = f->at;
    span all = {0};
    for (size_t i = 0; i < y->arg_count; i++) {
        span s = span_of(f, i);
        s.axis += y->shape.rank - y->arg[i]->shape.rank;
        all = meet(f, all, s);
    }
    for (size_t i = 0; all.size && !(apart >> all.axis & 1) && i < y->arg_count; i++)
        if (!span_of(f, i).size && !is_uniform(y->arg[i], all.axis, y->shape.rank)) obstruct(f, PLACES, all);
    return all;
}

// The positions end up on the axis that ends where they do. They are split if it has more, and grouped if fewer.
static span reshape(propagation *f, span s) {
    const wgnn_shape *from = &f->at->arg[0]->shape, *to = &f->at->shape;
    const int64_t old_stride = wgnn_shape_product(from, s.axis + 1, from->rank), extent = old_stride * s.size;
    int64_t new_stride = 1;
    for (s.axis = to->rank - 1; new_stride * to->dim[s.axis] < extent; s.axis--) new_stride *= to->dim[s.axis];
    if (extent % new_stride || new_stride * to->dim[s.axis] % extent) return lose(f, MIXES);
    s.first = wgnn_div_up(s.first * old_stride, new_stride);
    s.end = wgnn_div_down(s.end * old_stride, new_stride);
    return rescale(f, s, new_stride, old_stride, extent / new_stride);
}

static span slide(propagation *f, span s, const wgnn_window_axis *a, bool transposed) {
    const int64_t extent = wgnn_window_span(a), size = f->at->shape.dim[s.axis];
    if (extent == 1 && a->stride == 1 && !a->pad_before && size == f->at->arg[0]->shape.dim[s.axis]) return s;
    if (!fills_axis(f, s) || extent > INT32_MAX) return lose(f, MIXES);
    wgnn_key_add_int(&f->field->geometry, a->pad_before);
    if (transposed) {
        s.first = (s.first - 1) * a->stride + extent - a->pad_before;
        s.end = s.end * a->stride - a->pad_before;
        return rescale(f, s, 1, a->stride, size);
    }
    s.first = wgnn_div_up(s.first + a->pad_before, a->stride);
    s.end = wgnn_div_down(s.end + a->pad_before - extent, a->stride) + 1;
    return rescale(f, s, a->stride, 1, size);
}

static span slice(propagation *f, span s) {
    const wgnn_lazy *y = f->at;
    if (y->axis != s.axis) return s;
    if (y->step < 0 || y->step > INT32_MAX) return lose(f, MIXES);
    return slide(f, s, &(wgnn_window_axis){.size = 1, .stride = y->step, .dilation = 1, .pad_before = -y->start},
                 false);
}

// Along the followed axis, only padding with a constant is understood.
static span concat(propagation *f) {
    const wgnn_lazy *y = f->at;
    span largest = {0};
    int64_t start = 0, offset = 0;
    size_t varied = 0;
    for (size_t i = 0; i < y->arg_count; i++) {
        const span s = span_of(f, i);
        varied += s.size || !is_uniform(y->arg[i], y->axis, y->shape.rank);
        if (s.size > largest.size && s.axis == y->axis) {
            if (s.size != y->arg[i]->shape.dim[y->axis]) return lose(f, MIXES);
            largest = s;
            offset = start;
        }
        start += y->arg[i]->shape.dim[y->axis];
    }
    if (!largest.size) return broadcast(f, 0);
    wgnn_key_add_int(&f->field->geometry, offset);
    largest.first += offset;
    largest.end += offset;
    largest.size = y->shape.dim[y->axis];
    return varied > 1 ? obstruct(f, MIXES, largest) : largest;
}

static span look_up(propagation *f, span s, wgnn_table table) {
    if (!fills_axis(f, s)) return lose(f, MIXES);
    table.from = s.size;
    table.to = f->at->shape.dim[s.axis];
    wgnn_period period;
    if (!wgnn_table_period(&table, &period)) {
        s.first = s.first * table.to / table.from;
        s.end = s.end * table.to / table.from;
        return rescale(f, obstruct(f, table.weighted ? RESAMPLES : MIXES, s), table.from, table.to, table.to);
    }
    // A pattern that repeats only after several positions needs the input moved by all of them.
    const int64_t turn = wgnn_ratio_of(s.stride.num * period.advance, s.stride.den).num;
    f->field->alignment = wgnn_min(wgnn_lcm(f->field->alignment, wgnn_min(turn, LARGEST_TERM)), LARGEST_TERM);
    wgnn_table_fingerprint(&table, &period, &f->field->geometry);
    const int64_t slack = wgnn_table_slack(&table, &period, s.first, s.end);
    if (slack < table.from)
        f->field->shortest =
            wgnn_max(f->field->shortest, f->input_size - wgnn_div_down(slack * s.stride.num, s.stride.den));
    wgnn_table_inside(&table, &period, &s.first, &s.end);
    return rescale(f, s, period.advance, period.length, table.to);
}

static span resample(propagation *f, span s) {
    const wgnn_resampling *how = f->at->params;
    wgnn_table table = {.host = f->at->arg[1], .weighted = true};
    for (int i = 0; i < 2; i++) {
        table.taps = how->taps[i];
        if (how->axis[i] == s.axis) {
            const bool untouched = table.taps == 1 && f->at->shape.dim[s.axis] == f->at->arg[0]->shape.dim[s.axis];
            return untouched && !fills_axis(f, s) ? s : look_up(f, s, table);
        }
        table.start += f->at->shape.dim[how->axis[i]] * table.taps;
    }
    return s;
}

static span take(propagation *f, span s) {
    const int axis = *(const int *)f->at->params;
    const wgnn_lazy *index = f->at->arg[1];
    if (!s.size || s.axis != axis) return broadcast(f, 1U << axis);
    if (index->kind != WGNN_LAZY_HOST || index->count != index->shape.dim[axis]) return lose(f, MIXES);
    return look_up(f, s, (wgnn_table){.host = index, .taps = 1});
}

static span matmul(propagation *f) {
    const wgnn_lazy *y = f->at;
    for (size_t i = 0; i < 2; i++) {
        const int summed_axis = y->arg[i]->shape.rank - (i == 0 ? 1 : 2);
        if (!span_of(f, i).size || span_of(f, i).axis != summed_axis) continue;
        obstruct(f, MIXES, (span){0});
        // The other operand may still carry the axis, as the queries do in attention.
        span other = span_of(f, 1 - i);
        other.axis += y->shape.rank - y->arg[1 - i]->shape.rank;
        const int others_summed_axis = y->shape.rank - (i == 0 ? 2 : 1);
        return other.axis == others_summed_axis ? (span){0} : other;
    }
    return broadcast(f, 3U << (y->shape.rank - 2));
}

static span kernel(propagation *f, span s) {
    const wgnn_lazy *y = f->at;
    const wgnn_kernel *k = y->kernel;
    if (k == &wgnn_kernel_matmul) return matmul(f);
    if (k == &wgnn_kernel_take || k == &wgnn_kernel_take_checked) return take(f, s);
    if (k == &wgnn_kernel_resample) return resample(f, s);
    if (k == &wgnn_kernel_pool)
        return s.axis < 2 ? s : slide(f, s, &((const wgnn_pool_params *)y->params)->window.axis[s.axis - 2], false);
    if (k == &wgnn_kernel_conv) {
        const wgnn_conv_params *p = y->params;
        if (span_of(f, 1).size) obstruct(f, MIXES, s);
        if (!s.size || s.axis == 1) return lose(f, MIXES);
        return s.axis == 0 ? s : slide(f, s, &p->window.axis[s.axis - 2], p->transposed);
    }
    if (k == &wgnn_kernel_reduce || k == &wgnn_kernel_softmax || k == &wgnn_kernel_normalize) {
        if (!(((const wgnn_axes_params *)y->params)->axes >> s.axis & 1)) return s;
        return obstruct(f, POOLS, k == &wgnn_kernel_reduce ? (span){0} : s);
    }
    const wgnn_shape *from = &y->arg[0]->shape;
    const bool keeps_axis = from->rank == y->shape.rank && from->dim[s.axis] == y->shape.dim[s.axis];
    return obstruct(f, MIXES, keeps_axis ? s : (span){0});
}

static span follow(propagation *f) {
    const wgnn_lazy *y = f->at;
    bool reached = false;
    for (size_t i = 0; i < y->arg_count; i++) reached |= span_of(f, i).size > 0;
    if (!reached) return (span){0};
    span s = span_of(f, 0);
    switch (y->kind) {
    case WGNN_LAZY_RESHAPE: return reshape(f, s);
    case WGNN_LAZY_PERMUTE:
        for (int i = 0; i < y->shape.rank; i++)
            if (y->axes[i] == span_of(f, 0).axis) s.axis = i;
        return s;
    case WGNN_LAZY_SLICE: return slice(f, s);
    case WGNN_LAZY_EXPAND:
    case WGNN_LAZY_CALL: return broadcast(f, 0);
    case WGNN_LAZY_CONCAT: return concat(f);
    case WGNN_LAZY_KERNEL: return kernel(f, s);
    default: return lose(f, MIXES);
    }
}

// A span's stride, and by how much it is longer than the input, stay the same when the input grows by the alignment.
static void note_geometry(propagation *f, span s) {
    if (!s.size || (s.size == span_of(f, 0).size && wgnn_ratio_equal(s.stride, span_of(f, 0).stride))) return;
    const int64_t numbers[] = {s.stride.num, s.stride.den, s.size * s.stride.num - f->input_size * s.stride.den};
    wgnn_key_add(&f->field->geometry, numbers, sizeof numbers);
}

// Views are left out, since they vanish where a size happens to be 1, and so are tables, which grow with the input.
static void note_arithmetic(wgnn_key *arithmetic, const wgnn_lazy *y) {
    const wgnn_kernel *k = y->kind == WGNN_LAZY_KERNEL ? y->kernel : NULL;
    if (y->constant || !(k || y->kind == WGNN_LAZY_CALL || y->kind == WGNN_LAZY_CONCAT)) return;
    wgnn_key_add_string(arithmetic, y->layer ? y->layer : "");
    if (y->kind == WGNN_LAZY_CALL) wgnn_key_add_string(arithmetic, y->function);
    const bool has_table = k == &wgnn_kernel_take || k == &wgnn_kernel_take_checked || k == &wgnn_kernel_resample;
    for (size_t i = 0; i < (has_table ? 1 : y->arg_count); i++) {
        const wgnn_lazy *x = y->arg[i]->kind == WGNN_LAZY_EXPAND ? y->arg[i]->arg[0] : y->arg[i];
        if (x->kind == WGNN_LAZY_HOST)
            wgnn_key_add(arithmetic, x->data, (size_t)wgnn_min(x->count, NUMBERS_NOTED) * wgnn_dtype_size(x->type));
    }
}

wgnn_status wgnn_receptive_field_find(wgnn_traced *traced, int axis, wgnn_receptive_field *out) {
    const wgnn_lazy *input = traced->input, *output = traced->output;
    const uint32_t count = traced->trace.count + 1;
    *out = (wgnn_receptive_field){.axis = -1, .stride = {1, 1}, .alignment = 1, .largest = input->count};
    propagation f = {.field = out, .spans = wgnn_trace_alloc(&traced->trace, count, sizeof *f.spans)};
    const wgnn_lazy **needed = wgnn_ancestors_of(output);
    if (!f.spans || !needed) return traced->trace.status;

    assert(axis >= 0 && axis < input->shape.rank);
    f.at = output;
    f.input_size = input->shape.dim[axis];
    if (f.input_size > 1)
        f.spans[input->id] = (span){.axis = axis, .size = f.input_size, .stride = {1, 1}, .end = f.input_size};
    for (uint32_t id = input->id + 1; id <= output->id; id++) {
        if (!needed[id]) continue;
        f.at = needed[id];
        f.spans[id] = follow(&f);
        assert(!f.spans[id].size || f.spans[id].axis < f.at->shape.rank);
        note_geometry(&f, f.spans[id]);
        note_arithmetic(&out->arithmetic, f.at);
        if (!f.at->constant) out->largest = wgnn_max(out->largest, f.at->count);
    }
    const span s = f.spans[output->id];
    if (!s.size || s.size != output->shape.dim[s.axis]) {
        lose(&f, PLACES);
        return WGNN_OK;
    }
    out->axis = s.axis;
    out->stride = s.stride;
    out->before = s.first;
    out->after = s.size - s.end;
    return WGNN_OK;
}
