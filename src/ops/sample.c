// wgnn's own operator that draws tokens from logits.
#include "graph/decoding.h"
#include "ops/op.h"

static wgnn_lazy *sample(wgnn_call *c) { return wgnn_lazy_sample(c->in[0], c->in[1]); }

const wgnn_op wgnn_ops_sample[] = {
    {"wgnn.Sample", 2, 2, "", sample},
    {0},
};
