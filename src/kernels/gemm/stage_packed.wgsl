// The part of stage.wgsl for a packed B, and its set of registers SET. The registers hold codes, which are decoded on
// their way into `tile`. A thread takes B_SLOTS neighbouring rows, so that up to eight share their scales.
#let QUADS = WIDTH / 4
#for q in 0..QUADS
    #for i in 0..B_SLOTS
        var<private> held_word${SET}_${i}_${q}: u32;
    #end
    #for i in 0..ceil_div(B_SLOTS, 8)
        var<private> held_factors${SET}_${i}_${q}: StoredFactors;
    #end
#end

fn fetch_b${SET}(t: Tile, thread: u32, k: u32, lane: u32) {
    let panel: u32 = t.b + b_panel(lane);
    // Past the end of K come the panel's last rows again.
    let first: u32 = k + thread / ${B_ACROSS}u * ${B_SLOTS}u % ${BK}u;
    #for run in 0..ceil_div(B_SLOTS, 8)
        let start${run}: u32 = min(first + ${run * 8}u, (p.k - 1u) | 7u) / ${min(B_SLOTS, 8)}u * ${min(B_SLOTS, 8)}u;
        #for q in 0..QUADS
            #let QUAD = QUADS == 2 ? "${q}u" : "thread % 2u"
            held_factors${SET}_${run}_${q} = b_fetch_factors(panel, start${run}, ${QUAD});
            #for i in 0..min(B_SLOTS, 8)
                held_word${SET}_${run * 8 + i}_${q} = b_fetch_word(panel, start${run} + ${i}u, ${QUAD});
            #end
        #end
    #end
}

fn stage_b${SET}(thread: u32, base: u32) {
    let first: u32 = thread / ${B_ACROSS}u * ${B_SLOTS}u;
    if (${B_DOWN <= BK ? "true ||" : ""} first < ${BK}u) {
        #for i in 0..B_SLOTS
            #for q in 0..QUADS
                let quad${i}_${q}: vec4f = b_decode(held_word${SET}_${i}_${q}, held_factors${SET}_${i / 8}_${q}, first + ${i}u,
                                                    ${QUADS == 2 ? "${q}u" : "thread % 2u"});
            #end
            put(thread, base + ${B_START}u + (first + ${i}u) * ${B_PITCH}u, thread % ${B_ACROSS}u,
                ${QUADS == 2 ? "pack_f16x8(quad${i}_0, quad${i}_1)" : "quad${i}_0"});
        #end
    }
}
