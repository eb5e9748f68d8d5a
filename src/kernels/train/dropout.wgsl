// Gives a sink the factors of dropout. A draw depends on an element's row-major index, and so not on the layout: where
// the sink is channels-last its rows are images of `pixels` each, and otherwise `pixels` is 1.
#include kernels/tensor/sink
#if HAS_counter
    #include kernels/tensor/input NAME = "counter"
#end
#param vectors, pixels: divisor
#param items, columns, seed: u32
#param probability, gain: f32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = div_vectors(item);
    let column: u32 = (item - row * p.vectors) * 4u;
    let image: u32 = div_pixels(row);
    let index: vec4u = (image * p.columns + column + vec4u(0u, 1u, 2u, 3u)) * p.pixels + (row - image * p.pixels);
    let draw: vec4f = uniform_i32(bitcast<vec4i>(index), vec4i(${HAS_counter ? "counter_get(0u)" : "0i"}), bitcast<vec4i>(vec4u(p.seed)));
    emit(row, column, select(vec4f(p.gain), vec4f(0.0), lt_f(draw, vec4f(p.probability))));
}
