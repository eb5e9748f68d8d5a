// Shape analysis: what a model asks of its windows, learnt by tracing it on a few sizes.
#ifndef WGNN_TILER_SHAPE_ANALYSIS_H
#define WGNN_TILER_SHAPE_ANALYSIS_H

#include "tiler/receptive_field.h"

// How the model treats one axis, at the sizes that differ from `size` by a multiple of the alignment.
typedef struct wgnn_axis_traits {
    int64_t size, output;
    bool resizable; // Else it takes that size alone.
    wgnn_receptive_field field;
} wgnn_axis_traits;

typedef struct wgnn_shape_analysis {
    wgnn_harness harness;
    wgnn_status status; // A lack of memory, which sticks. Sizes then seem not to work.
    wgnn_axis_traits traits[2];
    int64_t batch; // The smallest that works.
    bool any_batch;
    int64_t bands;      // Of the output.
    int64_t classes;    // As in wgnn_tiler_layout.
    bool fractions;     // Likewise.
    bool discrete;      // Some output holds classes or integers, which cannot be blended.
    bool wide_integers; // Some output holds integers that an f32 may not.
    double elements;    // Of the largest tensor, for each input pixel.
} wgnn_shape_analysis;

wgnn_status wgnn_analyse_shapes(wgnn_shape_analysis *s, const wgnn_model *model, const wgnn_tiler_desc *desc,
                                wgnn_error *err);

// A local model works at many sizes and has a bounded receptive field, so windows can give the whole image's result.
static inline bool wgnn_traits_are_local(const wgnn_axis_traits *t) { return t->resizable && !t->field.obstacle; }

static inline bool wgnn_analysis_is_local(const wgnn_shape_analysis *s) {
    return wgnn_traits_are_local(&s->traits[0]) && wgnn_traits_are_local(&s->traits[1]);
}

static inline int64_t wgnn_traits_output(const wgnn_axis_traits *t, int64_t size) {
    return t->output + (size - t->size) / t->field.stride.num * t->field.stride.den;
}

// The length of the output for that of the input, or 0 if the model cannot take it.
int64_t wgnn_analysis_output(wgnn_shape_analysis *s, int axis, int64_t size);
// Whether a window of that size, which is smaller than the one that has these traits, is treated like a part of it.
bool wgnn_analysis_shrinks(wgnn_shape_analysis *s, int axis, const wgnn_axis_traits *t, int64_t size);
// The same along one axis of a whole raster, which is larger. If not, the analysis's own traits are corrected.
bool wgnn_analysis_grows(wgnn_shape_analysis *s, int axis, const wgnn_axis_traits *t, const int64_t *whole);
// Whether the model gives outputs of the size `output` for a batch of windows of the size `window`.
bool wgnn_analysis_confirm(wgnn_shape_analysis *s, int64_t batch, const int64_t *window, const int64_t *output);
// The traits at sizes like this one. False unless the model is resizable and free of obstacles there too.
bool wgnn_analysis_near(wgnn_shape_analysis *s, int axis, int64_t size, wgnn_axis_traits *out);
// Whether the model runs at sizes like this one, but with an obstacle.
bool wgnn_analysis_stretches(wgnn_shape_analysis *s, int axis, int64_t size);

#endif
