// Operators that address elements by number.
#include "ops/op.h"

static wgnn_lazy *gather(wgnn_call *c) { return wgnn_lazy_gather(c->in[0], wgnn_call_axis_attribute(c, 0), c->in[1]); }

const wgnn_op wgnn_ops_index[] = {
    {"Gather", 2, 2, "axis", gather},
    {0},
};
