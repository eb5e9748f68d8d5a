// For each node, the bits of the sum and of the largest of its edges' energies, and how many of them are high.
#include kernels/sheaf/order
#input energies: f32
#param high: u32

fn nothing() -> vec4u { return vec4u(0u); }
fn place_of(node: u32) -> vec2u { return vec2u(node, 1u); }

fn combine(a: vec4u, b: vec4u) -> vec4u {
    return vec4u(bitcast<u32>(bitcast<f32>(a.x) + bitcast<f32>(b.x)), max(a.y, b.y), a.z + b.z, 0u);
}

fn term(end: vec2u, node: u32, item: u32) -> vec4u {
    let energy: f32 = energies[edge_of(end)];
    let bits: u32 = bitcast<u32>(energy) & 0x7fffffffu;
    let counted: vec4u = vec4u(bits, bits, select(0u, 1u, key_of(energy) > p.high), 0u);
    return select(counted, nothing(), is_loop(end) && is_target(end));
}

#include kernels/sheaf/segments VALUE = "vec4u", UNROLL = 4
