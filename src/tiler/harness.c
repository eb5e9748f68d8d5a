#include "tiler/harness.h"
#include "ops/tracer.h"
#include <inttypes.h>

static bool is_open(int64_t declared_size) { return declared_size < 1; }

// Of the three sizes after the batch, whether the last looks like the channels.
static bool looks_channels_last(const int64_t *dim, int64_t bands) {
    const int64_t first = dim[0], middle = dim[1], last = dim[2];
    const bool square_image_last = middle == last;
    if (is_open(last) || first == bands || square_image_last) return last == bands && first > bands;
    if (is_open(first)) return is_open(middle); // [H, W, 3]
    const bool square_image_first = first == middle;
    return square_image_first || last < first;
}

static wgnn_status find_input(wgnn_harness *h, const wgnn_tiler_desc *desc, wgnn_error *err) {
    const wgnn_network *net = &h->model->network;
    size_t required = 0;
    while (required < net->graph.in_count && !net->inputs[required].optional) required++;
    if (required != 1)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the model takes %zu inputs, and a raster is only one", required);
    const wgnn_port *port = net->inputs;
    if (port->rank >= 0 && port->rank != 3 && port->rank != 4)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "input '%s' has %d axes, and an image has 3 or 4", port->name,
                         port->rank);
    h->batched = port->rank != 3;
    h->declared_batch = port->rank == 4 ? port->dim[0] : -1;
    const int64_t *dim = port->rank < 0 ? (int64_t[]){-1, -1, -1} : port->dim + h->batched;
    h->channels_last = desc->channels ? desc->channels == WGNN_TILER_CHANNELS_LAST : looks_channels_last(dim, h->bands);
    for (int i = 0; i < 2; i++) h->declared[i] = dim[i + !h->channels_last];
    const int64_t bands = dim[h->channels_last ? 2 : 0];
    if (bands < 1 || bands == h->bands) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "the model takes %" PRId64 " band%s but the raster has %" PRId64, bands,
                     bands == 1 ? "" : "s", h->bands);
}

wgnn_status wgnn_harness_open(wgnn_harness *h, const wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_error *err) {
    // Without a device, WebGPU's defaults.
    static const wgnn_caps modest = {.adapter = {.max_tensor_bytes = 128 << 20}};
    *h = (wgnn_harness){.model = model, .caps = model->dev ? *wgnn_device_caps(model->dev) : modest};
    h->bands = desc->bands;
    WGNN_TRY(wgnn_model_refuse_unsupported(model, err));
    const wgnn_network *net = &model->network;
    h->output = desc->output ? wgnn_port_find(net->outputs, net->graph.out_count, desc->output) : 0;
    if (h->output == net->graph.out_count)
        return wgnn_fail(err, WGNN_INVALID, "the model has no output '%s'", desc->output ? desc->output : "");
    return find_input(h, desc, err);
}

static wgnn_status refuse_readback(void *context, wgnn_lazy *x, const void **data) {
    *data = NULL;
    return wgnn_fail((wgnn_error *)context, WGNN_UNSUPPORTED,
                     "the values of layer '%s' decide a size or a branch, so the model cannot run window by window",
                     x->layer);
}

static wgnn_lazy *as_model_input(const wgnn_harness *h, wgnn_lazy *x) {
    const wgnn_dtype type = h->model->network.inputs[0].type;
    if (h->channels_last) x = wgnn_lazy_move_axis(x, 1, 3);
    if (!h->batched) x = wgnn_lazy_squeeze(x, 0);
    if (!type || wgnn_dtype_is_float(type)) return type ? wgnn_lazy_cast(x, type) : x;
    return wgnn_lazy_saturate(wgnn_lazy_unary("round", x), type);
}

static wgnn_lazy *as_image(const wgnn_harness *h, wgnn_lazy *y, int64_t batch) {
    const int last = y->shape.rank - 1;
    wgnn_shape shape = WGNN_SHAPE(batch, 1, 1, 1);
    if (!y->count || (h->form == WGNN_OUTPUT_IMAGE && h->output_axis[1] > last))
        return wgnn_trace_fail(y->trace, WGNN_INVALID, "the output has the shape %s", wgnn_shape_text(&y->shape).text);
    if (h->form == WGNN_OUTPUT_IMAGE) {
        for (int i = 0; i < 2; i++) shape.dim[2 + i] = y->shape.dim[h->output_axis[i]];
        y = wgnn_lazy_move_axis(wgnn_lazy_move_axis(y, h->output_axis[1], last), h->output_axis[0], last - 1);
    }
    shape.dim[1] = y->count / wgnn_shape_count(&shape);
    return wgnn_lazy_reshape(wgnn_lazy_cast(y, WGNN_F32), &shape);
}

wgnn_status wgnn_harness_trace(const wgnn_harness *h, int64_t batch, const int64_t *size, wgnn_buffer *input,
                               wgnn_traced *out, wgnn_error *err) {
    const wgnn_model *model = h->model;
    const wgnn_graph *graph = &model->network.graph;
    wgnn_trace *t = &out->trace;
    *out = (wgnn_traced){.trace = {.err = err,
                                   .caps = &h->caps,
                                   .precision = model->precision,
                                   .rewrites = input && model->rewrites,
                                   .read_back = refuse_readback,
                                   .context = err}};
    wgnn_tracer tracer;
    wgnn_tracer_begin(&tracer, t, &model->network, model->keep_f32);
    wgnn_lazy **in = wgnn_trace_list(t, (int64_t)(graph->in_count + graph->out_count));
    if (!in) return t->status;
    out->input = wgnn_lazy_device(t, WGNN_F32, &WGNN_SHAPE(batch, h->bands, size[0], size[1]), input);
    in[0] = as_model_input(h, out->input);
    if (t->status) return t->status;
    wgnn_tracer_bind(&tracer, graph, in);
    wgnn_tracer_graph(&tracer, graph, in + graph->in_count);
    if (t->status) return t->status;
    wgnn_lazy *y = in[graph->in_count + h->output];
    if (!wgnn_lazy_need_tensor(y)) return t->status;
    out->whole_numbers = !wgnn_dtype_is_float(y->type);
    out->output = h->form == WGNN_OUTPUT_UNKNOWN ? y : as_image(h, y, batch);
    return t->status;
}
