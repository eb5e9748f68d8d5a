// The public call for cross-entropy.
//
// An item's target t is 1 at its label and 0 elsewhere, less the smoothing that is spread over all classes. Its loss is
// the sum of -t log softmax(x), and the gradient of that is softmax(x) - t.
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/sink.h"
#include <float.h>
#include <math.h>

// All broadcast to the shape of x.
typedef struct loss {
    const wgnn_cross_entropy_desc *d;
    wgnn_view labels, classes; // The second holds 0, 1, 2 and so on along axis 1.
    wgnn_view log_softmax;
    wgnn_view weights; // Of each item in the loss.
} loss;

static wgnn_term where(wgnn_expr *e, wgnn_term condition, wgnn_term then, wgnn_term otherwise) {
    return wgnn_expr_call(e, "where", WGNN_F32, then, otherwise, condition);
}

static wgnn_term label_is_below(wgnn_expr *e, const loss *l, int64_t limit) {
    const wgnn_term label = wgnn_expr_load(e, &l->labels);
    return wgnn_expr_binary(e, "less", label, wgnn_expr_int(e, WGNN_I32, limit));
}

// By selection, since the logits of an item that does not count may be anything.
static void zero_if_ignored(wgnn_expr *e, const loss *l) {
    const wgnn_term value = e->last, ignored = label_is_below(e, l, 0);
    where(e, ignored, wgnn_expr_float(e, 0), value);
}

static wgnn_term is_label(wgnn_expr *e, const loss *l) {
    const wgnn_term label = wgnn_expr_load(e, &l->labels);
    return wgnn_expr_binary(e, "equal", label, wgnn_expr_load(e, &l->classes));
}

static wgnn_term target(wgnn_expr *e, const loss *l) {
    const float smoothing = l->d->label_smoothing, share = smoothing / (float)l->classes.shape.dim[0];
    const wgnn_term condition = is_label(e, l), elsewhere = wgnn_expr_float(e, share);
    return where(e, condition, wgnn_expr_float(e, 1 - smoothing + share), elsewhere);
}

static wgnn_status number_classes(wgnn_plan *plan, const wgnn_shape *x, wgnn_view *out, wgnn_error *err) {
    int32_t *numbers = wgnn_alloc((size_t)x->dim[1], sizeof *numbers);
    if (!numbers) return wgnn_fail_memory(err);
    for (int32_t i = 0; i < x->dim[1]; i++) numbers[i] = i;
    *out = wgnn_view_dense(NULL, WGNN_I32, &WGNN_SHAPE(x->dim[1]), WGNN_ROW_MAJOR);
    while (out->shape.rank < x->rank - 1) *out = wgnn_view_insert_axis(out, 1);
    const wgnn_status st =
        wgnn_plan_constant(plan, numbers, (size_t)x->dim[1] * sizeof *numbers, NULL, &out->buffer, err);
    wgnn_free(numbers);
    return st;
}

static wgnn_status weigh_items(wgnn_plan *plan, loss *l, wgnn_error *err) {
    wgnn_expr e = {0};
    const wgnn_term known = label_is_below(&e, l, l->classes.shape.dim[0]), unknown = wgnn_expr_float(&e, NAN);
    where(&e, known, wgnn_expr_float(&e, 1), unknown);
    zero_if_ignored(&e, l);
    WGNN_TRY(wgnn_plan_evaluate(plan, &e, &l->labels, &l->weights, err));
    if (l->d->sum) return WGNN_OK;
    wgnn_view count;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &(wgnn_shape){0}, WGNN_ROW_MAJOR, &count, err));
    WGNN_TRY(wgnn_plan_sum(plan, &l->weights, &count, false, err));
    wgnn_epilogue_apply(&e, "div", &count);
    return wgnn_plan_evaluate(plan, &e, &l->labels, &l->weights, err);
}

static wgnn_status plan_value(wgnn_plan *plan, const loss *l, const wgnn_view *out, wgnn_error *err) {
    wgnn_expr e = {0};
    const wgnn_term logarithm = wgnn_expr_load(&e, &l->log_softmax);
    if (l->d->label_smoothing > 0) {
        wgnn_expr_binary(&e, "mul", logarithm, target(&e, l));
    } else { // Another class may be masked by minus infinity.
        const wgnn_term condition = is_label(&e, l);
        where(&e, condition, logarithm, wgnn_expr_float(&e, 0));
    }
    wgnn_epilogue_scale(&e, -1);
    zero_if_ignored(&e, l);
    wgnn_epilogue_apply(&e, "mul", &l->weights);
    return wgnn_plan_sum_of(plan, &e, &l->log_softmax, out, l->d->accumulate, err);
}

static wgnn_status plan_gradient(wgnn_plan *plan, const loss *l, wgnn_error *err) {
    wgnn_sink out = {.view = l->d->dx->view};
    wgnn_expr *e = &out.epilogue;
    const wgnn_term probability = wgnn_expr_unary(e, "exp", wgnn_expr_load(e, &l->log_softmax));
    wgnn_expr_binary(e, "sub", probability, target(e, l));
    wgnn_epilogue_apply(e, "mul", &l->weights);
    wgnn_epilogue_scale(e, wgnn_field_or(l->d->scale, 1));
    zero_if_ignored(e, l);
    wgnn_sink_accumulate(&out, l->d->accumulate);
    return wgnn_plan_elementwise(plan, &out, err);
}

static wgnn_status plan_cross_entropy(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_cross_entropy_desc *d = desc;
    const wgnn_view *x = &d->x->view;
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, WGNN_MAX_RANK, err));
    wgnn_shape items = WGNN_SHAPE(x->shape.dim[0]);
    for (int i = 2; i < x->shape.rank; i++) items.dim[items.rank++] = x->shape.dim[i];
    wgnn_view value;
    WGNN_TRY(wgnn_expect_shape("labels", d->labels, &items, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, &x->shape, err));
    WGNN_TRY(wgnn_expect_scalar("loss", d->loss, &value, err));
    WGNN_TRY(wgnn_expect_range("label_smoothing", d->label_smoothing, 0, 1, err));
    WGNN_TRY(wgnn_expect_range("scale", d->scale, -FLT_MAX, FLT_MAX, err));
    if (!x->shape.dim[1]) return wgnn_fail(err, WGNN_INVALID, "x has no classes");
    if (!wgnn_view_count(x)) { // The mean of nothing is NaN, and the sum 0.
        while (value.shape.rank < x->shape.rank) value = wgnn_view_insert_axis(&value, 0);
        const wgnn_sink out = wgnn_sink_of(&value, d->accumulate);
        return d->loss ? wgnn_plan_reduce(plan, d->sum ? WGNN_REDUCE_SUM : WGNN_REDUCE_MEAN, x, &out, err) : WGNN_OK;
    }

    loss l = {.d = d, .labels = wgnn_view_insert_axis(&d->labels->view, 1)};
    WGNN_TRY(number_classes(plan, &x->shape, &l.classes, err));
    WGNN_TRY(weigh_items(plan, &l, err));
    WGNN_TRY(wgnn_view_temporary_like(plan, x, &l.log_softmax, err));
    WGNN_TRY(wgnn_plan_softmax(plan, x, 1U << 1, true, &(wgnn_sink){.view = l.log_softmax}, err));
    if (d->loss) WGNN_TRY(plan_value(plan, &l, &value, err));
    return d->dx ? plan_gradient(plan, &l, err) : WGNN_OK;
}

wgnn_status wgnn_cross_entropy(wgnn_device *dev, const wgnn_cross_entropy_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_cross_entropy_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_cross_entropy_desc, labels, WGNN_FIELD_REQUIRED | WGNN_FIELD_INTEGERS),
        WGNN_TENSOR_FIELD(wgnn_cross_entropy_desc, loss, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_cross_entropy_desc, dx, WGNN_FIELD_WRITTEN, {"x"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"cross_entropy", sizeof *desc, fields, plan_cross_entropy}, dev, desc, err);
}
