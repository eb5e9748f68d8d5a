// Ordering a plan's dispatches so that those which do not depend on each other run side by side.
//
// The dispatches between two barriers are a wave. Each small dispatch moves back to the first wave after all those that
// it depends on, so two branches
//     a1 | a2 | a3, b1 | b2 | b3        become        a1, b1 | a2, b2 | a3, b3
// A large one stays where it is: it fills the GPU anyway, and its result would take up memory for longer.
#include "gpu/plan_parts.h"
#include <string.h>

enum { FARTHEST = 32 }; // That a dispatch moves. This keeps the search linear, and bounds the memory.

bool wgnn_plan_is_small(const wgnn_plan *plan, uint64_t bytes) {
    enum { BYTES_TO_A_UNIT = 128 << 10 };
    return bytes <= (uint64_t)wgnn_plan_caps(plan)->compute_units * BYTES_TO_A_UNIT;
}

static bool may_move(const wgnn_plan *plan, const wgnn_dispatch *d) {
    const wgnn_shader *shader = &d->pipeline->shader;
    for (size_t b = 0; b < shader->buffer_count; b++)
        if (shader->buffers[b].written && !wgnn_plan_is_small(plan, d->bindings[b].bytes)) return false;
    return true;
}

// Where all[index] belongs among those before it, which are in waves: at the end of one, or in a new wave after them.
static size_t find_place(const wgnn_plan *plan, size_t index, size_t first, bool *new_wave) {
    const wgnn_dispatch *all = plan->dispatches.at, *d = &all[index];
    const bool moves = may_move(plan, d);
    size_t place = index, wave_end = index;
    *new_wave = true;
    for (size_t i = index; i-- > first && index - i <= FARTHEST;) {
        if (wgnn_dispatches_conflict(&all[i], d)) break;
        if (!all[i].barrier) continue;
        place = wave_end; // All of this wave is independent of it.
        *new_wave = false;
        wave_end = i;
        if (!moves) break;
    }
    return place;
}

void wgnn_plan_schedule(wgnn_plan *plan) {
    wgnn_dispatch *all = plan->dispatches.at;
    for (size_t i = 0, first = 0; i < plan->dispatches.count; i++) {
        if (all[i].call != all[first].call) first = i;
        wgnn_dispatch d = all[i];
        const size_t place = find_place(plan, i, first, &d.barrier);
        memmove(all + place + 1, all + place, (i - place) * sizeof *all);
        all[place] = d;
    }
    for (size_t i = 0; i < plan->dispatches.count; i++)
        if (all[i].watch) all[i].bindings[all[i].watch - 1].offset = wgnn_overflow_report_offset(i);
}
