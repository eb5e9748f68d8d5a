#include "tiler/harness.h"
#include "ops/tracer.h"

wgnn_status wgnn_harness_open(wgnn_harness *h, const wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_error *err) {
    // Without a device, WebGPU's defaults.
    static const wgnn_caps modest = {.adapter = {.max_tensor_bytes = 128 << 20}};
    *h = (wgnn_harness){.model = model, .caps = model->dev ? *wgnn_device_caps(model->dev) : modest};

    WGNN_TRY(wgnn_model_refuse_unsupported(model, err));
    const wgnn_network *net = &model->network;
    h->output_count = 1 + desc->more_output_count;
    for (size_t i = 0; i < h->output_count; i++) {
        const char *name = i ? desc->more_outputs[i - 1] : desc->output;
        h->outputs[i].index = name ? wgnn_port_find(net->outputs, net->graph.out_count, name) : 0;
        if (h->outputs[i].index == net->graph.out_count)
            return wgnn_fail(err, WGNN_INVALID, "the model has no output '%s'", name ? name : "");
    }
    return wgnn_tiler_inputs_find(&h->inputs, net, desc, err);
}

static wgnn_status refuse_readback(void *context, wgnn_lazy *x, const void **data) {
    *data = NULL;
    return wgnn_fail((wgnn_error *)context, WGNN_UNSUPPORTED,
                     "the values of layer '%s' decide a size or a branch, so the model cannot run window by window",
                     x->layer);
}

// The output of a model for single pixels, as [batch, row, column, channel].
static wgnn_lazy *pixels_in_place(wgnn_lazy *y, const wgnn_shape *windows) {
    const wgnn_shape places = WGNN_SHAPE(windows->dim[0], windows->dim[2], windows->dim[3]);
    const int64_t pixels = wgnn_shape_count(&places);
    if (y->shape.rank < 1 || y->shape.dim[0] != pixels)
        return wgnn_trace_fail(y->trace, WGNN_UNSUPPORTED, "the output has the shape %s, and so no row for each pixel",
                               wgnn_shape_text(&y->shape).text);
    return wgnn_lazy_regroup(wgnn_lazy_merge(y, 1, y->shape.rank - 1), 0, 1, &places);
}

static wgnn_lazy *as_image(const wgnn_harness_output *o, wgnn_lazy *y, int64_t batch) {
    const int last = y->shape.rank - 1;
    wgnn_shape shape = WGNN_SHAPE(batch, 1, 1, 1);
    if (!y->count || (o->form == WGNN_OUTPUT_IMAGE && o->axis[1] > last))
        return wgnn_trace_fail(y->trace, WGNN_INVALID, "the output has the shape %s", wgnn_shape_text(&y->shape).text);
    if (o->form == WGNN_OUTPUT_IMAGE) {
        for (int i = 0; i < 2; i++) shape.dim[2 + i] = y->shape.dim[o->axis[i]];
        y = wgnn_lazy_move_axis(wgnn_lazy_move_axis(y, o->axis[1], last), o->axis[0], last - 1);
    }
    shape.dim[1] = y->count / wgnn_shape_count(&shape);
    return wgnn_lazy_reshape(wgnn_lazy_cast(y, WGNN_F32), &shape);
}

static wgnn_lazy *join_outputs(const wgnn_harness *h, wgnn_traced *traced, int64_t batch) {
    wgnn_lazy *images[WGNN_TILER_MOST_PORTS] = {as_image(&h->outputs[0], traced->given[0], batch)};
    const wgnn_port *ports = h->model->network.outputs;
    for (size_t i = 1; i < h->output_count; i++) {
        images[i] = as_image(&h->outputs[i], traced->given[i], batch);
        if (traced->trace.status) return images[i];
        const int64_t *first = images[0]->shape.dim, *own = images[i]->shape.dim;
        if (own[2] != first[2] || own[3] != first[3])
            return wgnn_trace_fail(&traced->trace, WGNN_UNSUPPORTED,
                                   "the outputs '%s' and '%s' differ in resolution, so each needs a run of its own",
                                   ports[h->outputs[0].index].name, ports[h->outputs[i].index].name);
    }
    return h->output_count == 1 ? images[0] : wgnn_lazy_concat(images, h->output_count, 1);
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
                                   .promotions = &model->promotions,
                                   .read_back = refuse_readback,
                                   .context = err}};
    wgnn_tracer tracer;
    wgnn_tracer_begin(&tracer, t, &model->network, model->keep_f32);
    wgnn_lazy **in = wgnn_trace_list(t, (int64_t)(graph->in_count + graph->out_count));
    if (!in) return t->status;
    out->input = wgnn_lazy_device(t, WGNN_F32, &WGNN_SHAPE(batch, h->inputs.bands, size[0], size[1]), input);
    for (size_t i = 0; i < h->inputs.count; i++) in[i] = wgnn_tiler_input_from(&h->inputs, i, out->input);
    if (t->status) return t->status;
    wgnn_tracer_bind(&tracer, graph, in);
    wgnn_tracer_graph(&tracer, graph, in + graph->in_count);
    if (t->status) return t->status;
    for (size_t i = 0; i < h->output_count; i++) {
        wgnn_lazy *y = in[graph->in_count + h->outputs[i].index];
        if (!wgnn_lazy_need_tensor(y)) return t->status;
        out->given[i] = h->inputs.per_pixel ? pixels_in_place(y, &out->input->shape) : y;
    }
    if (t->status) return t->status;
    out->output = h->probed < h->output_count ? out->given[h->probed] : join_outputs(h, out, batch);
    return t->status;
}

const wgnn_lazy **wgnn_ancestors_of(const wgnn_lazy *y) {
    const wgnn_lazy **found = (const wgnn_lazy **)wgnn_trace_list(y->trace, y->id + 1);
    if (!found) return NULL;
    found[y->id] = y;
    for (uint32_t id = y->id; id > 0; id--)
        for (size_t i = 0; found[id] && i < found[id]->arg_count; i++) found[found[id]->arg[i]->id] = found[id]->arg[i];
    return found;
}
