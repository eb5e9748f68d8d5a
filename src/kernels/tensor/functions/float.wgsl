// Arithmetic and comparison on floats.

fn keep_nan(x: vec4f, y: vec4f) -> vec4f { return select(y, x, is_nan(x)); }
fn is_finite(x: vec4f) -> vec4<bool> { return lt_u(bitcast<vec4u>(x) & vec4u(0x7fffffffu), vec4u(0x7f800000u)); }
fn with_sign_of(x: vec4f, magnitude: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(magnitude) ^ (bitcast<vec4u>(x) & vec4u(0x80000000u)));
}
fn truth(holds: vec4<bool>) -> vec4i { return select(vec4i(0i), vec4i(1i), holds); }

fn add_f32(a: vec4f, b: vec4f) -> vec4f { return a + b; }
fn sub_f32(a: vec4f, b: vec4f) -> vec4f { return a - b; }
fn mul_f32(a: vec4f, b: vec4f) -> vec4f { return a * b; }
// A GPU multiplies by the reciprocal. The correction rounds as a true division does, for a Floor or a Round after it.
fn div_f32(a: vec4f, b: vec4f) -> vec4f {
    let q: vec4f = opaque(a / b);
    let corrected: vec4f = q + fma(-q, b, a) / b;
    return select(q, corrected, is_finite(corrected));
}
fn fma_f32(a: vec4f, b: vec4f, c: vec4f) -> vec4f { return fma(a, b, c); }
fn min_f32(a: vec4f, b: vec4f) -> vec4f { return keep_nan(a, keep_nan(b, min(a, b))); }
fn max_f32(a: vec4f, b: vec4f) -> vec4f { return keep_nan(a, keep_nan(b, max(a, b))); }
fn neg_f32(x: vec4f) -> vec4f { return -x; }
fn abs_f32(x: vec4f) -> vec4f { return abs(x); }
fn sqrt_f32(x: vec4f) -> vec4f { return sqrt(x); }
fn exp_f32(x: vec4f) -> vec4f { return keep_nan(x, exp(x)); }
fn log_f32(x: vec4f) -> vec4f { return keep_nan(x, log(x)); }
fn reciprocal_f32(x: vec4f) -> vec4f { return 1.0 / x; }
fn sign_f32(x: vec4f) -> vec4f { return keep_nan(x, sign(x)); }
fn floor_f32(x: vec4f) -> vec4f { return floor(x); }
fn ceil_f32(x: vec4f) -> vec4f { return ceil(x); }
fn round_f32(x: vec4f) -> vec4f { return round(x); }

// The remainder with the sign of a, and with that of b.
fn fmod_f32(a: vec4f, b: vec4f) -> vec4f {
    let size: vec4f = abs(b);
    var rest: vec4f = abs(a);
    // Each round takes off what a 24-bit quotient can, and may overshoot by a little.
    for (var i: u32 = 0u; i < 3u; i++) { rest = fma(-floor(rest / size), size, rest); }
    rest = select(rest, rest + size, lt_f(rest, vec4f(0.0)));
    rest = select(rest, rest - size, le_f(size, rest));
    return with_sign_of(a, select(rest, abs(a), lt_f(abs(a), size)));
}
fn mod_f32(a: vec4f, b: vec4f) -> vec4f {
    let rest: vec4f = fmod_f32(a, b);
    return select(rest, rest + b, lt_f(rest * sign(b), vec4f(0.0)));
}

fn ordered(a: vec4f, b: vec4f) -> vec4<bool> { return neither(either(is_nan(a), is_nan(b))); }
fn equal_f32(a: vec4f, b: vec4f) -> vec4i { return truth(both(ordered(a, b), eq_f(a, b))); }
fn not_equal_f32(a: vec4f, b: vec4f) -> vec4i { return 1i - equal_f32(a, b); }
fn less_f32(a: vec4f, b: vec4f) -> vec4i { return truth(both(ordered(a, b), lt_f(a, b))); }
fn less_equal_f32(a: vec4f, b: vec4f) -> vec4i { return truth(both(ordered(a, b), le_f(a, b))); }
fn greater_f32(a: vec4f, b: vec4f) -> vec4i { return less_f32(b, a); }
fn greater_equal_f32(a: vec4f, b: vec4f) -> vec4i { return less_equal_f32(b, a); }
fn where_f32(a: vec4f, b: vec4f, condition: vec4i) -> vec4f { return select(a, b, eq_i(condition, vec4i(0i))); }

// An integer that sorts as x does, with NaN last.
fn sort_key_f32(x: vec4f) -> vec4i {
    let magnitude: vec4i = bitcast<vec4i>(x) & vec4i(0x7fffffffi);
    return select(select(magnitude, -magnitude, lt_i(bitcast<vec4i>(x), vec4i(0i))), vec4i(0x7fffffffi), is_nan(x));
}

// To the nearest f16, by the bits: a conversion there and back may be optimised away, or may truncate.
fn round_half_f32(x: vec4f) -> vec4f {
    let bits: vec4u = bitcast<vec4u>(abs(x));
    let normal: vec4f = bitcast<vec4f>((bits + 0xfffu + ((bits >> vec4u(13u)) & vec4u(1u))) & vec4u(0xffffe000u));
    let finite: vec4f = select(normal, round(abs(x) * 16777216.0) / 16777216.0, lt_u(bits, vec4u(0x38800000u)));
    return keep_nan(x, with_sign_of(x, select(vec4f(infinity()), finite, lt_u(bits, vec4u(0x477ff000u)))));
}
