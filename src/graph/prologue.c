// Pre-activation networks, such as DenseNet, normalise and activate a tensor that is stored anyway before each 1x1
// convolution of it. That cannot be an epilogue, so the convolution does it as it loads the tensor.
#include "graph/fuse.h"
#include "graph/patterns.h"
#include "graph/weights.h"
#include "kernels/conv/conv.h"
#include "kernels/elementwise/elementwise.h"

static wgnn_status emit(wgnn_emission *e) {
    const wgnn_conv_params *p = e->self->params;
    if (!e->half || e->out.view.type != WGNN_F16) WGNN_TRY(wgnn_emission_give_precision(e, WGNN_CHANNELS_LAST));
    wgnn_conv_op op = {
        .x = e->in[0], .w = e->in[1], .out = e->out, .window = p->window, .groups = 1, .algorithm = "implicit_gemm"};
    WGNN_TRY(wgnn_plan_dense(e->plan, &e->in[2], WGNN_F32, WGNN_ROW_MAJOR, &op.prologue, e->err));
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

static bool fold_into(wgnn_lazy *y) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_CHANNELS_LAST, .emit = emit};
    if (!is_kernel(y, &wgnn_kernel_conv) || y->constant || !is_pointwise(y)) return false;
    const wgnn_lazy *relu = y->arg[0];
    if (!is_call(relu, "relu") || relu->lowering->uses > 1 || relu->keep_f32) return false;
    const wgnn_lazy *affine = relu->arg[0];
    if (!is_call(affine, "fma") || affine->lowering->uses > 1 || affine->keep_f32) return false;
    wgnn_lazy *x = affine->arg[0];
    const bool stored_anyway = x->kind == WGNN_LAZY_CONCAT || x->lowering->uses > 1;
    if (!stored_anyway || !x->activation || !wgnn_shape_equal(&x->shape, &relu->shape) || x->shape.dim[1] % 8)
        return false;
    if (!is_per_channel(affine->arg[1], x) || !is_per_channel(affine->arg[2], x)) return false;

    wgnn_lazy *rows[2];
    for (int i = 0; i < 2; i++)
        rows[i] = wgnn_lazy_cast(wgnn_lazy_reshape(affine->arg[1 + i], &WGNN_SHAPE(1, x->shape.dim[1])), WGNN_F32);
    wgnn_lazy *args[] = {x, y->arg[1], wgnn_lazy_concat(rows, 2, 0)};
    wgnn_lazy_become_kernel(y, &kernel, args, 3, y->params, sizeof(wgnn_conv_params));
    return true;
}

bool wgnn_use_prologues(wgnn_lazy *const *order, size_t count) {
    bool changed = false;
    for (size_t i = 0; i < count && order[i]->trace->rewrites && !order[i]->trace->status; i++)
        changed |= fold_into(order[i]);
    return changed;
}
