// Making a tiler: checking what is asked for, and describing the layout.
#include "tiler/state.h"
#include <inttypes.h>
#include <math.h>

enum { LARGEST_SIDE = 1 << 30, MOST_BANDS = 1 << 16, LARGEST_TILE = 1 << 15, LARGEST_BATCH = 1 << 12 };

static bool is_pixel_type(wgnn_dtype type) {
    const size_t size = wgnn_dtype_size(type);
    return wgnn_dtype_is_float(type) || (size && size <= 4 && type != WGNN_BOOL);
}

// The number as a pixel of that type holds it.
static double as_stored(wgnn_dtype type, double number) {
    uint64_t pixel = 0;
    wgnn_element_set_float(&pixel, type, 0, number);
    return wgnn_element_float(&pixel, type, 0);
}

static wgnn_status check_range(const char *what, int64_t value, int64_t least, int64_t most, wgnn_error *err) {
    if (value >= least && value <= most) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%s is %" PRId64 ", and has to be from %" PRId64 " to %" PRId64, what, value,
                     least, most);
}

static wgnn_status check_request(wgnn_tiler_desc *d, wgnn_error *err) {
    WGNN_TRY(check_range("the number of rows", d->size[0], 1, LARGEST_SIDE, err));
    WGNN_TRY(check_range("the number of columns", d->size[1], 1, LARGEST_SIDE, err));
    WGNN_TRY(check_range("the number of bands", d->bands, 1, MOST_BANDS, err));
    WGNN_TRY(check_range("the tile", d->tile, 0, LARGEST_TILE, err));
    WGNN_TRY(check_range("the halo", d->halo, WGNN_TILER_NO_HALO, LARGEST_TILE / 4, err));
    WGNN_TRY(check_range("the batch", d->batch, 0, LARGEST_BATCH, err));
    WGNN_TRY(check_range("`missing`", d->missing, 0, WGNN_TILER_NODATA_IN_ANY, err));
    WGNN_TRY(check_range("`channels`", d->channels, 0, WGNN_TILER_CHANNELS_LAST, err));
    WGNN_TRY(check_range("`result`", d->result, 0, WGNN_TILER_THRESHOLD, err));
    WGNN_TRY(check_range("`time_axis`", d->time_axis, 0, 2, err));
    if (d->more_output_count >= WGNN_TILER_MOST_PORTS || (d->more_output_count && !d->more_outputs))
        return wgnn_fail(err, WGNN_INVALID, "`more_outputs` is NULL, or has more than %d", WGNN_TILER_MOST_PORTS - 1);
    if (!is_pixel_type(d->type))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the raster is %s; floats, and integers of up to 32 bits, can be read",
                         wgnn_dtype_name(d->type));
    if (d->output_type && (!is_pixel_type(d->output_type) || d->output_type == WGNN_F16 || d->output_type == WGNN_F64))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the output cannot be %s, only float32 or an integer of up to 32 bits",
                         wgnn_dtype_name(d->output_type));
    if (d->result == WGNN_TILER_THRESHOLD && isnan(d->threshold))
        return wgnn_fail(err, WGNN_INVALID, "the threshold is NaN");
    // No pixel can equal a nodata value that its type does not hold, and those that are not finite are missing anyway.
    const double nodata = as_stored(d->type, d->nodata);
    if (!isfinite(nodata) || (!wgnn_dtype_is_float(d->type) && nodata != d->nodata)) d->missing = WGNN_TILER_NO_NODATA;
    d->nodata = nodata;
    return WGNN_OK;
}

static wgnn_status copy_factors(wgnn_tiler *t, wgnn_error *err) {
    wgnn_tiler_desc *d = &t->desc;
    if (!d->scale && !d->mean && !d->std) return WGNN_OK;
    t->factors = wgnn_alloc(3 * (size_t)d->bands, sizeof *t->factors);
    if (!t->factors) return wgnn_fail_memory(err);
    for (size_t band = 0; band < d->bands; band++) {
        float *f = t->factors + 3 * band;
        const float std = d->std ? d->std[band] : 1;
        f[0] = d->scale ? d->scale[band] : 1;
        f[1] = d->mean ? d->mean[band] : 0;
        f[2] = std == 0 ? INFINITY : 1 / std;
        if (!isfinite(f[0]) || !isfinite(f[1]) || !isfinite(f[2]) || !isfinite(std))
            return wgnn_fail(err, WGNN_INVALID,
                             "a band has the scale %g, the mean %g and the std %g; all have to be finite, and the std "
                             "not 0",
                             f[0], f[1], std);
    }
    return WGNN_OK;
}

static double usual_nodata(wgnn_dtype type) {
    const bool is_signed = type == WGNN_I8 || type == WGNN_I16 || type == WGNN_I32;
    return type == WGNN_F32 ? NAN : ldexp(1, 8 * (int)wgnn_dtype_size(type) - is_signed) - 1;
}

static wgnn_status settle_output(wgnn_tiler_desc *d, const wgnn_shape_analysis *model, wgnn_error *err) {
    const int64_t channels = model->bands;
    const bool classes = d->result == WGNN_TILER_ARGMAX;
    // The last value of a byte is left for nodata.
    const wgnn_dtype class_type = classes && channels > UINT8_MAX ? WGNN_U16 : WGNN_U8;
    if (!d->output_type) d->output_type = d->result == WGNN_TILER_VALUES ? WGNN_F32 : class_type;
    const char *name = wgnn_dtype_name(d->output_type);
    if (classes && channels < 2)
        return wgnn_fail(err, WGNN_INVALID, "the model gives one channel, whose argmax is always 0; %s",
                         model->classes ? "it holds classes already" : "use a threshold");
    if (classes && as_stored(d->output_type, (double)channels - 1) != (double)channels - 1)
        return wgnn_fail(err, WGNN_INVALID, "the model's %" PRId64 " classes do not fit %s", channels, name);
    const bool is_usual = d->output_nodata == 0 && !d->zero_nodata;
    if (is_usual) d->output_nodata = usual_nodata(d->output_type);
    const double held = as_stored(d->output_type, d->output_nodata);
    if (d->output_type == WGNN_F32 ? isinf(held) && !isinf(d->output_nodata) : held != d->output_nodata)
        return wgnn_fail(err, WGNN_INVALID, "the output's nodata value %g does not fit %s", d->output_nodata, name);
    return WGNN_OK;
}

static void describe(wgnn_tiler *t) {
    const wgnn_tiling *tiling = &t->tiling;
    wgnn_tiler_layout *l = &t->layout;
    *l = (wgnn_tiler_layout){.bands = t->desc.result == WGNN_TILER_ARGMAX ? 1 : (uint32_t)t->analysis.bands,
                             .type = t->desc.output_type,
                             .tile = tiling->tile,
                             .batch = tiling->batch,
                             .exact = tiling->exact,
                             .warning = *tiling->warning ? tiling->warning : NULL,
                             .nodata = t->desc.output_nodata,
                             .classes = t->analysis.classes,
                             .fractions = t->analysis.fractions && t->desc.result == WGNN_TILER_VALUES};
    if (t->desc.result != WGNN_TILER_VALUES) l->classes = t->desc.result == WGNN_TILER_ARGMAX ? t->analysis.bands : 2;
    for (int axis = 0; axis < 2; axis++) {
        const wgnn_grid *g = &tiling->grid[axis];
        l->size[axis] = g->length;
        l->finer[axis] = g->stride.den;
        l->coarser[axis] = g->stride.num;
        l->cell[axis] = g->cell;
        l->cells[axis] = g->cells;
        l->window[axis] = g->window;
        l->halo[axis] = tiling->halo[axis];
        l->alignment[axis] = tiling->alignment[axis];
        l->pad_before[axis] = g->pad_before;
        l->pad_after[axis] = g->padded - g->pad_before - g->size;
    }
}

static wgnn_status set_up(wgnn_tiler *t, const wgnn_tiler_desc *desc, wgnn_error *err) {
    wgnn_tiler_desc *d = &t->desc;
    WGNN_TRY(wgnn_desc_copy(d, sizeof *d, desc, err));
    WGNN_TRY(check_request(d, err));
    WGNN_TRY(copy_factors(t, err));
    WGNN_TRY(wgnn_analyse_shapes(&t->analysis, t->model, d, err));
    WGNN_TRY(settle_output(d, &t->analysis, err));
    WGNN_TRY(wgnn_tiling_choose(&t->analysis, d, &t->tiling, err));
    describe(t);
    d->scale = d->mean = d->std = NULL;
    d->output = NULL;
    d->more_outputs = NULL;
    t->running = wgnn_mutex_create();
    if (!t->running) return wgnn_fail_memory(err);
    if (!t->model->dev) return WGNN_OK;
    WGNN_TRY(wgnn_model_enter(t->model, err));
    t->dev = wgnn_device_retain(t->model->dev);
    wgnn_device_leave(t->dev);
    return WGNN_OK;
}

wgnn_status wgnn_tiler_create(wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_tiler **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the tiler: out is NULL");
    *out = NULL;
    if (!model) return wgnn_fail(err, WGNN_INVALID, "the model is NULL");
    wgnn_tiler *t = wgnn_alloc(1, sizeof *t);
    if (!t) return wgnn_fail_memory(err);
    t->model = model;
    const wgnn_status st = set_up(t, desc, err);
    if (st) wgnn_tiler_free(t);
    *out = st ? NULL : t;
    return st;
}

void wgnn_tiler_free(wgnn_tiler *tiler) {
    if (!tiler) return;
    if (tiler->dev && !wgnn_device_enter(tiler->dev, NULL)) {
        wgnn_tiler_program_free(&tiler->program);
        wgnn_device_leave(tiler->dev);
        wgnn_device_close(tiler->dev);
    }
    wgnn_mutex_free(tiler->running);
    wgnn_free(tiler->factors);
    wgnn_free(tiler);
}

const wgnn_tiler_layout *wgnn_tiler_get_layout(const wgnn_tiler *tiler) { return tiler ? &tiler->layout : NULL; }

wgnn_status wgnn_tiler_check_cells(const wgnn_tiler *t, const wgnn_rect *cells, wgnn_error *err) {
    const int64_t *start = cells->start, *size = cells->size, *all = t->layout.cells;
    for (int axis = 0; axis < 2; axis++)
        if (start[axis] < 0 || size[axis] < 1 || size[axis] > all[axis] - start[axis])
            return wgnn_fail(err, WGNN_INVALID,
                             "%" PRId64 " x %" PRId64 " cells from row %" PRId64 ", column %" PRId64
                             " are no part of a grid of %" PRId64 " x %" PRId64,
                             size[0], size[1], start[0], start[1], all[0], all[1]);
    return WGNN_OK;
}

wgnn_status wgnn_tiler_extent(const wgnn_tiler *tiler, const wgnn_rect *cells, wgnn_rect *input, wgnn_rect *output,
                              wgnn_error *err) {
    if (!tiler || !cells) return wgnn_fail(err, WGNN_INVALID, "wgnn_tiler_extent: the tiler or the cells are NULL");
    WGNN_TRY(wgnn_tiler_check_cells(tiler, cells, err));
    wgnn_rect in, out;
    for (int axis = 0; axis < 2; axis++) {
        const wgnn_grid *g = &tiler->tiling.grid[axis];
        const int64_t first = cells->start[axis], last = first + cells->size[axis] - 1;
        const int64_t blended_with = first > 0 && g->ramp ? first - 1 : first;
        const wgnn_interval from = wgnn_grid_read(g, blended_with), to = wgnn_grid_read(g, last);
        // Only the first and the last window overhang the raster by enough for their mirror images to matter.
        in.start[axis] = wgnn_min(from.start, to.start);
        in.size[axis] = wgnn_max(from.start + from.size, to.start + to.size) - in.start[axis];
        out.start[axis] = wgnn_grid_cell(g, first).start;
        out.size[axis] = wgnn_grid_cell(g, last).start + wgnn_grid_cell(g, last).size - out.start[axis];
    }
    if (input) *input = in;
    if (output) *output = out;
    return WGNN_OK;
}
