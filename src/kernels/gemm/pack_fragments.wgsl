// Stores B as its lanes will hold it, so that one load is one fragment: [matrix][panel][tap][K / FK][fragment][lane].
// A workgroup is one subgroup, and takes FK rows of a panel. Rows past the end of K are zero.
// A panel's columns are shuffled among its fragments, so that a lane ends with the sums of eight neighbours: place n
// among the fragments has the column n % 8 * SHARING + n / 8.
#include kernels/tensor/fragments
#include kernels/tensor/input NAME = "b"
#include kernels/tensor/watch
#output packed: ${INT8 ? "u32" : "vec4u"}
#if INT8
    #shared columns: u32[${FN * FK / 4}]
#end
#param steps, taps, panels, batch1: divisor
#param n, k, b_stride0, b_stride1, b_stride2, b_stride3: u32

fn element(start: u32, k: u32, column: u32) -> f32 {
    var value: f32 = 0.0;
    if (k < p.k && column < p.n) { value = b_get(start + k * p.b_stride2 + column * p.b_stride3); }
    return value;
}

fn run(group: u32, thread: u32) {
    let line: u32 = div_steps(group);
    let strip: u32 = div_taps(line);
    let matrix: u32 = div_panels(strip);
    let outer: u32 = div_batch1(matrix);
    let tap: u32 = line - strip * p.taps;
    let start: u32 = outer * p.b_stride0 + (matrix - outer * p.batch1) * p.b_stride1 + tap * p.k * p.b_stride2;
    #if INT8
        // Each fragment is loaded in the ordinary way and stored element by element, whatever its layout.
        #let WORDS = FN * FK / 4 / SUBGROUP
        for (var j: u32 = 0u; j < ${8 * SHARING / FN}u; j++) {
            for (var word: u32 = thread; word < ${FN * FK / 4}u; word += ${SUBGROUP}u) {
                let k: u32 = (group - line * p.steps) * ${FK}u + word % ${FK / 4}u * 4u;
                let place: u32 = j * ${FN}u + word / ${FK / 4}u;
                let n: u32 = (strip - matrix * p.panels) * ${8 * SHARING}u + place % 8u * ${SHARING}u + place / 8u;
                columns[word] = pack_i8x4(vec4f(element(start, k, n), element(start, k + 1u, n),
                                                element(start, k + 2u, n), element(start, k + 3u, n)));
            }
            workgroupBarrier();
            var f: fragment_b_int8;
            fragment_load_columns(f, columns, 0u, ${FK / 4}u);
            let at: u32 = ((group * ${8 * SHARING / FN}u + j) * ${SUBGROUP}u + subgroup_lane()) * ${WORDS}u;
            #for i in 0..WORDS
                packed[at + ${i}u] = pack_i8x4(vec4f(f32(f[${4 * i}]), f32(f[${4 * i + 1}]), f32(f[${4 * i + 2}]), f32(f[${4 * i + 3}])));
            #end
            workgroupBarrier();
        }
    #else
        let k: u32 = (group - line * p.steps) * ${FK}u + lane_in_row() * ${LANE_RUN}u;
        for (var j: u32 = 0u; j < ${8 * SHARING / FN}u; j++) {
            #for slot in 0..8
                let place${slot}: u32 = j * ${FN}u + ${slot / LANE_COLUMNS * ROW_STEP}u + lane_row();
                let v${slot}: f32 = element(start, k + ${slot % LANE_COLUMNS / LANE_RUN * 8 + slot % LANE_RUN}u,
                    (strip - matrix * p.panels) * ${8 * SHARING}u + place${slot} % 8u * ${SHARING}u + place${slot} / 8u);
            #end
            packed[group * ${SHARING * FK}u + j * ${SUBGROUP}u + subgroup_lane()] =
                pack_f16x8(watched(vec4f(v0, v1, v2, v3)), watched(vec4f(v4, v5, v6, v7)));
        }
    #end
}
