// Sparse masks, of a sheaf's edges or of matrices of energies.
#include "sheaf/compact.h"
#include "sheaf/state.h"
#include <math.h>

wgnn_status wgnn_compact(wgnn_device *dev, wgnn_compaction s, uint32_t *bits, uint32_t *row_starts, wgnn_kept *kept,
                         wgnn_error *err) {
    wgnn_read reads[] = {
        {.data = row_starts, .bytes = (size_t)(s.batch * (s.rows + 1)) * sizeof *row_starts},
        {.data = kept, .bytes = (size_t)(s.batch * s.capacity) * sizeof *kept},
        {.data = bits, .bytes = (size_t)(s.batch * wgnn_ceil_div(s.rows * s.columns, 32)) * sizeof *bits},
    };
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; i < WGNN_COUNT(reads) && !st; i++)
        st = wgnn_buffer_create(dev, reads[i].bytes, &reads[i].buffer, err);
    s.row_starts = reads[0].buffer;
    s.kept = reads[1].buffer;
    s.bits = reads[2].buffer;
    wgnn_plan *plan = NULL;
    if (!st) st = wgnn_plan_create(dev, &plan, err);
    if (!st) st = wgnn_plan_run_once(plan, wgnn_plan_compaction(plan, &s, err), err);
    if (!st) st = wgnn_buffers_read(dev, reads, bits ? 3 : 2, err);
    for (size_t i = 0; i < WGNN_COUNT(reads); i++) wgnn_buffer_release(reads[i].buffer);
    return st;
}

static void deliver(const wgnn_sheaf_mask_desc *d, size_t matrix, const uint32_t *row_starts, const wgnn_kept *kept) {
    const uint32_t count = row_starts[d->rows];
    if (d->counts) d->counts[matrix] = count;
    if (d->fractions) d->fractions[matrix] = count ? (float)(count / ((double)d->rows * (double)d->columns)) : 0;
    for (size_t row = 0; row <= d->rows && d->row_starts; row++)
        d->row_starts[matrix * (d->rows + 1) + row] = row_starts[row];
    for (size_t i = 0; i < count && i < d->capacity && d->columns; i++) {
        const size_t at = matrix * d->capacity + i;
        const uint32_t row = (uint32_t)(kept[i].index / d->columns), column = (uint32_t)(kept[i].index % d->columns);
        if (d->kept_columns) d->kept_columns[at] = column;
        if (d->kept_energies) d->kept_energies[at] = kept[i].energy;
        if (d->kept_pairs) d->kept_pairs[2 * at] = row;
        if (d->kept_pairs) d->kept_pairs[2 * at + 1] = column;
    }
}

static wgnn_status mask(wgnn_device *dev, const wgnn_sheaf_mask_desc *d, wgnn_buffer *energies, wgnn_error *err) {
    const size_t size = d->rows * d->columns, capacity = d->capacity < size ? d->capacity : size;
    const wgnn_compaction compaction = {.energies = energies,
                                        .batch = (int64_t)d->batch,
                                        .rows = (int64_t)d->rows,
                                        .columns = (int64_t)d->columns,
                                        .capacity = (int64_t)capacity,
                                        .high = wgnn_threshold_key(d->threshold) - 1,
                                        .causal = d->causal != 0};
    uint32_t *row_starts = wgnn_alloc(d->batch * (d->rows + 1), sizeof *row_starts);
    wgnn_kept *kept = wgnn_alloc(d->batch * capacity, sizeof *kept);
    wgnn_status st = row_starts && kept ? WGNN_OK : wgnn_fail_memory(err);
    if (!st && d->batch && size) st = wgnn_compact(dev, compaction, d->bits, row_starts, kept, err);
    for (size_t i = 0; i < d->batch && !st; i++) deliver(d, i, row_starts + i * (d->rows + 1), kept + i * capacity);
    wgnn_free(row_starts);
    wgnn_free(kept);
    return st;
}

static wgnn_status mask_edges(wgnn_device *dev, wgnn_sheaf_mask_desc *d, wgnn_error *err) {
    if (d->energies || d->causal || d->sheaf->dev != dev)
        return wgnn_fail(err, WGNN_INVALID,
                         "a mask of a sheaf takes that sheaf's device, no energies and is not causal");
    d->batch = d->rows = 1;
    d->columns = (size_t)d->sheaf->graph.on_device.edges;
    WGNN_TRY(wgnn_sheaf_refresh(d->sheaf, WGNN_SHEAF_EDGE_ENERGY, err));
    return mask(dev, d, *wgnn_sheaf_buffer(d->sheaf, WGNN_SHEAF_EDGE_ENERGY), err);
}

static wgnn_status mask_matrices(wgnn_device *dev, const wgnn_sheaf_mask_desc *d, wgnn_error *err) {
    const double count = fmax((double)d->batch, 1) * ((double)d->rows + 1) * fmax((double)d->columns, 1);
    if (count > WGNN_MAX_ELEMENTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "%zu matrices of %zu by %zu are too many energies", d->batch, d->rows,
                         d->columns);
    const size_t bytes = d->batch * d->rows * d->columns * sizeof *d->energies;
    if (bytes && !d->energies) return wgnn_fail(err, WGNN_INVALID, "both energies and sheaf are NULL");
    wgnn_buffer *energies = NULL;
    wgnn_status st = wgnn_buffer_upload(dev, d->energies, bytes, &energies, err);
    if (!st) st = mask(dev, d, energies, err);
    wgnn_buffer_release(energies);
    return st;
}

wgnn_status wgnn_sheaf_mask(wgnn_device *dev, const wgnn_sheaf_mask_desc *desc, wgnn_error *err) {
    if (!desc) return wgnn_fail(err, WGNN_INVALID, "wgnn_sheaf_mask: desc is NULL");
    wgnn_sheaf_mask_desc d;
    WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    if (isnan(d.threshold)) return wgnn_fail(err, WGNN_INVALID, "the threshold is NaN");
    WGNN_TRY(wgnn_device_enter(dev, err));
    const wgnn_status st = d.sheaf ? mask_edges(dev, &d, err) : mask_matrices(dev, &d, err);
    wgnn_device_leave(dev);
    return st;
}
