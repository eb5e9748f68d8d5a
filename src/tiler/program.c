#include "gpu/launch.h"
#include "kernels/index/index.h"
#include "tiler/state.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { THREADS = 128, WIDEST_STRIP = 64 };

// tiler/job.wgsl says what these are.
typedef struct job_words {
    uint32_t origin[2], read_start[2], read_size[2], cell_size[2], own_offset[2], earlier_offset[2], ramp[2];
    uint32_t under_start[2], under_size[2], places[4];
} job_words;
enum { JOB_WORDS = sizeof(job_words) / sizeof(uint32_t) };

static void begin(wgnn_launch *l, const wgnn_tiler *t, const char *shader, wgnn_dtype type) {
    const bool is_signed = type == WGNN_I8 || type == WGNN_I16 || type == WGNN_I32;
    wgnn_launch_begin(l, shader);
    wgnn_launch_define(l, "JOB_WORDS", JOB_WORDS);
    wgnn_launch_define(l, "BYTES", (int64_t)wgnn_dtype_size(type));
    wgnn_launch_define_text(l, "KIND", wgnn_dtype_is_float(type) ? "float" : is_signed ? "signed" : "unsigned");
    wgnn_launch_define(l, "INTERLEAVED", t->desc.interleaved != 0);
    wgnn_launch_whole(l, "jobs", t->program.jobs);
}

static wgnn_status launch(wgnn_launch *l, const wgnn_tiler *t, int64_t each, wgnn_error *err) {
    return wgnn_launch_add_items(l, t->program.plan, t->tiling.batch * each, THREADS, err);
}

static wgnn_status add_unpack(const wgnn_tiler *t, wgnn_buffer *image, wgnn_buffer *valid, wgnn_error *err) {
    const wgnn_tiler_desc *d = &t->desc;
    const wgnn_tiler_program *p = &t->program;
    const wgnn_grid *g = t->tiling.grid;
    wgnn_launch l;
    begin(&l, t, "tiler/unpack", d->type);
    wgnn_launch_whole(&l, "pixels", p->pixels);
    wgnn_launch_whole(&l, "image", image);
    wgnn_launch_whole(&l, "valid", valid);
    wgnn_launch_define(&l, "SCALED", t->factors != NULL);
    if (t->factors) {
        wgnn_buffer *factors = NULL;
        WGNN_TRY(wgnn_plan_constant(p->plan, t->factors, 3 * sizeof(float) * d->bands, NULL, &factors, err));
        wgnn_launch_whole(&l, "factors", factors);
    }
    uint32_t nodata[2] = {0};
    if (d->missing && d->nodata != 0) wgnn_element_set_float(nodata, d->type, 0, d->nodata);
    const bool either_sign = wgnn_dtype_is_float(d->type) && d->nodata == 0;
    wgnn_launch_define_text(&l, "NODATA", (const char *[]){"", "all", "any"}[d->missing]);
    wgnn_launch_param(&l, "nodata_low", nodata[0]);
    wgnn_launch_param(&l, "nodata_high", nodata[1]);
    wgnn_launch_param(&l, "sign_mask", !either_sign ? UINT32_MAX : d->type == WGNN_F16 ? INT16_MAX : INT32_MAX);
    wgnn_launch_define(&l, "MASKED", d->masked != 0);
    wgnn_launch_param(&l, "mask_word", (int64_t)p->mask_start / 4);
    wgnn_launch_param(&l, "window_words", (int64_t)p->window_bytes / 4);
    wgnn_launch_param(&l, "bands", d->bands);
    wgnn_launch_param(&l, "raster_rows", g[0].size);
    wgnn_launch_param(&l, "raster_columns", g[1].size);
    wgnn_launch_param(&l, "columns", g[1].window);
    wgnn_launch_param(&l, "area", g[0].window * g[1].window);
    l.bytes = (double)(wgnn_buffer_size(p->pixels) + wgnn_buffer_size(image));
    return launch(&l, t, g[0].window * g[1].window, err);
}

// The largest f32 that is not above a number, so that comparing with it is comparing with the number.
static float at_most(double number) {
    const float nearest = (float)number;
    return nearest > number ? nextafterf(nearest, -INFINITY) : nearest;
}

static wgnn_status add_finish(const wgnn_tiler *t, wgnn_buffer *outputs, wgnn_buffer *valid, wgnn_error *err) {
    const wgnn_tiler_desc *d = &t->desc;
    const wgnn_tiler_program *p = &t->program;
    wgnn_launch l;
    begin(&l, t, "tiler/finish", d->output_type);
    wgnn_launch_whole(&l, "outputs", p->store ? p->store : outputs);
    wgnn_launch_whole(&l, "valid", valid);
    wgnn_launch_whole(&l, "cells", p->cells);
    wgnn_launch_define(&l, "BLENDED", p->store != NULL);
    wgnn_launch_define_text(&l, "RESULT", (const char *[]){"values", "argmax", "threshold"}[d->result]);
    wgnn_launch_param_float(&l, "threshold", at_most(d->threshold));
    uint32_t nodata = 0;
    wgnn_element_set_float(&nodata, d->output_type, 0, d->output_nodata);
    wgnn_launch_param(&l, "nodata", nodata);
    wgnn_launch_param(&l, "channels", t->analysis.bands);
    wgnn_launch_param(&l, "bands", t->layout.bands);
    for (int axis = 0; axis < 2; axis++) {
        const wgnn_grid *g = &t->tiling.grid[axis];
        const char *name = axis ? "column" : "row";
        wgnn_launch_param(&l, wgnn_launch_text(&l, "output_%ss", name), g->output);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "window_%ss", name), g->window);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "%s_num", name), g->stride.num);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "%s_den", name), g->stride.den);
    }
    wgnn_launch_param(&l, "cell_words", (int64_t)p->cell_bytes / 4);
    l.bytes = (double)(wgnn_buffer_size(outputs) + wgnn_buffer_size(p->cells));
    return launch(&l, t, (int64_t)p->cell_bytes / 4, err);
}

// Each window's output goes to its place in the store.
static wgnn_status add_keep(const wgnn_tiler *t, wgnn_buffer *outputs, int64_t each, wgnn_error *err) {
    const wgnn_tiler_program *p = &t->program;
    const wgnn_view from = wgnn_view_dense(outputs, WGNN_F32, &WGNN_SHAPE(1, t->tiling.batch, each), WGNN_ROW_MAJOR);
    const wgnn_view to = wgnn_view_dense(p->store, WGNN_F32, &WGNN_SHAPE(1, p->kept, each), WGNN_ROW_MAJOR);
    const wgnn_view places = {p->jobs, WGNN_I32, from.shape, offsetof(job_words, places) / 4, {0, JOB_WORDS, 0}};
    return wgnn_plan_put(p->plan, &from, &(wgnn_indices){places}, NULL, &to, err);
}

// Kernels index with 32 bits, so this bounds the buffers of bytes too.
static wgnn_status allocate(const wgnn_tiler *t, bool lasting, int64_t count, int64_t words, wgnn_buffer **out,
                            wgnn_error *err) {
    WGNN_TRY(wgnn_check_tensor_size(&t->analysis.harness.caps, WGNN_I32, &WGNN_SHAPE(count, words), err));
    const uint64_t bytes = 4 * (uint64_t)(count * words);
    return lasting ? wgnn_buffer_create(t->dev, bytes, out, err)
                   : wgnn_plan_temporary(t->program.plan, bytes, out, err);
}

static wgnn_status allocate_lasting(wgnn_tiler *t, int64_t output_words, wgnn_error *err) {
    wgnn_tiler_program *p = &t->program;
    const wgnn_tiler_desc *d = &t->desc;
    const wgnn_grid *g = t->tiling.grid;
    const int64_t batch = t->tiling.batch, area = g[0].window * g[1].window;
    const int64_t cell = wgnn_grid_largest_cell(&g[0]) * wgnn_grid_largest_cell(&g[1]) * t->layout.bands;
    p->mask_start = (size_t)wgnn_round_up(area * d->bands * (int64_t)wgnn_dtype_size(d->type), 4);
    p->window_bytes = p->mask_start + (d->masked ? (size_t)wgnn_round_up(area, 4) : 0);
    p->cell_bytes = (size_t)wgnn_round_up(cell * (int64_t)wgnn_dtype_size(d->output_type), 4);
    WGNN_TRY(allocate(t, true, batch, JOB_WORDS, &p->jobs, err));
    WGNN_TRY(allocate(t, true, batch, (int64_t)p->window_bytes / 4, &p->pixels, err));
    WGNN_TRY(allocate(t, true, batch, (int64_t)p->cell_bytes / 4, &p->cells, err));
    p->strip = g[1].cells;
    if (!g[0].ramp && !g[1].ramp) return WGNN_OK;
    // A strip's row starts one window further left, and the window above that one is needed too.
    const int64_t affordable = t->tiling.budget / 2 / (4 * output_words) - 2 - batch;
    p->strip = wgnn_min(p->strip, wgnn_min(wgnn_max(affordable, 2), WIDEST_STRIP));
    p->kept = p->strip + 2 + batch;
    return allocate(t, true, p->kept, output_words, &p->store, err);
}

static wgnn_status record(wgnn_tiler *t, wgnn_traced *traced, wgnn_error *err) {
    wgnn_tiler_program *p = &t->program;
    const wgnn_grid *g = t->tiling.grid;
    const int64_t batch = t->tiling.batch, area = g[0].window * g[1].window;
    const int64_t output_words = t->analysis.bands * g[0].output * g[1].output;
    wgnn_buffer *image = NULL, *valid = NULL, *outputs = NULL;
    WGNN_TRY(wgnn_plan_create(t->dev, &p->plan, err));
    WGNN_TRY(allocate(t, false, batch, area * t->desc.bands, &image, err));
    WGNN_TRY(allocate(t, false, batch, area, &valid, err));
    WGNN_TRY(allocate(t, false, batch, output_words, &outputs, err));
    WGNN_TRY(allocate_lasting(t, output_words, err));
    WGNN_TRY(add_unpack(t, image, valid, err));
    WGNN_TRY(wgnn_harness_trace(&t->analysis.harness, batch, t->layout.window, image, traced, err));
    WGNN_TRY(wgnn_lower(&traced->trace, p->plan, &(wgnn_root){traced->output, outputs}, 1, &p->lowered));
    if (p->store) WGNN_TRY(add_keep(t, outputs, output_words, err));
    WGNN_TRY(add_finish(t, outputs, valid, err));
    WGNN_TRY(wgnn_plan_finish(p->plan, err));
    wgnn_buffer *port = wgnn_plan_used_report_port(p->plan);
    if (!port) return WGNN_OK;
    static const wgnn_plan_report clean;
    WGNN_TRY(wgnn_buffer_upload(t->dev, &clean, sizeof clean, &p->report, err));
    wgnn_port_bind(port, p->report, 0);
    return WGNN_OK;
}

wgnn_status wgnn_tiler_program_create(wgnn_tiler *t, wgnn_error *err) {
    wgnn_traced traced = {0};
    const wgnn_status st = record(t, &traced, err);
    wgnn_arena_free(&traced.trace.arena);
    if (!st) return WGNN_OK;
    wgnn_tiler_program_free(&t->program);
    wgnn_error_prefix(err, "with a batch of %" PRId64 ", windows of %" PRId64 " x %" PRId64 " and a halo of %" PRId64,
                      t->tiling.batch, t->layout.window[0], t->layout.window[1],
                      wgnn_max(t->tiling.halo[0], t->tiling.halo[1]));
    return st;
}

void wgnn_tiler_program_free(wgnn_tiler_program *p) {
    wgnn_plan_destroy(p->plan);
    wgnn_lowered_release(&p->lowered);
    wgnn_buffer *buffers[] = {p->jobs, p->pixels, p->cells, p->report, p->store};
    for (size_t i = 0; i < WGNN_COUNT(buffers); i++) wgnn_buffer_release(buffers[i]);
    *p = (wgnn_tiler_program){0};
}

wgnn_status wgnn_tiler_upload(const wgnn_tiler *t, size_t index, const wgnn_tiler_job *job, const uint8_t *window,
                              wgnn_error *err) {
    const wgnn_tiler_program *p = &t->program;
    const wgnn_grid *g = t->tiling.grid;
    const size_t area = (size_t)(wgnn_grid_read(&g[0], job->cell[0]).size * wgnn_grid_read(&g[1], job->cell[1]).size);
    const uint64_t start = index * p->window_bytes;
    WGNN_TRY(wgnn_buffer_write(p->pixels, start, window, area * t->desc.bands * wgnn_dtype_size(t->desc.type), err));
    if (!t->desc.masked) return WGNN_OK;
    return wgnn_buffer_write(p->pixels, start + p->mask_start, window + p->mask_start, area, err);
}

static job_words describe(const wgnn_tiler *t, const wgnn_tiler_job *job) {
    job_words w = {0};
    memcpy(w.places, job->places, sizeof w.places);
    for (int axis = 0; axis < 2; axis++) {
        const wgnn_grid *g = &t->tiling.grid[axis];
        const int64_t i = job->cell[axis], origin = wgnn_grid_origin(g, i);
        const wgnn_interval read = wgnn_grid_read(g, i), under = wgnn_grid_under(g, i, 0);
        w.origin[axis] = (uint32_t)origin;
        w.read_start[axis] = (uint32_t)read.start;
        w.read_size[axis] = (uint32_t)read.size;
        w.cell_size[axis] = job->wanted ? (uint32_t)wgnn_grid_cell(g, i).size : 0;
        w.own_offset[axis] = (uint32_t)wgnn_grid_offset(g, i, i);
        w.earlier_offset[axis] = i ? (uint32_t)wgnn_grid_offset(g, i, i - 1) : 0;
        w.ramp[axis] = i ? (uint32_t)g->ramp : 0;
        w.under_start[axis] = (uint32_t)(under.start - origin);
        w.under_size[axis] = (uint32_t)under.size;
    }
    return w;
}

wgnn_status wgnn_tiler_submit(const wgnn_tiler *t, const wgnn_tiler_job *jobs, size_t count, wgnn_error *err) {
    const wgnn_tiler_program *p = &t->program;
    job_words *words = wgnn_alloc((size_t)t->tiling.batch, sizeof *words);
    if (!words) return wgnn_fail_memory(err);
    for (size_t i = 0; i < (size_t)t->tiling.batch; i++) {
        words[i].places[0] = (uint32_t)p->kept; // Out of range, so that a window that is absent is not kept.
        if (i < count) words[i] = describe(t, &jobs[i]);
    }
    const wgnn_status st = wgnn_buffer_write(p->jobs, 0, words, (size_t)t->tiling.batch * sizeof *words, err);
    wgnn_free(words);
    return st ? st : wgnn_plan_submit(p->plan, err);
}

wgnn_status wgnn_tiler_download(const wgnn_tiler *t, const wgnn_tiler_job *jobs, size_t count, uint8_t *cells,
                                const char **overflowed, wgnn_error *err) {
    const wgnn_tiler_program *p = &t->program;
    const wgnn_grid *g = t->tiling.grid;
    wgnn_read *reads = wgnn_alloc(count + 1, sizeof *reads);
    if (!reads) return wgnn_fail_memory(err);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t area = wgnn_grid_cell(&g[0], jobs[i].cell[0]).size * wgnn_grid_cell(&g[1], jobs[i].cell[1]).size;
        const size_t bytes = (size_t)area * t->layout.bands * wgnn_dtype_size(t->layout.type);
        if (jobs[i].wanted) reads[used++] = (wgnn_read){p->cells, i * p->cell_bytes, cells + i * p->cell_bytes, bytes};
    }
    wgnn_plan_report report = {0};
    if (p->report) reads[used++] = (wgnn_read){p->report, 0, &report, sizeof report};
    const wgnn_status st = wgnn_buffers_read(t->dev, reads, used, err);
    wgnn_free(reads);
    return st ? st : wgnn_lowered_check(&p->lowered, p->plan, &report, overflowed, err);
}
