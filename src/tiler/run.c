// A run is three stages that overlap. Readers fill a ring of windows; a driver takes those in order, gathers the ones
// that have data into batches and runs them; and the caller's thread writes the finished batches, which are a ring too.
#include "tiler/missing.h"
#include "tiler/state.h"
#include "tiler/traversal.h"
#include <assert.h>
#include <inttypes.h>

enum { MOST_READERS = 64, RING_BYTES = 256 << 20, BATCHES = 3, MOST_IDLE_VISITS = 64 };

typedef struct window {
    bool ready;
    wgnn_visit visit;
    bool needed; // There is data under its cell or under the ramps that it feeds.
    uint8_t *data;
} window;

typedef struct batch {
    size_t count;
    wgnn_tiler_job *jobs;
    int64_t *turns;   // Of each job, among all the visits.
    int64_t end_turn; // The visits before this one that have no job have no data.
    uint8_t *cells;
} batch;

typedef struct run {
    wgnn_tiler *tiler;
    wgnn_tiler_run_desc desc;
    wgnn_traversal order; // At its start.
    size_t window_count;
    window *windows;
    batch batches[BATCHES];

    wgnn_monitor *monitor; // Guards the rest, and whether a window is ready.
    const char *overflowed;
    int64_t delivered; // The turns that have been written, by this attempt or an earlier one.
    wgnn_error error;
    wgnn_traversal reading;
    uint32_t readers_started;
    int64_t claimed, taken;    // Visits.
    int64_t finished, written; // Batches.
    bool driven;               // No more will be finished.

    // The driver's own. For the latest visits, by their turn, the places in the store.
    int64_t submitted, computed;
    size_t place_count;
    uint32_t *places;
} run;

static void stop(run *r, const wgnn_error *why) {
    wgnn_monitor_enter(r->monitor);
    if (!r->error.status) r->error = *why;
    wgnn_monitor_announce(r->monitor);
    wgnn_monitor_leave(r->monitor);
}

static wgnn_status callback_failed(wgnn_error *err, const char *doing, const wgnn_rect *rect) {
    return wgnn_fail(err, WGNN_IO, "%s %" PRId64 " x %" PRId64 " pixels at row %" PRId64 ", column %" PRId64 " failed",
                     doing, rect->size[0], rect->size[1], rect->start[0], rect->start[1]);
}

static wgnn_rect rect_of(wgnn_interval rows, wgnn_interval columns) {
    return (wgnn_rect){{rows.start, columns.start}, {rows.size, columns.size}};
}

static size_t area_of(const wgnn_rect *rect) { return (size_t)(rect->size[0] * rect->size[1]); }

static wgnn_status refuse_rounding(wgnn_error *err, const char *verb) {
    return wgnn_fail(err, WGNN_UNSUPPORTED,
                     "the model %s an integer of 2^24 or more, and pixels pass through float32, which would round it",
                     verb);
}

static bool cell_may_be_rounded(const wgnn_tiler *t, const uint8_t *cell, const wgnn_rect *rect) {
    const wgnn_tiler_desc as_raster = {.bands = t->layout.bands,
                                       .type = t->layout.type,
                                       .nodata = t->layout.nodata,
                                       .missing = WGNN_TILER_NODATA_IN_ALL,
                                       .interleaved = t->desc.interleaved};
    const bool wide = t->analysis.wide_integers && t->desc.result == WGNN_TILER_VALUES && t->layout.classes <= 0;
    return wide && wgnn_pixels_exceed_f32(&as_raster, cell, NULL, area_of(rect));
}

static wgnn_status read_window(const run *r, uint32_t reader, window *w, wgnn_error *err) {
    const wgnn_tiler *t = r->tiler;
    const wgnn_grid *g = t->tiling.grid;
    const int64_t *cell = w->visit.cell;
    const wgnn_rect rect = rect_of(wgnn_grid_read(&g[0], cell[0]), wgnn_grid_read(&g[1], cell[1]));
    uint8_t *mask = t->desc.masked ? w->data + t->program.mask_start : NULL;
    if (r->desc.read(r->desc.context, reader, &rect, w->data, mask)) return callback_failed(err, "reading", &rect);
    const bool may_round =
        t->analysis.harness.inputs.wide_integers && wgnn_dtype_size(t->desc.type) >= 4 && !t->factors;
    if (may_round && wgnn_pixels_exceed_f32(&t->desc, w->data, mask, area_of(&rect)))
        return refuse_rounding(err, "takes");
    const wgnn_rect own = rect_of(wgnn_grid_under(&g[0], cell[0], 0), wgnn_grid_under(&g[1], cell[1], 0));
    const wgnn_rect fed =
        rect_of(wgnn_grid_under(&g[0], cell[0], g[0].ramp), wgnn_grid_under(&g[1], cell[1], g[1].ramp));
    w->needed = wgnn_pixels_have_data(&t->desc, w->data, mask, &rect, &own);
    w->visit.wanted &= w->needed;
    if (!w->needed && t->program.store) w->needed = wgnn_pixels_have_data(&t->desc, w->data, mask, &rect, &fed);
    return WGNN_OK;
}

static void read_all(void *context) {
    run *r = context;
    wgnn_monitor_enter(r->monitor);
    const uint32_t reader = r->readers_started++;
    while (!r->error.status && r->reading.count) {
        if (r->claimed - r->taken == (int64_t)r->window_count) {
            wgnn_monitor_wait(r->monitor);
            continue;
        }
        window *w = &r->windows[(size_t)r->claimed++ % r->window_count];
        wgnn_traversal_next(&r->reading, &w->visit);
        wgnn_monitor_leave(r->monitor);
        wgnn_error why;
        if (read_window(r, reader, w, &why)) stop(r, &why);
        wgnn_monitor_enter(r->monitor);
        w->ready = true;
        wgnn_monitor_announce(r->monitor);
    }
    wgnn_monitor_leave(r->monitor);
}

// The next window in order. NULL at the end, and once the run has failed.
static window *await_window(run *r) {
    window *w = &r->windows[(size_t)r->taken % r->window_count];
    wgnn_monitor_enter(r->monitor);
    while (!r->error.status && !w->ready && (r->reading.count || r->taken < r->claimed)) wgnn_monitor_wait(r->monitor);
    if (r->error.status || !w->ready) w = NULL;
    wgnn_monitor_leave(r->monitor);
    return w;
}

// Counts one more thing as done, for another stage to see.
static void advance(run *r, int64_t *counter, window *freed) {
    wgnn_monitor_enter(r->monitor);
    ++*counter;
    if (freed) freed->ready = false;
    wgnn_monitor_announce(r->monitor);
    wgnn_monitor_leave(r->monitor);
}

static wgnn_status add_job(run *r, batch *b, const window *w, wgnn_error *err) {
    const wgnn_tiler *t = r->tiler;
    assert((int64_t)b->count < t->tiling.batch);
    wgnn_tiler_job *job = &b->jobs[b->count];
    *job = (wgnn_tiler_job){.cell = {w->visit.cell[0], w->visit.cell[1]}, .wanted = w->visit.wanted};
    if (t->program.store) {
        // The place of a neighbour that did not run is stale, and only pixels that are missing would look there.
        const int64_t back[] = {0, 1, w->visit.width, w->visit.width + 1}, count = (int64_t)r->place_count;
        r->places[r->taken % count] = (uint32_t)(r->computed++ % t->program.kept);
        for (size_t i = 0; i < WGNN_COUNT(back); i++) job->places[i] = r->places[(r->taken + count - back[i]) % count];
    }
    b->turns[b->count] = r->taken;
    WGNN_TRY(wgnn_device_enter(t->dev, err));
    const wgnn_status st = wgnn_tiler_upload(t, b->count++, job, w->data, err);
    wgnn_device_leave(t->dev);
    return st;
}

// Uploads windows until the batch is full. A long stretch without data ends it early, so that the writer hears of that.
// *more is false if this was the last.
static wgnn_status gather(run *r, batch *b, bool *more, wgnn_error *err) {
    wgnn_monitor_enter(r->monitor);
    while (!r->error.status && r->submitted - r->written == BATCHES) wgnn_monitor_wait(r->monitor);
    *more = !r->error.status;
    wgnn_monitor_leave(r->monitor);
    if (!*more) return wgnn_fail(err, WGNN_IO, "the run has failed");
    b->count = 0;
    for (int idle = 0; (int64_t)b->count < r->tiler->tiling.batch && idle < MOST_IDLE_VISITS;) {
        window *w = await_window(r);
        *more = w;
        if (!w) break;
        if (w->needed) WGNN_TRY(add_job(r, b, w, err));
        idle += !w->needed;
        advance(r, &r->taken, w);
    }
    b->end_turn = r->taken;
    return WGNN_OK;
}

// Collects the batch that is running, if there is one, and starts the next, if there is one.
static wgnn_status exchange(run *r, const batch *next, wgnn_error *err) {
    const wgnn_tiler *t = r->tiler;
    const batch *running = r->finished < r->submitted ? &r->batches[r->finished % BATCHES] : NULL;
    WGNN_TRY(wgnn_device_enter(t->dev, err));
    wgnn_status st = WGNN_OK;
    if (running && running->count)
        st = wgnn_tiler_download(t, running->jobs, running->count, running->cells, &r->overflowed, err);
    if (!st && next && next->count) st = wgnn_tiler_submit(t, next->jobs, next->count, err);
    wgnn_device_leave(t->dev);
    if (!st && running) advance(r, &r->finished, NULL);
    r->submitted++;
    return st;
}

static wgnn_status drive(run *r, wgnn_error *err) {
    for (bool more = true; more;) {
        batch *b = &r->batches[r->submitted % BATCHES];
        WGNN_TRY(gather(r, b, &more, err));
        WGNN_TRY(exchange(r, b, err));
    }
    return exchange(r, NULL, err);
}

static void drive_all(void *context) {
    run *r = context;
    wgnn_error why;
    if (drive(r, &why)) stop(r, &why);
    wgnn_monitor_enter(r->monitor);
    r->driven = true;
    wgnn_monitor_announce(r->monitor);
    wgnn_monitor_leave(r->monitor);
}

// NULL at the end, and once the run has failed.
static const batch *await_batch(run *r) {
    wgnn_monitor_enter(r->monitor);
    while (!r->error.status && !r->driven && r->written == r->finished) wgnn_monitor_wait(r->monitor);
    const batch *b = r->error.status || r->written == r->finished ? NULL : &r->batches[r->written % BATCHES];
    wgnn_monitor_leave(r->monitor);
    return b;
}

static wgnn_status write_all(run *r, wgnn_error *err) {
    const wgnn_grid *g = r->tiler->tiling.grid;
    wgnn_traversal order = r->order;
    int64_t turn = 0;
    for (const batch *b = await_batch(r); b; b = await_batch(r)) {
        wgnn_visit visit;
        for (size_t next = 0; turn < b->end_turn && wgnn_traversal_next(&order, &visit); turn++) {
            const bool ran = next < b->count && b->turns[next] == turn;
            const uint8_t *cell = ran && b->jobs[next].wanted ? b->cells + next * r->tiler->program.cell_bytes : NULL;
            next += ran;
            if (turn < r->delivered) continue;
            r->delivered++;
            const wgnn_rect rect = rect_of(wgnn_grid_cell(&g[0], visit.cell[0]), wgnn_grid_cell(&g[1], visit.cell[1]));
            if (cell && cell_may_be_rounded(r->tiler, cell, &rect)) return refuse_rounding(err, "gives");
            if (visit.wanted && r->desc.write(r->desc.context, &rect, cell))
                return callback_failed(err, "writing", &rect);
        }
        advance(r, &r->written, NULL);
    }
    return WGNN_OK;
}

static bool allocate_rings(run *r) {
    const wgnn_tiler_program *p = &r->tiler->program;
    const size_t jobs = (size_t)r->tiler->tiling.batch;
    const int64_t affordable = wgnn_max(RING_BYTES / (int64_t)p->window_bytes, 2);
    r->window_count = (size_t)wgnn_min((int64_t)(r->desc.readers + jobs), affordable);
    r->place_count = p->store ? (size_t)p->strip + 3 : 0;
    r->monitor = wgnn_monitor_create();
    r->places = wgnn_alloc(r->place_count, sizeof *r->places);
    r->windows = wgnn_alloc(r->window_count, sizeof *r->windows);
    if (!r->monitor || !r->places || !r->windows) return false;
    for (size_t i = 0; i < r->window_count; i++) {
        r->windows[i].data = wgnn_alloc(p->window_bytes, 1);
        if (!r->windows[i].data) return false;
    }
    for (batch *b = r->batches; b < r->batches + BATCHES; b++) {
        b->jobs = wgnn_alloc(jobs, sizeof *b->jobs);
        b->turns = wgnn_alloc(jobs, sizeof *b->turns);
        b->cells = wgnn_alloc(jobs, p->cell_bytes);
        if (!b->jobs || !b->turns || !b->cells) return false;
    }
    return true;
}

static void free_rings(run *r) {
    for (size_t i = 0; r->windows && i < r->window_count; i++) wgnn_free(r->windows[i].data);
    for (batch *b = r->batches; b < r->batches + BATCHES; b++) {
        wgnn_free(b->jobs);
        wgnn_free(b->turns);
        wgnn_free(b->cells);
    }
    wgnn_free(r->windows);
    wgnn_free(r->places);
    wgnn_monitor_free(r->monitor);
}

static wgnn_status run_stages(run *r, wgnn_error *err) {
    wgnn_thread *threads[MOST_READERS + 1];
    const size_t count = 1 + (size_t)wgnn_min((int64_t)r->desc.readers, (int64_t)r->window_count);
    wgnn_error why;
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; i < count; i++) {
        threads[i] = st ? NULL : wgnn_thread_start(i ? read_all : drive_all, r);
        if (!threads[i]) st = wgnn_fail(&why, WGNN_OUT_OF_MEMORY, "out of host memory or threads");
    }
    if (st || write_all(r, &why)) stop(r, &why);
    for (size_t i = 0; i < count; i++) wgnn_thread_join(threads[i]);
    if (r->error.status && err) *err = r->error;
    return r->error.status;
}

static wgnn_status attempt(run *r, wgnn_error *err) {
    wgnn_tiler *t = r->tiler;
    const wgnn_tiler_run_desc *desc = &r->desc;
    WGNN_TRY(wgnn_device_enter(t->dev, err));
    wgnn_status st = t->program.plan ? WGNN_OK : wgnn_tiler_program_create(t, err);
    wgnn_device_leave(t->dev);
    if (st) return st;
    const wgnn_grid *g = t->tiling.grid;
    const wgnn_rect everything = {{0, 0}, {g[0].cells, g[1].cells}};
    r->order = r->reading = (wgnn_traversal){.regions = desc->regions ? desc->regions : &everything,
                                             .count = desc->regions ? desc->region_count : 1,
                                             .strip = t->program.strip,
                                             .blended = {g[0].ramp > 0, g[1].ramp > 0}};
    st = allocate_rings(r) ? run_stages(r, err) : wgnn_fail_memory(err);
    free_rings(r);
    return st;
}

// After an overflow in f16 the run starts again, since blending needs the earlier windows, but writes no cell twice.
static wgnn_status run_alone(wgnn_tiler *t, const wgnn_tiler_run_desc *desc, wgnn_error *err) {
    run r = {0};
    for (int promotions = 0;; promotions++) {
        wgnn_error failure;
        r = (run){.tiler = t, .desc = *desc, .delivered = r.delivered};
        if (!attempt(&r, &failure)) return WGNN_OK;
        WGNN_TRY(wgnn_device_enter(t->dev, err));
        wgnn_tiler_program_free(&t->program); // Its report may not be clean.
        const bool again = r.overflowed && !wgnn_promote(&t->model->promotions, r.overflowed, promotions, &failure);
        wgnn_device_leave(t->dev);
        if (again) continue;
        if (err) *err = failure;
        return failure.status;
    }
}

wgnn_status wgnn_tiler_run(wgnn_tiler *tiler, const wgnn_tiler_run_desc *desc, wgnn_error *err) {
    if (!tiler) return wgnn_fail(err, WGNN_INVALID, "the tiler is NULL");
    wgnn_tiler_run_desc d;
    WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    if (!d.read || !d.write) return wgnn_fail(err, WGNN_INVALID, "a run needs a callback to read and one to write");
    if (!d.regions && d.region_count) return wgnn_fail(err, WGNN_INVALID, "the list of regions is NULL");
    for (size_t i = 0; i < d.region_count; i++) WGNN_TRY(wgnn_tiler_check_cells(tiler, &d.regions[i], err));
    if (!d.readers) d.readers = 1;
    if (d.readers > MOST_READERS) d.readers = MOST_READERS;
    // In a forked child this fails, where the lock below might never be free.
    WGNN_TRY(wgnn_model_enter(tiler->model, err));
    wgnn_device_leave(tiler->dev);
    wgnn_mutex_lock(tiler->running);
    const wgnn_status st = run_alone(tiler, &d, err);
    wgnn_mutex_unlock(tiler->running);
    return st;
}
