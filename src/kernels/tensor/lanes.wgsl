// Four values of each type that kernels compute in. F32 is vec4f and I32 is vec4i.
struct Longs { low: vec4u, high: vec4u }

fn gather_f32(a: f32, b: f32, c: f32, d: f32) -> vec4f { return vec4f(a, b, c, d); }
fn gather_i32(a: i32, b: i32, c: i32, d: i32) -> vec4i { return vec4i(a, b, c, d); }
fn gather_i64(a: vec2u, b: vec2u, c: vec2u, d: vec2u) -> Longs {
    return Longs(vec4u(a.x, b.x, c.x, d.x), vec4u(a.y, b.y, c.y, d.y));
}

// Eight f16, as they lie in memory.
fn pack_f16x8(first: vec4f, second: vec4f) -> vec4u {
    return vec4u(pack2x16float(first.xy), pack2x16float(first.zw), pack2x16float(second.xy), pack2x16float(second.zw));
}
