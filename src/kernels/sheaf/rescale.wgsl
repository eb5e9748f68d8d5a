// Multiplies each state by the inverse square root of its block of the Laplacian. With BLOCKS `degrees` holds those
// roots; otherwise the blocks are diagonal, and it holds their diagonals.
#include kernels/sheaf/maps
#input degrees: f32
#input x: f32
#output out: f32
#param count, block_size: u32
#param shift: f32

fn run(group: u32, thread: u32) {
    let node: u32 = group * ${THREADS / LANES}u + thread / ${LANES}u;
    if (node >= p.count) { return; }
    let span: vec2u = node_span(node);
    for (var item: u32 = thread % ${LANES}u; item < span.y * p.channels; item += ${LANES}u) {
        let row: u32 = div_channels(item);
        let start: u32 = span.x * p.channels;
        var sum: f32 = 0.0;
        #if BLOCKS
            for (var k: u32 = 0u; k < span.y; k++) {
                let factor: f32 = degrees[node * p.block_size + row * span.y + k];
                sum += select(factor * x[start + item + (k - row) * p.channels], 0.0, factor == 0.0);
            }
        #else
            let degree: f32 = degrees[span.x + row] + p.shift;
            if (degree > 1e-37) { sum = x[start + item] * inverseSqrt(degree); }
        #end
        out[start + item] = sum;
    }
}
