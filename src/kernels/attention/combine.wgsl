// Merges the parts that decode.wgsl made of each query's keys. A workgroup has ACROSS vectors of one query, with a thread
// for each in every part, so that all the loads are in flight together.
#include kernels/tensor/sink
#include kernels/attention/softmax
#include kernels/tensor/input NAME = "parts"
#let PITCH = 4 * EV + 4, ACROSS = THREADS / SPLITS, GROUPS = ceil_div(EV, ACROSS)
#shared states: vec2f[${SPLITS}]
#shared sums: vec4f[${THREADS}]

fn run(group: u32, thread: u32) {
    let row: u32 = group / ${GROUPS}u;
    let split: u32 = thread / ${ACROSS}u;
    let vector: u32 = group % ${GROUPS}u * ${ACROSS}u + thread % ${ACROSS}u;
    let at: u32 = (row * ${SPLITS}u + split) * ${PITCH}u;
    let state: vec2f = parts_load(at, ${4 * EV}u).xy;
    // A part with no weight has not written its sums.
    sums[thread] = select(parts_load(at, 4u * min(vector, ${EV - 1}u)), vec4f(0.0), bitcast<u32>(state.y) == 0u);
    if (thread % ${ACROSS}u == 0u) { states[split] = state; }
    workgroupBarrier();
    if (split > 0u || vector >= ${EV}u) { return; }

    var top: f32 = LOWEST;
    for (var i: u32 = 0u; i < ${SPLITS}u; i++) { top = max(top, states[i].x); }
    var sum: vec4f = vec4f(0.0);
    var total: f32 = 0.0;
    for (var i: u32 = 0u; i < ${SPLITS}u; i++) {
        let factor: f32 = exp(states[i].x - top);
        total = fma(states[i].y, factor, total);
        sum = fma(sums[i * ${ACROSS}u + thread], vec4f(factor), sum);
    }
    emit(row, 4u * vector, normalised(sum, total));
}
