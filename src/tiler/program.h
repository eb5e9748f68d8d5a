// The work on the device: stored pixels are unpacked, go through the model and are finished as cells, in one plan.
#ifndef WGNN_TILER_PROGRAM_H
#define WGNN_TILER_PROGRAM_H

#include "graph/lower.h"
#include "wgnn/tiler.h"

// All zeros is one that has not been made.
typedef struct wgnn_tiler_program {
    wgnn_plan *plan;
    wgnn_lowered lowered;
    wgnn_buffer *jobs, *pixels, *cells, *report;
    // For blending, the outputs of the last `kept` windows stay on the device: enough for a row of a strip of cells.
    wgnn_buffer *store;
    int64_t kept, strip;
    size_t mask_start, window_bytes, cell_bytes; // Of one window in `pixels`, and of one cell; multiples of 4.
} wgnn_tiler_program;

// One window of a batch.
typedef struct wgnn_tiler_job {
    int64_t cell[2];
    bool wanted; // Else it only serves its neighbours.
    // Places in the store: its own, then those of the windows to the left, above, and above to the left.
    uint32_t places[4];
} wgnn_tiler_job;

// The caller is inside the device for all of these.
wgnn_status wgnn_tiler_program_create(wgnn_tiler *t, wgnn_error *err);
void wgnn_tiler_program_free(wgnn_tiler_program *p);
// `window` has the pixels that were read for the job, and from mask_start on their mask.
wgnn_status wgnn_tiler_upload(const wgnn_tiler *t, size_t index, const wgnn_tiler_job *job, const uint8_t *window,
                              wgnn_error *err);
wgnn_status wgnn_tiler_submit(const wgnn_tiler *t, const wgnn_tiler_job *jobs, size_t count, wgnn_error *err);
// Waits for the last batch. The cell of job i goes to cells + i * cell_bytes. After a failure that promoting a
// layer to f32 would mend, *overflowed is its name.
wgnn_status wgnn_tiler_download(const wgnn_tiler *t, const wgnn_tiler_job *jobs, size_t count, uint8_t *cells,
                                const char **overflowed, wgnn_error *err);

#endif
