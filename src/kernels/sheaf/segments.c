#include "kernels/sheaf/segments.h"
#include "base/memory.h"

// A run of ends, or above level 0 of slots, whose result goes to a slot or, with WGNN_SHEAF_NONE, to its row.
typedef struct piece {
    uint32_t begin, end, row, slot;
} piece;

typedef WGNN_LIST(piece) pieces;

// Adds a row's pieces at one level. If there are several, the run of their slots joins `unfinished`.
static bool split(piece whole, pieces *all, pieces *unfinished, int64_t *slots) {
    if (whole.end - whole.begin <= WGNN_SEGMENT_PIECE) return WGNN_LIST_PUSH(*all, whole);
    const uint32_t first = (uint32_t)*slots;
    for (int64_t at = whole.begin; at < whole.end; at += WGNN_SEGMENT_PIECE) {
        const uint32_t end = (uint32_t)wgnn_min(at + WGNN_SEGMENT_PIECE, whole.end);
        if (!WGNN_LIST_PUSH(*all, (piece){(uint32_t)at, end, whole.row, (uint32_t)*slots})) return false;
        ++*slots;
    }
    return WGNN_LIST_PUSH(*unfinished, (piece){first, (uint32_t)*slots, whole.row, WGNN_SHEAF_NONE});
}

wgnn_status wgnn_segments_create(wgnn_device *dev, const uint32_t *starts, int64_t count, const wgnn_edge_end *ends,
                                 wgnn_segments *out, wgnn_error *err) {
    *out = (wgnn_segments){.count = count};
    pieces all = {0}, unfinished = {0};
    bool fits = true;
    for (uint32_t row = 0; row < count && fits; row++)
        fits = split((piece){starts[row], starts[row + 1], row, WGNN_SHEAF_NONE}, &all, &unfinished, &out->slots);
    for (size_t level = 1, next = 0; level <= WGNN_SEGMENT_LEVELS; level++) {
        out->level_start[level] = (int64_t)all.count;
        for (const size_t end = unfinished.count; next < end && fits; next++)
            fits = split(unfinished.at[next], &all, &unfinished, &out->slots);
    }
    wgnn_status st = fits ? WGNN_OK : wgnn_fail_memory(err);
    if (!st) st = wgnn_buffer_upload(dev, all.at, all.count * sizeof *all.at, &out->pieces, err);
    if (!st) st = wgnn_buffer_upload(dev, ends, starts[count] * sizeof *ends, &out->ends, err);
    wgnn_free(all.at);
    wgnn_free(unfinished.at);
    return st;
}

void wgnn_segments_free(wgnn_segments *rows) {
    wgnn_buffer_release(rows->ends);
    wgnn_buffer_release(rows->pieces);
    *rows = (wgnn_segments){0};
}

wgnn_status wgnn_launch_segmented_reduce(wgnn_launch *l, wgnn_plan *plan, const wgnn_segments *rows, int lanes,
                                         wgnn_buffer *out, int64_t size, int64_t slot_size, wgnn_error *err) {
    wgnn_launch_whole(l, "pieces", rows->pieces);
    wgnn_launch_whole(l, "ends", rows->ends);
    wgnn_launch_whole(l, "out", out);
    wgnn_launch_param(l, "spill", size);
    wgnn_launch_param(l, "slot_size", slot_size);
    for (int level = 0; level < WGNN_SEGMENT_LEVELS; level++) {
        wgnn_launch_param(l, "first", rows->level_start[level]);
        wgnn_launch_param(l, "upper", level);
        WGNN_TRY(wgnn_launch_each(l, plan, rows->level_start[level + 1] - rows->level_start[level], lanes, err));
    }
    return WGNN_OK;
}
