// For each node, over the unmasked edges that leave it: the least energy, the sum of the attention weights relative
// to that edge's, which cannot underflow, and their plain sum.
#include kernels/sheaf/order
#input energies: f32
#param beta: f32
#param limit: u32

fn nothing() -> vec4f { return vec4f(bitcast<f32>(0x7f7fffffu), 0.0, 0.0, 0.0); }
fn place_of(node: u32) -> vec2u { return vec2u(node, 1u); }

fn combine(a: vec4f, b: vec4f) -> vec4f {
    let least: f32 = min(a.x, b.x);
    return vec4f(least, a.y * decay(p.beta, a.x - least) + b.y * decay(p.beta, b.x - least), a.z + b.z, 0.0);
}

fn term(end: vec2u, node: u32, item: u32) -> vec4f {
    let energy: f32 = energies[edge_of(end)];
    return select(vec4f(energy, 1.0, decay(p.beta, energy), 0.0), nothing(), is_target(end) || key_of(energy) > p.limit);
}

#include kernels/sheaf/segments VALUE = "vec4f", UNROLL = 4
