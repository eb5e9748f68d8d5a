// The part of stage.wgsl for a B of floats, and its set of registers SET. A thread takes every B_DOWN-th row.
#for i in 0..B_SLOTS
    var<private> held_b${SET}_${i}: ${UNIT};
#end

fn fetch_b${SET}(t: Tile, thread: u32, k: u32, lane: u32) {
    #for i in 0..B_SLOTS
        #if B_ROWS % B_DOWN == 0
            held_b${SET}_${i} = fetch_b_${KIND}(t, ${i * B_DOWN / B_ROWS}u, k + thread / ${B_ACROSS}u + ${i * B_DOWN % B_ROWS}u, lane);
        #else
            let down${i}: u32 = min(thread / ${B_ACROSS}u + ${i * B_DOWN}u, ${TAPS * B_ROWS - 1}u);
            held_b${SET}_${i} = fetch_b_${KIND}(t, down${i} / ${B_ROWS}u, k + down${i} % ${B_ROWS}u, lane);
        #end
    #end
}

fn stage_b${SET}(thread: u32, base: u32) {
    #for i in 0..B_SLOTS
        if (${(i + 1) * B_DOWN <= TAPS * B_ROWS ? "true ||" : ""} thread / ${B_ACROSS}u + ${i * B_DOWN}u < ${TAPS * B_ROWS}u) {
            put(thread, base + thread / ${B_ACROSS}u * ${B_PITCH}u + ${B_START + i * B_DOWN * B_PITCH}u, thread % ${B_ACROSS}u, held_b${SET}_${i});
        }
    #end
}
