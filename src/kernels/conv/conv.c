// Choosing the algorithm for a convolution.
#include "kernels/conv/conv.h"
#include "kernels/conv/depthwise.h"
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/fft/fft.h"
#include "kernels/conv/im2col/im2col.h"
#include "kernels/conv/implicit_gemm.h"
#include "kernels/conv/winograd/winograd.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/sink.h"
#include "kernels/tuner/tuner.h"
#include <stdio.h>
#include <string.h>

const wgnn_conv_algorithm *const wgnn_conv_algorithms[] = {
    &wgnn_conv_depthwise,    &wgnn_conv_winograd,      &wgnn_conv_winograd_2x2,
    &wgnn_conv_winograd_4x4, &wgnn_conv_fft,           &wgnn_conv_direct,
    &wgnn_conv_im2col,       &wgnn_conv_implicit_gemm, NULL,
};

static const wgnn_conv_algorithm *find(const char *name, size_t length) {
    for (const wgnn_conv_algorithm *const *a = wgnn_conv_algorithms; *a; a++)
        if (strncmp((*a)->name, name, length) == 0 && !(*a)->name[length]) return *a;
    return NULL;
}

static void describe(const void *op, wgnn_key *key) {
    const wgnn_conv_op *conv = op;
    wgnn_key_add(key, conv->window.axis, (size_t)conv->window.rank * sizeof *conv->window.axis);
    wgnn_key_add_int(key, conv->groups);
}

wgnn_status wgnn_conv_with_fallback(wgnn_plan *plan, const wgnn_conv_algorithm *algorithm, const wgnn_conv_op *op,
                                    wgnn_error *err) {
    // The flag outlasts a run, and is cleared at the end, beside the next layer. A temporary would have to be cleared
    // first, in a step of its own.
    wgnn_conv_op watched = *op;
    wgnn_status st =
        wgnn_buffer_upload(wgnn_plan_device(plan), &(uint32_t){0}, sizeof(uint32_t), &watched.extreme, err);
    const wgnn_sink clear = {.view = wgnn_view_dense(watched.extreme, WGNN_F32, &WGNN_SHAPE(1), WGNN_ROW_MAJOR)};
    if (!st) st = algorithm->plan(plan, &watched, err);
    if (!st) st = wgnn_conv_implicit_gemm.plan(plan, &watched, err);
    if (!st) st = wgnn_plan_elementwise(plan, &clear, err);
    wgnn_buffer_release(watched.extreme);
    return st;
}

// Whether an algorithm may be chosen without having been named.
static bool is_candidate(const wgnn_caps *caps, const wgnn_conv_algorithm *algorithm, const wgnn_conv_op *op) {
    enum { OTHER_BINDINGS = 5 }; // Of the fallback: x, w, the output, its flag, and the plan's watch for overflows.
    const wgnn_expr *epilogue = &op->out.epilogue;
    bool can_fall_back = (uint32_t)epilogue->operand_count + OTHER_BINDINGS <= caps->bindings;
    for (int i = 0; i < epilogue->operand_count; i++)
        can_fall_back &= !wgnn_view_equal(&epilogue->operands[i], &op->out.view);
    return (can_fall_back || !algorithm->mixes_windows) && !algorithm->refuses(caps, op);
}

// A choice is an algorithm, or "algorithm/variant". Implicit GEMM tunes its variants itself.
static size_t list(const wgnn_caps *caps, const void *op, wgnn_choice *choices) {
    const wgnn_conv_op *conv = op;
    const wgnn_conv_algorithm *const *usual = wgnn_conv_algorithms;
    while (!(*usual)->is_preferred || !is_candidate(caps, *usual, op) || !(*usual)->is_preferred(caps, op)) usual++;
    size_t count = 0;
    snprintf(choices[count++].name, sizeof choices->name, "%s", (*usual)->name);
    if (*usual == &wgnn_conv_depthwise) {
        for (const char *const *variant = wgnn_depthwise_variants; *variant; variant++)
            snprintf(choices[count++].name, sizeof choices->name, "%s/%s", (*usual)->name, *variant);
        return count;
    }
    const int64_t taps = wgnn_view_count(&conv->w) / (conv->w.shape.dim[0] * conv->w.shape.dim[1]);
    const bool on_tensor_cores = caps->adapter.matrix_m && conv->out.view.type == WGNN_F16;
    const wgnn_conv_algorithm *const rivals[] = {&wgnn_conv_implicit_gemm,
                                                 on_tensor_cores ? NULL : &wgnn_conv_winograd_2x2,
                                                 on_tensor_cores ? NULL : &wgnn_conv_winograd_4x4,
                                                 taps >= 25 && conv->w.shape.dim[1] >= 8 ? &wgnn_conv_fft : NULL};
    for (size_t i = 0; i < sizeof rivals / sizeof *rivals; i++)
        if (rivals[i] && rivals[i] != *usual && is_candidate(caps, rivals[i], op))
            snprintf(choices[count++].name, sizeof choices->name, "%s", rivals[i]->name);
    return count;
}

static wgnn_status plan_choice(wgnn_plan *plan, const void *op, const char *choice, wgnn_error *err) {
    wgnn_conv_op chosen = *(const wgnn_conv_op *)op;
    const size_t length = strcspn(choice, "/");
    if (choice[length]) chosen.variant = choice + length + 1;
    const wgnn_conv_algorithm *algorithm = find(choice, length);
    if (algorithm->mixes_windows) return wgnn_conv_with_fallback(plan, algorithm, &chosen, err);
    return algorithm->plan(plan, &chosen, err);
}

wgnn_status wgnn_plan_conv(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    static const wgnn_tunable kind = {.size = sizeof(wgnn_conv_op),
                                      .inputs = {offsetof(wgnn_conv_op, x), offsetof(wgnn_conv_op, w)},
                                      .sink = offsetof(wgnn_conv_op, out),
                                      .describe = describe,
                                      .list = list,
                                      .plan = plan_choice};
    const wgnn_conv_algorithm *named = op->algorithm ? find(op->algorithm, strlen(op->algorithm)) : NULL;
    if (op->algorithm && !named)
        return wgnn_fail(err, WGNN_INVALID, "there is no convolution algorithm '%s'", op->algorithm);
    wgnn_conv_op prepared = *op;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &prepared.out, err));
    if (!wgnn_view_count(&op->out.view) || !wgnn_view_count(&op->x))
        return wgnn_plan_elementwise(plan, &prepared.out, err);
    if (!named) return wgnn_plan_fastest(plan, &kind, &prepared, err);
    const char *reason = named->refuses(wgnn_plan_caps(plan), &prepared);
    if (reason) return wgnn_fail(err, WGNN_UNSUPPORTED, "the %s algorithm %s", named->name, reason);
    return named->plan(plan, &prepared, err);
}
