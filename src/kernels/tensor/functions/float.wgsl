// Arithmetic and comparison on floats.

fn keep_nan(x: vec4f, y: vec4f) -> vec4f { return select(y, x, is_nan(x)); }
fn is_finite(x: vec4f) -> vec4<bool> { return lt_u(bitcast<vec4u>(x) & vec4u(0x7fffffffu), vec4u(0x7f800000u)); }
fn with_sign_of(x: vec4f, magnitude: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(magnitude) ^ (bitcast<vec4u>(x) & vec4u(0x80000000u)));
}
fn truth(holds: vec4<bool>) -> vec4i { return select(vec4i(0i), vec4i(1i), holds); }

// Drivers simplify as if floats were real numbers: x - x becomes 0 even for a NaN, and (x a) b becomes x (a b), which
// can overflow. `opaque` hides one side of each such identity.
fn add_f32(a: vec4f, b: vec4f) -> vec4f { return a + b; }
fn sub_f32(a: vec4f, b: vec4f) -> vec4f { return a - opaque(b); }
fn mul_f32(a: vec4f, b: vec4f) -> vec4f { return opaque(a * b); }

// x rounded to 12 significant bits.
fn upper_half(x: vec4f) -> vec4f { return bitcast<vec4f>((bitcast<vec4u>(x) + vec4u(0x800u)) & vec4u(0xfffff000u)); }

// a - q b exactly, for q near a / b. Each product of halves is exact (Dekker), so it does not matter whether the
// device fuses a multiplication with an addition.
fn residual(a: vec4f, q: vec4f, b: vec4f) -> vec4f {
    let q_high: vec4f = upper_half(q);
    let b_high: vec4f = upper_half(b);
    let q_low: vec4f = opaque(q - q_high);
    let b_low: vec4f = opaque(b - b_high);
    return opaque(opaque(opaque(a - q_high * b_high) - q_high * b_low) - q_low * b_high) - q_low * b_low;
}

// A GPU multiplies by the reciprocal, which for a huge divisor is flushed to zero unless both sides shrink first.
// The correction rounds as a true division does, for a Floor or a Round after it.
fn div_f32(dividend: vec4f, divisor: vec4f) -> vec4f {
    let shrink: vec4f = select(vec4f(1.0), vec4f(0.125), lt_f(vec4f(1.0e37), abs(divisor)));
    let a: vec4f = dividend * shrink;
    let b: vec4f = opaque(divisor * shrink);
    let q: vec4f = opaque(a / b);
    let corrected: vec4f = q + residual(a, q, b) / b;
    return select(q, with_sign_of(q, abs(corrected)), is_finite(corrected));
}
fn fma_f32(a: vec4f, b: vec4f, c: vec4f) -> vec4f { return fma(a, b, c); }
fn min_f32(a: vec4f, b: vec4f) -> vec4f { return keep_nan(a, keep_nan(b, min(a, b))); }
fn max_f32(a: vec4f, b: vec4f) -> vec4f { return keep_nan(a, keep_nan(b, max(a, b))); }
fn neg_f32(x: vec4f) -> vec4f { return opaque(-x); }
fn abs_f32(x: vec4f) -> vec4f { return abs(x); }
fn sqrt_f32(x: vec4f) -> vec4f { return opaque(sqrt(x)); }
fn exp_f32(x: vec4f) -> vec4f { return keep_nan(x, exp(x)); }
// WGSL leaves the logarithm of anything but a positive number open, and SwiftShader gives log(|x|) and -88.
fn log_f32(x: vec4f) -> vec4f {
    let outside: vec4f = select(vec4f(not_a_number()), vec4f(-infinity()), eq_f(x, vec4f(0.0)));
    return keep_nan(x, select(outside, log(x), lt_f(vec4f(0.0), x)));
}
fn reciprocal_f32(x: vec4f) -> vec4f { return 1.0 / x; }
fn sign_f32(x: vec4f) -> vec4f { return keep_nan(x, sign(x)); }
fn floor_f32(x: vec4f) -> vec4f { return floor(x); }
fn ceil_f32(x: vec4f) -> vec4f { return ceil(x); }
// As a conversion to integers does, this makes NaN zero.
fn saturate_f32(x: vec4f, low: vec4f, high: vec4f) -> vec4f { return clamp(select(x, vec4f(0.0), is_nan(x)), low, high); }
fn round_f32(x: vec4f) -> vec4f { return round(x); }

// For graph/int8.c. The codes are int8, which for uint8 means less an `offset` of 128.
fn signed_code_f32(x: vec4f, offset: vec4f) -> vec4f { return saturate_f32(x, offset - 128.0, offset + 127.0) - offset; }
fn signed_code_i32(x: vec4i, offset: vec4f) -> vec4f { return vec4f(x) - offset; }
// Unlike mul, this can fuse with the addition of a bias.
fn rescale_f32(sums: vec4f, scale: vec4f) -> vec4f { return sums * scale; }
fn dequantize_f32(code: vec4f, zero: vec4f, scale: vec4f) -> vec4f { return (code - zero) * scale; }
// Adding 1.5 * 2^23 rounds to even. Where x is too large for that, it saturates anyway. The two halves of the clamp
// keep a driver from regrouping the sums, which `opaque` would do at a cost for each element.
fn requantize_f32(x: vec4f, factor: vec4f, zero: vec4f) -> vec4f {
    let rounded: vec4f = max(fma(x, factor, vec4f(12582912.0)), opaque(12582784.0 - zero));
    return min(rounded + opaque(zero - 12582912.0), vec4f(127.0));
}

// The magnitude of a finite x is its significand times 2^(its exponent field - 150).
fn exponent_field(x: vec4f) -> vec4u { return max(bitcast<vec4u>(abs(x)) >> vec4u(23u), vec4u(1u)); }
fn significand(x: vec4f) -> vec4u { return bitcast<vec4u>(abs(x)) - ((exponent_field(x) - vec4u(1u)) << vec4u(23u)); }

// The remainder with the sign of a, and with that of b. Long division of the significands, a byte at a time, is exact.
fn fmod_f32(a: vec4f, b: vec4f) -> vec4f {
    let exponent: vec4u = exponent_field(b);
    let divisor: vec4u = max(significand(b), vec4u(1u));
    var rest: vec4u = significand(a) % divisor;
    var bits_left: vec4u = max(exponent_field(a), exponent) - exponent;
    for (; any(lt_u(vec4u(0u), bits_left)); bits_left -= min(bits_left, vec4u(8u))) {
        rest = (rest << min(bits_left, vec4u(8u))) % divisor;
    }
    let size: vec4f = opaque(vec4f(rest) * (1.0 / 8388608.0)) * bitcast<vec4f>(exponent << vec4u(23u));
    let smaller: vec4<bool> = lt_u(bitcast<vec4u>(abs(a)), bitcast<vec4u>(abs(b)));
    let defined: vec4<bool> = both(is_finite(a), neither(either(is_nan(b), eq_u(significand(b), vec4u(0u)))));
    return select(vec4f(not_a_number()), select(with_sign_of(a, size), a, smaller), defined);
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

fn round_bfloat_f32(x: vec4f) -> vec4f {
    let bits: vec4u = bitcast<vec4u>(x);
    return keep_nan(x, bitcast<vec4f>((bits + 0x7fffu + ((bits >> vec4u(16u)) & vec4u(1u))) & vec4u(0xffff0000u)));
}
