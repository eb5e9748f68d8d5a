// Learning the values of a lazy tensor while planning.
#include "graph/fold.h"
#include <inttypes.h>

enum { MOST_READ = 1 << 16, MOST_FOLD_DEPTH = 24 };

// Whether x follows by a little host arithmetic from constants and small inputs. `effort` bounds the search.
static bool follows_from_host(const wgnn_lazy *x, int depth, int *effort) {
    if (x->kind == WGNN_LAZY_HOST) return true;
    if (x->kind == WGNN_LAZY_DEVICE) return x->input && x->count <= WGNN_FOLD_ELEMENTS;
    if (depth == MOST_FOLD_DEPTH || --*effort < 0 || !wgnn_fold_possible(x)) return false;
    for (size_t i = 0; i < x->arg_count; i++)
        if (!follows_from_host(x->arg[i], depth + 1, effort)) return false;
    return true;
}

static void read_back(wgnn_lazy *x) {
    wgnn_trace *t = x->trace;
    const void *data = NULL;
    if (t->status) return;
    // The message names the layer that it is about, which need not be the one that reads.
    const wgnn_node *node = t->node;
    t->node = NULL;
    if (wgnn_trace_try(t, t->read_back(t->context, x, &data))) wgnn_fold_to(x, data);
    t->node = node;
}

static void fold_from_host(wgnn_lazy *x) {
    if (x->kind == WGNN_LAZY_DEVICE) read_back(x);
    if (x->kind == WGNN_LAZY_HOST) return;
    for (size_t i = 0; i < x->arg_count; i++) fold_from_host(x->arg[i]);
    if (!x->trace->status) wgnn_fold(x);
}

bool wgnn_lazy_needs_gpu(const wgnn_lazy *x) { return !follows_from_host(x, 0, &(int){256}); }

const void *wgnn_lazy_read(wgnn_lazy *x) {
    if (!wgnn_lazy_need_tensor(x)) return NULL;
    if (x->count > MOST_READ) {
        wgnn_trace_fail(x->trace, WGNN_UNSUPPORTED,
                        "a tensor whose values the plan depends on has %" PRId64 " elements, over the limit of %d",
                        x->count, MOST_READ);
    } else if (!wgnn_lazy_needs_gpu(x)) {
        fold_from_host(x);
    } else {
        read_back(x);
    }
    return x->trace->status ? NULL : x->data;
}

wgnn_ints wgnn_lazy_ints(wgnn_lazy *x) {
    const void *data = x ? wgnn_lazy_read(x) : NULL;
    int64_t *at = data ? wgnn_trace_table(x->trace, x->count, sizeof *at, WGNN_WORK_LIST) : NULL;
    if (!at) return (wgnn_ints){0};
    for (int64_t i = 0; i < x->count; i++) at[i] = wgnn_element_int(data, x->type, (size_t)i);
    return (wgnn_ints){(int)x->count, at};
}

double wgnn_lazy_number(wgnn_lazy *x) {
    if (x->count != 1)
        wgnn_trace_fail(x->trace, WGNN_INVALID, "an input has the shape %s where one number is needed",
                        wgnn_shape_text(&x->shape).text);
    const void *data = wgnn_lazy_read(x);
    return data ? wgnn_element_float(data, x->type, 0) : 0;
}

bool wgnn_lazy_is_number(const wgnn_lazy *x, double *value) {
    if (x->kind != WGNN_LAZY_HOST || x->count != 1) return false;
    *value = wgnn_element_float(x->data, x->type, 0);
    return true;
}
