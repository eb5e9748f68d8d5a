#include "tiler/inputs.h"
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

// A port's declared sizes without those of its batch and its time axis. Returns how many there are.
static int other_sizes(const wgnn_port *port, const wgnn_tiler_input *in, int64_t *sizes) {
    if (port->rank < 0) {
        sizes[0] = sizes[1] = sizes[2] = -1;
        return 3;
    }
    int count = 0;
    for (int axis = in->batched; axis < port->rank; axis++)
        if (!in->time_axis || axis != in->time_axis) sizes[count++] = port->dim[axis];
    return count;
}

// Leaves the dates and the channels below 1 where the port does.
static wgnn_status read_port(wgnn_tiler_inputs *all, const wgnn_port *port, const wgnn_tiler_desc *desc,
                             wgnn_error *err) {
    wgnn_tiler_input *in = &all->at[all->count];
    const bool timed = desc->time_axis && (port->rank == 3 || port->rank == 5);
    *in = (wgnn_tiler_input){.type = port->type,
                             .dates = timed ? port->dim[desc->time_axis] : 1,
                             .time_axis = timed ? (int)desc->time_axis : 0,
                             .batched = timed || port->rank != 3};
    int64_t sizes[WGNN_MAX_RANK];
    const int count = other_sizes(port, in, sizes);
    if (count != 1 && count != 3)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "input '%s' has %d axes, so %s", port->name, port->rank,
                         port->rank == 5 ? "time_axis has to say which holds the dates" : "it takes no pixels");
    const bool per_pixel = count == 1;
    if (all->count++ && per_pixel != all->per_pixel)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "input '%s' has %d axes, and another %s; a raster cannot feed both",
                         port->name, port->rank, per_pixel ? "is an image" : "is no image");
    all->per_pixel = per_pixel;
    all->batched &= in->batched;
    all->wide_integers |= !wgnn_dtype_is_float(port->type) && wgnn_dtype_size(port->type) >= 4;
    in->channels_last = per_pixel || desc->channels == WGNN_TILER_CHANNELS_LAST;
    if (!per_pixel && !desc->channels) {
        const int64_t share = desc->bands / (is_open(in->dates) ? wgnn_max(desc->dates, 1) : in->dates);
        in->channels_last = looks_channels_last(sizes, share);
    }
    in->channels = sizes[in->channels_last ? count - 1 : 0];
    if (per_pixel) return WGNN_OK;
    if (in->batched && port->rank > 0) all->declared_batch = wgnn_max(all->declared_batch, port->dim[0]);
    for (int i = 0; i < 2; i++) all->declared[i] = wgnn_max(all->declared[i], sizes[i + !in->channels_last]);
    return WGNN_OK;
}

static bool has_open_bands(const wgnn_tiler_input *in) { return is_open(in->dates) || is_open(in->channels); }

// Settles what a port leaves open, for it to take that many bands.
static wgnn_status fit(wgnn_tiler_input *in, const char *name, int64_t bands, int64_t dates, wgnn_error *err) {
    if (is_open(in->dates)) in->dates = is_open(in->channels) ? dates : bands / in->channels;
    if (is_open(in->channels) && !is_open(in->dates)) in->channels = bands / in->dates;
    if (!has_open_bands(in) && in->dates * in->channels == bands) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%" PRId64 " bands cannot be divided into the dates and channels of input '%s'",
                     bands, name);
}

wgnn_status wgnn_tiler_inputs_find(wgnn_tiler_inputs *out, const wgnn_network *net, const wgnn_tiler_desc *desc,
                                   wgnn_error *err) {
    *out = (wgnn_tiler_inputs){.bands = desc->bands, .batched = true};
    size_t required = 0;
    while (required < net->graph.in_count && !net->inputs[required].optional) required++;
    if (required < 1 || required > WGNN_TILER_MOST_PORTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the model takes %zu inputs, and a raster can feed 1 to %d", required,
                         WGNN_TILER_MOST_PORTS);
    // The inputs that do not say how many bands they take share the rest equally.
    int64_t declared = 0, open = 0;
    for (size_t i = 0; i < required; i++) {
        WGNN_TRY(read_port(out, &net->inputs[i], desc, err));
        const wgnn_tiler_input *in = &out->at[i];
        open += has_open_bands(in);
        if (!has_open_bands(in)) declared += wgnn_min(in->dates, 1 << 24) * wgnn_min(in->channels, 1 << 24);
    }
    const int64_t rest = out->bands - declared;
    const bool fits = open ? rest > 0 && rest % open == 0 : rest == 0;
    if (!fits && required == 1)
        return wgnn_fail(err, WGNN_INVALID, "the model takes %" PRId64 " band%s but the raster has %" PRId64, declared,
                         declared == 1 ? "" : "s", out->bands);
    if (!fits)
        return wgnn_fail(err, WGNN_INVALID,
                         "the model takes %zu inputs, among which the raster's %" PRId64 " bands cannot be divided",
                         required, out->bands);
    int64_t next = 0;
    for (size_t i = 0; i < required; i++) {
        wgnn_tiler_input *in = &out->at[i];
        if (open && has_open_bands(in)) WGNN_TRY(fit(in, net->inputs[i].name, rest / open, desc->dates, err));
        in->first_band = next;
        next += in->dates * in->channels;
    }
    return WGNN_OK;
}

wgnn_lazy *wgnn_tiler_input_from(const wgnn_tiler_inputs *inputs, size_t index, wgnn_lazy *windows) {
    const wgnn_tiler_input *in = &inputs->at[index];
    wgnn_lazy *x = wgnn_lazy_slice(windows, 1, in->first_band, in->dates * in->channels, 1);
    if (inputs->per_pixel) x = wgnn_lazy_merge(wgnn_lazy_move_axis(x, 1, 3), 0, 3);
    if (in->time_axis) x = wgnn_lazy_regroup(x, 1, 1, &WGNN_SHAPE(in->dates, in->channels));
    if (x->trace->status) return x;
    // It is now [batch, date, channel, row, column], less the axes that the input lacks.
    if (in->channels_last) x = wgnn_lazy_move_axis(x, in->time_axis ? 2 : 1, x->shape.rank - 1);
    if (in->time_axis) x = wgnn_lazy_move_axis(x, 1, in->time_axis);
    if (!in->batched) x = wgnn_lazy_squeeze(x, 0);
    if (!in->type) return x;
    if (wgnn_dtype_is_float(in->type)) return wgnn_lazy_cast(x, in->type);
    return wgnn_lazy_saturate(wgnn_lazy_unary("round", x), in->type);
}
