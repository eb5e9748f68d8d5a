// Going over a run's path again: to repeat it, to time its dispatches or to describe them.
#include "model/model.h"
#include <math.h>
#include <string.h>

typedef wgnn_status plan_action(wgnn_model *model, const wgnn_segment *segment, wgnn_error *err);

// A loop's last iteration stands for all of them.
static wgnn_status each_plan(const wgnn_execution *e, plan_action *action, bool every_iteration, wgnn_error *err) {
    for (const wgnn_path_entry *entry = e->path.at; entry < e->path.at + e->path.count; entry++) {
        if (entry->segment->plan) {
            wgnn_execution_bind(e, entry);
            WGNN_TRY(action(e->model, entry->segment, err));
        }
        for (int64_t i = 0; i < entry->iterations && (every_iteration || !i); i++)
            WGNN_TRY(each_plan(entry->body, action, every_iteration, err));
    }
    return WGNN_OK;
}

static wgnn_status submit(wgnn_model *model, const wgnn_segment *segment, wgnn_error *err) {
    (void)model;
    return wgnn_plan_submit(segment->plan, err);
}

// Another thread's run may drop the plan while its rows are being read, so they have their own text.
static bool copy_text(wgnn_arena *arena, const char **text) {
    *text = wgnn_arena_string(arena, *text, strlen(*text));
    return *text;
}

static wgnn_status profile(wgnn_model *model, const wgnn_segment *segment, wgnn_error *err) {
    enum { RUNS = 15 };
    const wgnn_timing *rows = NULL;
    size_t count = 0;
    const bool slow = wgnn_device_caps(model->dev)->adapter.kind == WGNN_ADAPTER_SOFTWARE;
    WGNN_TRY(wgnn_plan_profile(segment->plan, slow ? 1 : RUNS, &rows, &count, err));
    for (size_t i = 0; i < count; i++) {
        wgnn_timing row = rows[i];
        if (!copy_text(&model->timing_text, &row.layer) || !copy_text(&model->timing_text, &row.kernel) ||
            !WGNN_LIST_PUSH(model->timings, row))
            return wgnn_fail_memory(err);
    }
    return WGNN_OK;
}

static wgnn_status repeat(wgnn_model *model, plan_action *action, wgnn_error *err) {
    wgnn_device_settle(model->dev, NULL, WGNN_USE_DOWNLOAD);
    wgnn_execution *e = model->last_run;
    if (!e) return wgnn_fail(err, WGNN_INVALID, "there is no successful run to repeat");
    if (e->outdated)
        return wgnn_fail(err, WGNN_INVALID,
                         "a tensor of the last run has been written since, so it cannot be repeated");
    model->last_run = NULL; // Or it might be dropped to make room for its own commands.
    wgnn_status st = each_plan(e, action, true, err);
    if (!st) st = wgnn_device_wait(model->dev, err);
    model->last_run = e;
    return st;
}

wgnn_status wgnn_model_replay(wgnn_model *model, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    const wgnn_status st = repeat(model, submit, err);
    wgnn_device_leave(model->dev);
    return st;
}

wgnn_status wgnn_model_profile(wgnn_model *model, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    model->timings.count = 0;
    wgnn_arena_free(&model->timing_text);
    const wgnn_status st = repeat(model, profile, err);
    if (st) model->timings.count = 0;
    wgnn_device_leave(model->dev);
    return st;
}

const wgnn_timing *wgnn_model_timing(const wgnn_model *model, size_t index) {
    return model && index < model->timings.count ? &model->timings.at[index] : NULL;
}

wgnn_status wgnn_model_run_aside(const wgnn_execution *options, const wgnn_array *inputs, size_t count,
                                 wgnn_execution **out) {
    const wgnn_run_desc desc = {.arrays = inputs, .array_count = count};
    wgnn_device_settle(options->model->dev, NULL, WGNN_USE_DOWNLOAD);
    wgnn_execution *e = *out = wgnn_execution_create(options);
    if (!e) return wgnn_fail_memory(options->err);
    WGNN_TRY(wgnn_execution_request_outputs(e, &desc));
    WGNN_TRY(wgnn_execution_take_inputs(e, &desc));
    for (int promotions = 0;; promotions++) {
        const wgnn_status st = wgnn_execution_advance(e, INFINITY);
        if (!e->overflowed) return st;
        WGNN_TRY(wgnn_promote(&e->model->promotions, e->overflowed, promotions, e->err));
        WGNN_TRY(wgnn_execution_rewind(e));
    }
}

static wgnn_status describe(wgnn_model *model, const wgnn_segment *segment, wgnn_error *err) {
    wgnn_arena *arena = &model->dispatch_text;
    uint32_t code = 0;
    const wgnn_timing *about = NULL;
    for (size_t i = 0; (about = wgnn_plan_dispatch(segment->plan, i, &code)); i++) {
        wgnn_dispatch_info row = *segment->lowered.layers.at[code - 1].about;
        row.layer = about->layer;
        row.kernel = about->kernel;
        row.sources = wgnn_arena_copy(arena, row.sources, row.source_count * sizeof *row.sources);
        const char **texts[] = {&row.layer, &row.kernel, &row.epilogue, &row.inputs, &row.output};
        bool copied = row.sources;
        for (size_t t = 0; t < WGNN_COUNT(texts); t++) copied = copied && copy_text(arena, texts[t]);
        if (!copied || !WGNN_LIST_PUSH(model->dispatches, row)) return wgnn_fail_memory(err);
    }
    return WGNN_OK;
}

wgnn_status wgnn_model_describe_plan(wgnn_model *model, const wgnn_array *inputs, size_t input_count, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    wgnn_error failure;
    wgnn_execution *e = NULL;
    model->dispatches.count = 0;
    wgnn_arena_free(&model->dispatch_text);
    const wgnn_execution options = {.model = model, .precision = model->precision, .describing = true, .err = &failure};
    wgnn_status st = wgnn_model_run_aside(&options, inputs, input_count, &e);
    if (!st) st = each_plan(e, describe, false, &failure);
    if (st) model->dispatches.count = 0;
    if (st && err) *err = failure;
    wgnn_execution_free(e);
    wgnn_segments_trim(model);
    wgnn_device_leave(model->dev);
    return st;
}

const wgnn_dispatch_info *wgnn_model_dispatch(const wgnn_model *model, size_t index) {
    return model && index < model->dispatches.count ? &model->dispatches.at[index] : NULL;
}
