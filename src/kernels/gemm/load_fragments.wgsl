// B goes from memory straight into the lanes that multiply it, as pack_fragments.wgsl has left it. A Panel is what a
// lane holds of FK rows and 8 * SHARING columns.
#include kernels/tensor/fragments
// A lane's SLOTS of a fragment are one load, and FK rows of a panel take PANEL_LOADS of those.
#let SLOTS = INT8 && FK == 8 ? "vec2u" : "vec4u", PANEL_LOADS = 8 * SHARING / FN * SUBGROUP
#input b: ${SLOTS}
#param n, b_panel, b_tap: u32

struct Panel {
    #for j in 0..8 * SHARING / FN
        slots${j}: ${SLOTS},
    #end
}

// Where this lane's part of the panel with that first column starts. Panels past the edge repeat the last.
fn b_start(matrix: u32, column: u32) -> u32 {
    return matrix + min(column, p.n - 1u) / ${8 * SHARING}u * p.b_panel + subgroup_lane();
}

// The rows from k + further on. `further` is a constant, which becomes part of the instruction.
fn b_fetch(start: u32, tap: u32, k: u32, further: u32) -> Panel {
    let at: u32 = start + tap * p.b_tap + k * ${PANEL_LOADS / FK}u;
    return Panel(
        #for j in 0..8 * SHARING / FN
            ${j ? "," : ""} b[at + further * ${PANEL_LOADS / FK}u + ${j * SUBGROUP}u]
        #end
    );
}

#for j in 0..8 * SHARING / FN
    fn b_slots${j}(panel: Panel) -> ${SLOTS} { return panel.slots${j}; }
#end

#if INT8
    // NVIDIA's compiler takes each word apart and puts it together again. Shifts are the form that costs it least.
    fn make_fragment_b_int8(slots: ${SLOTS}) -> fragment_b_int8 {
        var f: fragment_b_int8;
        #for e in 0..FK * FN / SUBGROUP
            f[${e}] = int8(slots[${e / 4}] >> ${e % 4 * 8}u);
        #end
        return f;
    }
#end
