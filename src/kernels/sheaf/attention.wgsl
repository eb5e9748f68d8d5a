// Writes a wgnn_sheaf_attention for each edge, from what softmax.wgsl found at its source.
#include kernels/sheaf/order
#input edges: vec4u
#input energies: f32
#input sums: vec4f
#output out: vec4u
#param beta: f32
#param count, limit: u32

fn run(group: u32, thread: u32) {
    let number: u32 = group * ${THREADS}u + thread;
    if (number >= p.count) { return; }
    let edge: vec4u = edges[number];
    let energy: f32 = energies[number];
    var weights: vec2f = vec2f(0.0);
    if (key_of(energy) <= p.limit) {
        let sum: vec4f = sums[edge.x];
        weights = vec2f(decay(p.beta, energy - sum.x) / sum.y, decay(p.beta, energy));
    }
    out[2u * number] = vec4u(number, edge.xy, bitcast<u32>(-p.beta * energy));
    out[2u * number + 1u] = vec4u(bitcast<vec2u>(weights), 0u, 0u);
}
