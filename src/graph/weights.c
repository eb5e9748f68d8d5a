// The kernels that read quantised weights as they are packed, or that sum integers exactly.
//
// Tracing leaves  matmul(x, (codes - zero) * scale),  whose second argument would be computed once and kept, at four to
// sixteen times the size of the codes. Here it becomes  quantized_matmul(x, pack(codes, scale, zero)),  and nothing
// reads the expanded weights any more. Weights that cannot be packed are left to be expanded.
#include "graph/weights.h"
#include "graph/fuse.h"
#include "graph/indexing.h"
#include "graph/patterns.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/gemm.h"
#include "kernels/tensor/sink.h"

void wgnn_lazy_become_kernel(wgnn_lazy *x, const wgnn_kernel *kernel, wgnn_lazy *const *args, size_t arg_count,
                             const void *params, size_t params_size) {
    wgnn_lazy **list = wgnn_trace_list(x->trace, (int64_t)arg_count);
    void *copy = wgnn_trace_alloc(x->trace, (int64_t)params_size, 1);
    if (!list || !copy) return;
    memcpy((void *)list, (const void *)args, arg_count * sizeof *list);
    x->kind = WGNN_LAZY_KERNEL;
    x->kernel = kernel;
    x->params = memcpy(copy, params, params_size);
    x->arg = list;
    x->arg_count = arg_count;
}

static wgnn_status emit_matmul(wgnn_emission *e) {
    const wgnn_weights_params *p = e->self->params;
    wgnn_sink_take_integers(&e->out);
    WGNN_TRY(wgnn_emission_give_precision(e, WGNN_ROW_MAJOR));
    const wgnn_gemm_op op = {.a = e->in[0], .b = e->in[1], .out = e->out, .packing = p->packing, .exact = p->exact};
    return wgnn_plan_gemm(e->plan, &op, e->err);
}

const wgnn_kernel wgnn_kernel_quantized_matmul = {.layout = WGNN_LAYOUT_ROW_MAJOR, .emit = emit_matmul};

static wgnn_status emit_conv(wgnn_emission *e) {
    const wgnn_weights_params *p = e->self->params;
    wgnn_sink_take_integers(&e->out);
    if (!e->half || e->out.view.type != WGNN_F16) WGNN_TRY(wgnn_emission_give_precision(e, WGNN_CHANNELS_LAST));
    wgnn_conv_op op = {.x = e->in[0],
                       .w = e->in[1],
                       .out = e->out,
                       .window = p->conv.window,
                       .groups = p->conv.groups,
                       .algorithm = "implicit_gemm",
                       .packing = p->packing,
                       .words = e->in[1],
                       .exact = p->exact};
    if (p->packing.bits) {
        wgnn_shape filters = e->self->shape;
        filters.dim[0] = p->packing.n;
        filters.dim[1] = op.x.shape.dim[1] / op.groups;
        for (int i = 0; i < op.window.rank; i++) filters.dim[2 + i] = op.window.axis[i].size;
        op.w = wgnn_packed_outline(&filters);
    }
    // The depthwise kernel's sums are f32, which is exact for a window of this many bytes.
    enum { EXACT_TERMS = 256 };
    const bool short_sums = wgnn_view_count(&op.w) / op.w.shape.dim[0] <= EXACT_TERMS;
    const bool depthwise = op.groups > 1 && !wgnn_conv_depthwise.refuses(wgnn_plan_caps(e->plan), &op);
    if (depthwise && short_sums && !p->packing.bits && op.out.view.type != WGNN_I32) op.algorithm = "depthwise";
    return wgnn_plan_conv(e->plan, &op, e->err);
}

static const wgnn_kernel conv_kernel = {.layout = WGNN_LAYOUT_CHANNELS_LAST, .emit = emit_conv};

static bool use_in_matmul(wgnn_lazy *x) {
    wgnn_weights_params p = {.exact = x->type == WGNN_I32};
    wgnn_lazy *args[] = {x->arg[0], x->arg[1]};
    if (!x->constant && args[1]->shape.rank == 2 && wgnn_lazy_find_packing(args[1], 1, &p.packing))
        args[1] = wgnn_lazy_pack(args[1], 1);
    if (!p.exact && !p.packing.bits) return false;
    wgnn_lazy_become_kernel(x, &wgnn_kernel_quantized_matmul, args, 2, &p, sizeof p);
    return true;
}

static bool use_in_conv(wgnn_lazy *x) {
    wgnn_weights_params p = {.exact = x->type == WGNN_I32, .conv = *(const wgnn_conv_params *)x->params};
    wgnn_lazy *args[] = {x->arg[0], x->arg[1]};
    // A panel cannot span groups. That leaves out depthwise filters, which are small and have a kernel of their own.
    const bool whole_panels = p.conv.groups == 1 || x->shape.dim[1] / p.conv.groups % WGNN_PANEL == 0;
    if (!x->constant && !p.conv.transposed && whole_panels && wgnn_lazy_find_packing(args[1], 0, &p.packing))
        args[1] = wgnn_lazy_pack(args[1], 0);
    if (!p.exact && !p.packing.bits) return false;
    wgnn_lazy_become_kernel(x, &conv_kernel, args, 2, &p, sizeof p);
    return true;
}

typedef struct gather_params {
    wgnn_packing packing;
    int axis;
} gather_params;

static wgnn_status emit_gather(wgnn_emission *e) {
    const gather_params *p = e->self->params;
    const wgnn_indices index = {wgnn_view_move_axis(&e->in[1], p->axis, 0), e->fault, e->fault_code};
    wgnn_sink_take_integers(&e->out);
    WGNN_TRY(wgnn_sink_prepare(&e->out, &e->out, e->err));
    wgnn_sink_move_axis(&e->out, p->axis, 0);
    return wgnn_plan_packed_gather(e->plan, &p->packing, &e->in[0], &index, &e->out, e->err);
}

static bool use_in_gather(wgnn_lazy *x) {
    static const wgnn_kernel kernels[] = {{.emit = emit_gather}, {.emit = emit_gather, .checks_indices = true}};
    gather_params p = {.axis = *(const int *)x->params};
    wgnn_lazy *args[] = {x->arg[0], x->arg[1]};
    const bool whole_lines = x->shape.rank == 2 && args[1]->shape.dim[1 - p.axis] == 1;
    if (x->constant || !whole_lines || !wgnn_lazy_find_packing(args[0], p.axis, &p.packing)) return false;
    args[0] = wgnn_lazy_pack(args[0], p.axis);
    wgnn_lazy_become_kernel(x, &kernels[x->kernel->checks_indices], args, 2, &p, sizeof p);
    return true;
}

// Exact sums that are only wanted as floats are converted by their kernel, which can then have an epilogue.
static bool convert_in_kernel(wgnn_lazy *x) {
    const wgnn_lazy *sums = x->arg[0];
    if (!is_kernel(sums, &wgnn_kernel_quantized_matmul) && !is_kernel(sums, &conv_kernel)) return false;
    if (sums->lowering->uses > 1) return false;
    wgnn_lazy_become_kernel(x, sums->kernel, sums->arg, 2, sums->params, sizeof(wgnn_weights_params));
    x->layer = sums->layer;
    return true;
}

// Dynamic quantisation scales its sums by (the input's scale * the weights' scales). Given the shape of the sums, that
// product joins their epilogue rather than taking a dispatch.
static bool widen_scale_product(wgnn_lazy *x) {
    const wgnn_lazy *sums = x->arg[0], *scales = x->arg[1];
    if (!is_kernel(sums, &wgnn_kernel_quantized_matmul) && !is_kernel(sums, &conv_kernel)) return false;
    if (!is_call(scales, "mul") || scales->constant || scales->lowering->uses > 1) return false;
    wgnn_lazy *wide = wgnn_trace_alloc(x->trace, 1, sizeof *wide);
    if (!wide) return false;
    *wide = *scales;
    wide->shape = x->shape;
    wide->count = x->count;
    wide->lowering = NULL;
    x->arg[1] = wide;
    return true;
}

bool wgnn_use_packed_weights(wgnn_lazy *const *order, size_t count) {
    bool changed = false;
    for (size_t i = 0; i < count && !order[i]->trace->status; i++) {
        wgnn_lazy *x = order[i];
        if (is_kernel(x, &wgnn_kernel_matmul)) {
            changed |= use_in_matmul(x);
        } else if (is_kernel(x, &wgnn_kernel_conv)) {
            changed |= use_in_conv(x);
        } else if (is_kernel(x, &wgnn_kernel_take) || is_kernel(x, &wgnn_kernel_take_checked)) {
            changed |= use_in_gather(x);
        } else if (x->trace->rewrites && is_call(x, "to_f32")) {
            changed |= convert_in_kernel(x);
        } else if (x->trace->rewrites && is_call(x, "mul")) {
            changed |= widen_scale_product(x);
        }
    }
    return changed;
}
