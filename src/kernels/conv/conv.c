// Choosing the algorithm for a convolution.
#include "kernels/conv/conv.h"
#include "kernels/conv/depthwise.h"
#include "kernels/conv/implicit_gemm.h"
#include "kernels/conv/winograd/winograd.h"
#include "kernels/conv/fft/fft.h"
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/im2col/im2col.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/sink.h"
#include <string.h>

const wgnn_conv_algorithm *const wgnn_conv_algorithms[] = {
    &wgnn_conv_depthwise,
    &wgnn_conv_winograd,
    &wgnn_conv_winograd_2x2,
    &wgnn_conv_winograd_4x4,
    &wgnn_conv_fft,
    &wgnn_conv_direct,
    &wgnn_conv_im2col,
    &wgnn_conv_implicit_gemm,
    NULL,
};

static const wgnn_conv_algorithm *choose(const wgnn_caps *caps, const wgnn_conv_op *op) {
    for (const wgnn_conv_algorithm *const *a = wgnn_conv_algorithms; *a; a++) {
        if (op->algorithm ? strcmp(op->algorithm, (*a)->name) == 0
                          : (*a)->is_preferred && !(*a)->refuses(caps, op) && (*a)->is_preferred(caps, op))
            return *a;
    }
    return NULL;
}

wgnn_status wgnn_plan_conv(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    const wgnn_caps *caps = wgnn_plan_caps(plan);
    wgnn_conv_op prepared = *op;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &prepared.out, err));
    const bool empty = !wgnn_view_count(&op->out.view) || !wgnn_view_count(&op->x);
    if (empty && !op->algorithm) return wgnn_plan_elementwise(plan, &prepared.out, err);
    const wgnn_conv_algorithm *algorithm = choose(caps, &prepared);
    if (!algorithm) return wgnn_fail(err, WGNN_INVALID, "there is no convolution algorithm '%s'", op->algorithm);
    if (empty) return wgnn_plan_elementwise(plan, &prepared.out, err);
    const char *reason = algorithm->refuses(caps, &prepared);
    if (reason) return wgnn_fail(err, WGNN_UNSUPPORTED, "the %s algorithm %s", algorithm->name, reason);
    return algorithm->plan(plan, &prepared, err);
}
