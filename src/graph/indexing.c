#include "graph/indexing.h"

wgnn_lazy *wgnn_lazy_gather(wgnn_lazy *x, int axis, wgnn_lazy *index) {
    double at = 0;
    if (!wgnn_lazy_is_number(index, &at)) return wgnn_trace_fail(x->trace, WGNN_UNSUPPORTED, "it takes one constant index");
    if (at < 0) at += (double)x->shape.dim[axis];
    if (!(at >= 0 && at < (double)x->shape.dim[axis])) return wgnn_trace_fail(x->trace, WGNN_INVALID, "an index is out of range");
    return wgnn_lazy_regroup(wgnn_lazy_slice(x, axis, (int64_t)at, 1, 1), axis, 1, &index->shape);
}

wgnn_lazy *wgnn_lazy_total(wgnn_lazy *x, int axis, const char *combine) {
    return wgnn_trace_fail(x->trace, WGNN_UNSUPPORTED, "integers cannot be reduced by %s along axis %d", combine, axis);
}
