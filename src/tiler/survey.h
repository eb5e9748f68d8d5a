// What a model asks of its windows, learnt by tracing it on a few sizes.
#ifndef WGNN_TILER_SURVEY_H
#define WGNN_TILER_SURVEY_H

#include "tiler/reach.h"

// How the model treats one axis, at the sizes that differ from `size` by a multiple of the alignment.
typedef struct wgnn_traits {
    int64_t size, output;
    bool resizable; // Else it takes that size alone.
    wgnn_reach reach;
} wgnn_traits;

typedef struct wgnn_survey {
    wgnn_harness harness;
    wgnn_status status; // A lack of memory, which sticks. Sizes then seem not to work.
    wgnn_traits traits[2];
    int64_t batch; // The smallest that works.
    bool any_batch;
    int64_t bands; // Of the output.
    bool whole_numbers;
    double elements; // Of the largest tensor, for each input pixel.
} wgnn_survey;

wgnn_status wgnn_survey_model(wgnn_survey *s, const wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_error *err);

static inline bool wgnn_traits_are_plain(const wgnn_traits *t) { return t->resizable && !t->reach.obstacle; }

static inline bool wgnn_survey_is_plain(const wgnn_survey *s) {
    return wgnn_traits_are_plain(&s->traits[0]) && wgnn_traits_are_plain(&s->traits[1]);
}

static inline int64_t wgnn_traits_output(const wgnn_traits *t, int64_t size) {
    return t->output + (size - t->size) / t->reach.step.over * t->reach.step.under;
}

// The length of the output for that of the input, or 0 if the model cannot take it.
int64_t wgnn_survey_output(wgnn_survey *s, int axis, int64_t size);
// Whether a window of that size, which is smaller than the one that has these traits, is treated like a part of it.
bool wgnn_survey_shrinks(wgnn_survey *s, int axis, const wgnn_traits *t, int64_t size);
// The same along one axis of a whole raster, which is larger. If not, the survey's own traits are corrected.
bool wgnn_survey_grows(wgnn_survey *s, int axis, const wgnn_traits *t, const int64_t *whole);
// Whether the model gives outputs of the size `output` for a batch of windows of the size `window`.
bool wgnn_survey_confirm(wgnn_survey *s, int64_t batch, const int64_t *window, const int64_t *output);
// The traits at sizes like this one. False unless the model is resizable and free of obstacles there too.
bool wgnn_survey_near(wgnn_survey *s, int axis, int64_t size, wgnn_traits *out);
// Whether the model runs at sizes like this one, but with an obstacle.
bool wgnn_survey_stretches(wgnn_survey *s, int axis, int64_t size);

#endif
