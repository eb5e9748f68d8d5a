// Radix selection and stream compaction of energies: the kernels behind masks, medians and the worst edges.
#ifndef WGNN_KERNELS_SHEAF_COMPACTION_H
#define WGNN_KERNELS_SHEAF_COMPACTION_H

#include "kernels/sheaf/segments.h"

// Keys increase with the value. Both zeros have one key, and all that is not finite has the highest.
#define WGNN_KEY_NOT_FINITE UINT32_MAX
uint32_t wgnn_energy_key(float energy);
float wgnn_key_energy(uint32_t key);
// The same for a threshold, which is not NaN. Even an infinite one lies below the energies that are not finite.
uint32_t wgnn_threshold_key(float threshold);

// Adds to 256 counters: of the keys whose bits above shift + 8 are `prefix`, how many have each byte at `shift`.
wgnn_status wgnn_plan_histogram(wgnn_plan *plan, wgnn_buffer *energies, int64_t count, uint32_t prefix, int shift,
                                wgnn_buffer *counters, wgnn_error *err);

typedef struct wgnn_kept {
    uint32_t index; // Row-major, within its matrix.
    float energy;
} wgnn_kept;

typedef struct wgnn_compaction {
    wgnn_buffer *energies; // [batch, rows, columns], which is not empty.
    int64_t batch, rows, columns, capacity;
    uint32_t low, high; // The keys to keep, both included.
    bool causal;
    wgnn_buffer *bits;       // [batch, ceil(rows columns / 32)]
    wgnn_buffer *row_starts; // [batch, rows + 1]
    wgnn_buffer *kept;       // [batch, capacity] of wgnn_kept.
} wgnn_compaction;

wgnn_status wgnn_plan_compaction(wgnn_plan *plan, const wgnn_compaction *compaction, wgnn_error *err);

#endif
