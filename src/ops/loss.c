// Classification losses.
#include "ops/op.h"

// x is [N, C, ...] and holds logarithms of probabilities. The targets are [N, ...].
static wgnn_lazy *negative_log_likelihood(wgnn_call *c, wgnn_lazy *x) {
    enum { MEAN, SUM, NONE };
    const int reduction = wgnn_call_choice(c, "reduction", "mean sum none");
    wgnn_lazy *target = c->in[1], *weights = c->in[2], *counted = NULL;
    if (!wgnn_call_need_rank(c, "the input", x, 2, WGNN_MAX_RANK)) return x;
    const wgnn_shape *shape = &wgnn_lazy_squeeze(wgnn_lazy_slice(x, 1, 0, 1, 1), 1)->shape;
    wgnn_call_need_shape(c, "the target", target, shape);
    if (weights) wgnn_call_need_shape(c, "the weights", weights, &WGNN_SHAPE(x->shape.dim[1]));
    WGNN_CALL_CHECK(c);
    if (wgnn_node_attribute(c->node, "ignore_index")) {
        counted = wgnn_lazy_compare_scalar("not_equal", target, (double)wgnn_call_int(c, "ignore_index", 0));
        target = wgnn_lazy_where(counted, target, wgnn_lazy_like(target, 0));
    }
    // A negative class does not count from the end, but is out of range.
    target = wgnn_lazy_where(wgnn_lazy_compare_scalar("less", target, 0),
                             wgnn_lazy_like(target, (double)x->shape.dim[1]), target);
    wgnn_lazy *weight = weights ? wgnn_lazy_gather(weights, 0, target) : wgnn_lazy_full(c->trace, x->type, shape, 1);
    wgnn_lazy *loss = wgnn_lazy_squeeze(wgnn_lazy_take(x, 1, wgnn_lazy_unsqueeze(target, 1)), 1);
    loss = wgnn_lazy_mul(wgnn_lazy_unary("neg", loss), weight);
    if (counted) loss = wgnn_lazy_where(counted, loss, wgnn_lazy_like(loss, 0));
    if (counted) weight = wgnn_lazy_where(counted, weight, wgnn_lazy_like(weight, 0));
    if (reduction == NONE) return loss;
    const uint32_t axes = wgnn_axes_from(loss, 0);
    loss = wgnn_lazy_reduce(loss, WGNN_REDUCE_SUM, axes);
    if (reduction == MEAN) loss = wgnn_lazy_div(loss, wgnn_lazy_reduce(weight, WGNN_REDUCE_SUM, axes));
    return wgnn_lazy_reshape(loss, &(wgnn_shape){0});
}

static wgnn_lazy *likelihood_loss(wgnn_call *c) { return negative_log_likelihood(c, c->in[0]); }

static wgnn_lazy *cross_entropy_loss(wgnn_call *c) {
    if (!wgnn_call_need_rank(c, "the scores", c->in[0], 2, WGNN_MAX_RANK)) return c->in[0];
    c->out[1] = wgnn_lazy_softmax(c->in[0], 1U << 1, true);
    return negative_log_likelihood(c, c->out[1]);
}

const wgnn_op wgnn_ops_loss[] = {
    {"NegativeLogLikelihoodLoss", 2, 3, "ignore_index reduction", likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 2, 3, "ignore_index reduction", cross_entropy_loss},
    {0},
};
