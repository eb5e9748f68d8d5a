// Merges the parts that decode.wgsl made of each query's keys. A thread has one vector of the output. The loops are
// unrolled so that their loads are in flight together.
#include kernels/tensor/sink
#include kernels/attention/softmax
#include kernels/tensor/input NAME = "parts"
#param items: u32
#let PITCH = 4 * EV + 4

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = item / ${EV}u;
    let column: u32 = item % ${EV}u * 4u;
    var top: f32 = LOWEST;
    #for i in 0..SPLITS
        let state${i}: vec2f = parts_load(row * ${SPLITS * PITCH}u + ${i * PITCH}u, ${4 * EV}u).xy;
        top = max(top, state${i}.x);
    #end
    var sum: vec4f = vec4f(0.0);
    var total: f32 = 0.0;
    #for i in 0..SPLITS
        let factor${i}: f32 = exp(state${i}.x - top);
        total = fma(state${i}.y, factor${i}, total);
        sum = fma(parts_load(row * ${SPLITS * PITCH}u + ${i * PITCH}u, column), vec4f(factor${i}), sum);
    #end
    emit(row, column, normalised(sum, total));
}
