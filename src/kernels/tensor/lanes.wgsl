// Four values of each type that kernels compute in. F32 is vec4f and I32 is vec4i.
struct Longs { low: vec4u, high: vec4u }

fn gather_f32(a: f32, b: f32, c: f32, d: f32) -> vec4f { return vec4f(a, b, c, d); }
fn gather_i32(a: i32, b: i32, c: i32, d: i32) -> vec4i { return vec4i(a, b, c, d); }
fn gather_i64(a: vec2u, b: vec2u, c: vec2u, d: vec2u) -> Longs {
    return Longs(vec4u(a.x, b.x, c.x, d.x), vec4u(a.y, b.y, c.y, d.y));
}

// The nearest f16, with ties to even. Adding a number whose last bit is f16's, and taking it away again, rounds.
fn round_half_f32(v: vec4f) -> vec4f {
    let bits: vec4u = bitcast<vec4u>(v);
    let exponent: vec4u = clamp(bits & vec4u(0x7f800000u), vec4u(113u << 23u), vec4u(143u << 23u));
    let large: vec4f = bitcast<vec4f>(exponent + vec4u(13u << 23u));
    let rounded: vec4f = opaque(abs(v) + large) - large;
    let size: vec4f = select(rounded, vec4f(infinity()), lt_f(vec4f(65504.0), rounded));
    return bitcast<vec4f>(bitcast<vec4u>(size) | (bits & vec4u(0x80000000u)));
}

// The bits of the nearest f16, on any device. WGSL leaves pack2x16float open beyond the normal range, and SwiftShader
// makes NaN of an infinity and misrounds denormals.
fn half_bits(v: vec4f) -> vec4u {
    let rounded: vec4f = round_half_f32(v);
    let size: vec4u = bitcast<vec4u>(rounded) & vec4u(0x7fffffffu);
    let normal: vec4u = min((size >> vec4u(13u)) - vec4u(112u << 10u), vec4u(0x7c00u));
    let denormal: vec4u = vec4u(bitcast<vec4f>(min(size, vec4u(113u << 23u))) * 16777216.0);
    let number: vec4u = select(normal, denormal, lt_u(size, vec4u(113u << 23u)));
    let bits: vec4u = select(number, ((size >> vec4u(13u)) & vec4u(0x7fffu)) | vec4u(0x200u), is_nan(rounded));
    return bits | ((bitcast<vec4u>(v) >> vec4u(16u)) & vec4u(0x8000u));
}

fn pack_f16x2(v: vec2f) -> u32 {
    let bits: vec4u = half_bits(vec4f(v, v));
    return bits.x | (bits.y << 16u);
}

// Every other conversion to f16 starts here. Some GPUs truncate unless told otherwise, and would make 65504 of an overflow.
fn ready_for_f16(v: vec4f) -> vec4f { return ${ROUNDS_TO_NEAREST_F16 ? "v" : "round_half_f32(v)"}; }

// Eight f16, as they lie in memory.
fn pack_f16x8(low: vec4f, high: vec4f) -> vec4u {
    let first: vec4f = ready_for_f16(low);
    let second: vec4f = ready_for_f16(high);
    return vec4u(pack2x16float(first.xy), pack2x16float(first.zw), pack2x16float(second.xy), pack2x16float(second.zw));
}

// Four whole numbers from -128 to 127, as they lie in memory. Added to 2^23, each is the low byte of a float, which
// spares a conversion that takes as long as eight additions. The shifts push out all the exponents but the first.
fn pack_i8x4(v: vec4f) -> u32 {
    let raised: vec4u = bitcast<vec4u>(v + 8388736.0);
    return (raised.x - 0x4b000000u + (raised.y << 8u) + (raised.z << 16u) + (raised.w << 24u)) ^ 0x80808080u;
}

fn unpack_i8x4(word: u32) -> vec4f { return vec4f(bitcast<vec4i>(vec4u(word) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u)); }
