// As load_fragments.wgsl, for quantised weights, which stay as they are: each lane fetches the codes of its own slots,
// and decodes them just before they are multiplied. Rows past the end of K repeat the last ones, and meet zeros in A.
#include kernels/tensor/fragments
#include kernels/quantized/packed NAME = "b"
// The same words. Fetching no more than is needed spares registers.
#input b_pairs: vec2u
#param n, k: u32
// A lane has RUNS of rows, which start 8 apart, in QUADS of columns. The runs share a block if that holds a fragment.
#let QUADS = 2 * SHARING / ROW_STEP, RUNS = LANE_COLUMNS / LANE_RUN, BLOCKS = b_BLOCK % FK ? RUNS : 1

struct Panel {
    #for i in 0..LANE_COLUMNS * QUADS
        word${i}: u32,
    #end
    #for i in 0..BLOCKS * QUADS
        factors${i}: StoredFactors,
    #end
}

var<private> b_last_panel: u32 = 0u;
fn lane_quad(q: u32) -> u32 { return (lane_row() * ${SHARING / 4}u + q) % 2u; }
fn lane_k(i: u32) -> u32 { return lane_in_row() * ${LANE_RUN}u + i; }

fn b_start(matrix: u32, column: u32) -> u32 {
    b_last_panel = matrix + b_panel(p.n - 1u);
    return min(matrix + b_panel(column + lane_row() * ${SHARING}u), b_last_panel);
}

fn b_run_factors(panel: u32, k: u32, quad: u32) -> StoredFactors {
    #if b_HALF && b_ZEROS == "uniform"
        return StoredFactors(b_pairs[(panel + p.b_scales + ${b_BLOCK ? "k / ${b_BLOCK}u" : "0u"}) * 2u + quad].xyxy, vec4u(0u));
    #else
        return b_fetch_factors(panel, k, quad);
    #end
}

fn b_fetch(start: u32, tap: u32, k: u32, further: u32) -> Panel {
    #for run in 0..RUNS
        let first${run}: u32 = ${K_TAIL ? "min(k + further + ${run * 8}u, (p.k - 1u) / 8u * 8u)" : "k + (further + ${run * 8}u)"};
    #end
    #for q in 0..QUADS
        let panel${q}: u32 = ${q < 2 ? "start" : "min(start + ${q / 2}u * p.b_units, b_last_panel)"};
        #for run in 0..RUNS
            #if b_BITS == 4 && LANE_RUN == 2
                #let DOWN = K_TAIL ? "first${run} / 2u" : "k / 2u + (further / 2u + ${run * 4}u)"
                let pair${run}_${q}: vec2u = b_pairs[panel${q} * 2u + lane_in_row() + ${DOWN}];
            #end
            #for i in 0..LANE_RUN
                #if b_BITS == 4 && LANE_RUN == 2
                    let word${(run * LANE_RUN + i) * QUADS + q}: u32 = pair${run}_${q}[${i}];
                #else
                    let word${(run * LANE_RUN + i) * QUADS + q}: u32 =
                        b_fetch_word(panel${q} + first${run} / 8u * ${b_BITS / 2}u, lane_k(${i}u), lane_quad(${q}u));
                #end
            #end
        #end
    #end
    return Panel(
        #for i in 0..LANE_COLUMNS * QUADS
            word${i},
        #end
        #for i in 0..BLOCKS * QUADS
            ${i ? "," : ""} b_run_factors(panel${i % QUADS}, first${i / QUADS}, lane_quad(${i % QUADS}u))
        #end
    );
}

// The columns are shuffled among the fragments as in pack_fragments.wgsl.
#for j in 0..8 * SHARING / FN
    fn b_slots${j}(held: Panel) -> vec4u {
        #for slot in 0..8
            #let PLACE = j * FN + slot / LANE_COLUMNS * ROW_STEP, ACROSS = PLACE % 8 * SHARING + PLACE / 8
            #let ROW = slot % LANE_COLUMNS, QUAD = ACROSS / 4
            let weight${slot}: f32 = b_decode(held.word${ROW * QUADS + QUAD}, held.factors${ROW / LANE_RUN % BLOCKS * QUADS + QUAD},
                                              lane_k(${ROW % LANE_RUN}u), lane_quad(${QUAD}u))[${ACROSS % 4}];
        #end
        return pack_f16x8(vec4f(weight0, weight1, weight2, weight3), vec4f(weight4, weight5, weight6, weight7));
    }
#end
