// Giving a 1x1 convolution the work before it that would otherwise take a dispatch, to be done as it loads its input:
//     conv1x1(relu(batch_norm(x)))       as in a DenseNet, where x is stored anyway and so has no epilogue to give it
//     to conv1x1(relu(depthwise(x)))        as in a MobileNet, if the layer is small
// To the kernel, the first is a depthwise convolution of one tap.
#include "graph/fuse.h"
#include "graph/patterns.h"
#include "graph/weights.h"
#include "kernels/conv/conv.h"
#include "kernels/elementwise/elementwise.h"

// The parts of a prologue. The bias may be NULL.
typedef struct match {
    wgnn_lazy *x, *weights, *bias;
    wgnn_prologue prologue;
} match;

static wgnn_status emit(wgnn_emission *e) {
    if (!e->half || e->out.view.type != WGNN_F16) WGNN_TRY(wgnn_emission_give_precision(e, WGNN_CHANNELS_LAST));
    wgnn_conv_op op = {.x = e->in[0],
                       .w = e->in[1],
                       .out = e->out,
                       .window = wgnn_window_widen(&(wgnn_window){0}, e->self->shape.rank - 2),
                       .groups = 1,
                       .algorithm = "implicit_gemm",
                       .prologue = *(const wgnn_prologue *)e->self->params};
    WGNN_TRY(wgnn_plan_dense(e->plan, &e->in[2], WGNN_F32, WGNN_ROW_MAJOR, &op.prologue.filters, e->err));
    return wgnn_plan_conv(e->plan, &op, e->err);
}

static bool is_pointwise(const wgnn_lazy *y) {
    const wgnn_conv_params *p = y->params;
    bool pointwise = !p->transposed && p->groups == 1;
    for (int i = 0; i < p->window.rank; i++) {
        const wgnn_window_axis *a = &p->window.axis[i];
        pointwise &=
            a->size == 1 && a->stride == 1 && y->shape.dim[2 + i] == y->arg[0]->shape.dim[2 + i] && !a->pad_before;
    }
    return pointwise;
}

static bool is_per_channel(const wgnn_lazy *values, const wgnn_lazy *x) {
    const int axis = 1 - (x->shape.rank - values->shape.rank);
    const int64_t channels = x->shape.dim[1];
    return values->constant && axis >= 0 && values->count == channels && values->shape.dim[axis] == channels;
}

static bool may_vanish(const wgnn_lazy *x) { return only_reader(x) && !x->keep_f32; }

// Gives what the activation is applied to, which is x itself if there is none.
static wgnn_lazy *match_activation(wgnn_lazy *x, wgnn_prologue *out) {
    double low = 0, high = 0;
    const bool clips = is_call(x, "clip") && wgnn_lazy_is_number(x->arg[1], &low) &&
                       wgnn_lazy_is_number(x->arg[2], &high) && fabs(low) < 65504 && high >= low;
    const bool found = (clips || is_call(x, "relu") || is_call(x, "hard_swish")) && may_vanish(x);
    *out = (wgnn_prologue){.activation = found ? x->function : "same", .low = (float)low, .high = (float)high};
    return found ? x->arg[0] : x;
}

static bool match_affine(const wgnn_lazy *y, match *m) {
    if (!is_call(y, "fma") || !may_vanish(y)) return false;
    *m = (match){y->arg[0], y->arg[1], y->arg[2], m->prologue};
    m->prologue.window = wgnn_window_widen(&(wgnn_window){0}, y->shape.rank - 2);
    const bool stored_anyway = m->x->kind == WGNN_LAZY_CONCAT || m->x->lowering->uses > 1;
    return stored_anyway && m->x->activation && wgnn_shape_equal(&m->x->shape, &y->shape) &&
           is_per_channel(m->weights, y) && is_per_channel(m->bias, y);
}

// The loader shares no pixel between windows, and each tile of outputs repeats its work. So it pays only where the
// saved dispatch is most of the time: on an H200, MobileNetV2 would be a third slower at batch 32.
static bool is_bound_by_latency(const wgnn_lazy *y, int64_t outputs) {
    enum { MOST_CHANNELS = 384, USUAL_TILE = 32, ELEMENTS_TO_A_UNIT = 4096 };
    const int64_t most = (int64_t)y->trace->caps->compute_units * ELEMENTS_TO_A_UNIT;
    return y->shape.dim[1] <= MOST_CHANNELS && y->count <= most / wgnn_ceil_div(outputs, USUAL_TILE);
}

static bool match_depthwise(const wgnn_lazy *y, int64_t outputs, match *m) {
    enum { MOST_TAPS = 9 };
    const bool biased = is_call(y, "add") && may_vanish(y) && is_per_channel(y->arg[1], y);
    const wgnn_lazy *conv = biased ? y->arg[0] : y;
    if (!is_kernel(conv, &wgnn_kernel_conv) || !may_vanish(conv) || conv->constant) return false;
    const wgnn_conv_params *p = conv->params;
    *m = (match){conv->arg[0], conv->arg[1], biased ? y->arg[1] : NULL, m->prologue};
    m->prologue.window = p->window;
    const int64_t taps = m->weights->count / p->groups;
    const bool depthwise = !p->transposed && p->groups == m->x->shape.dim[1] && p->groups == y->shape.dim[1];
    return depthwise && m->weights->constant && taps > 1 && taps <= MOST_TAPS && is_bound_by_latency(y, outputs);
}

// As the kernel takes them: [taps + 1, channels].
static wgnn_lazy *filters_of(const match *m) {
    const int64_t channels = m->x->shape.dim[1];
    const wgnn_shape row = WGNN_SHAPE(1, channels);
    wgnn_lazy *by_channel = wgnn_lazy_reshape(m->weights, &WGNN_SHAPE(channels, m->weights->count / channels));
    wgnn_lazy *bias = m->bias ? wgnn_lazy_reshape(m->bias, &row) : wgnn_lazy_full(m->x->trace, WGNN_F32, &row, 0);
    wgnn_lazy *rows[] = {wgnn_lazy_cast(wgnn_lazy_move_axis(by_channel, 0, 1), WGNN_F32),
                         wgnn_lazy_cast(bias, WGNN_F32)};
    return wgnn_lazy_concat(rows, 2, 0);
}

static bool fold_into(wgnn_lazy *y) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_CHANNELS_LAST, .emit = emit};
    if (!is_kernel(y, &wgnn_kernel_conv) || y->constant || !is_pointwise(y)) return false;
    const wgnn_shape *shape = &y->arg[0]->shape;
    match m;
    const wgnn_lazy *linear = match_activation(y->arg[0], &m.prologue);
    if (shape->dim[1] % 8 || !wgnn_shape_equal(&linear->shape, shape)) return false;
    if (!match_affine(linear, &m) && !match_depthwise(linear, y->shape.dim[1], &m)) return false;
    wgnn_lazy *args[] = {m.x, y->arg[1], filters_of(&m)};
    wgnn_lazy_become_kernel(y, &kernel, args, 3, &m.prologue, sizeof m.prologue);
    return true;
}

bool wgnn_use_prologues(wgnn_lazy *const *order, size_t count) {
    bool changed = false;
    for (size_t i = 0; i < count && order[i]->trace->rewrites && !order[i]->trace->status; i++)
        changed |= fold_into(order[i]);
    return changed;
}
