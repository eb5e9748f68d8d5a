// Powers, and the circular and hyperbolic functions. Drivers promise their own only to three or four digits.

fn exp_less_one(x: vec4f) -> vec4f {
    let series: vec4f = x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0)))));
    return select(exp(x) - 1.0, series, lt_f(abs(x), vec4f(0.25)));
}

// 2 atanh(x), for |x| up to 0.2.
fn twice_atanh(x: vec4f) -> vec4f {
    let s: vec4f = x * x;
    return x * (2.0 + s * (2.0 / 3.0 + s * (0.4 + s * (2.0 / 7.0 + s * (2.0 / 9.0)))));
}
fn log_of_one_plus(x: vec4f) -> vec4f { return select(log(1.0 + x), twice_atanh(x / (2.0 + x)), lt_f(abs(x), vec4f(0.3))); }

// Small whole exponents multiply, so that 10^2 is exactly 100.
fn pow_f32(x: vec4f, y: vec4f) -> vec4f {
    let whole: vec4<bool> = eq_f(y, floor(y));
    let small: vec4u = vec4u(min(abs(y), vec4f(32.0)));
    var square: vec4f = select(abs(x), 1.0 / abs(x), lt_f(y, vec4f(0.0)));
    var product: vec4f = vec4f(1.0);
    #for bit in 0..5
        product = select(product * square, product, eq_u(small & vec4u(1u << ${bit}u), vec4u(0u)));
        square *= square;
    #end
    let of_zero: vec4f = select(vec4f(0.0), vec4f(infinity()), lt_f(y, vec4f(0.0)));
    let general: vec4f = select(select(exp2(y * log2(abs(x))), of_zero, eq_f(x, vec4f(0.0))), vec4f(1.0), eq_f(abs(x), vec4f(1.0)));
    let size: vec4f = select(general, product, both(whole, lt_u(small, vec4u(32u))));
    let odd: vec4<bool> = both(whole, neither(eq_f(0.5 * y, floor(0.5 * y))));
    let undefined: vec4<bool> = either(both(lt_f(x, vec4f(0.0)), neither(whole)), neither(ordered(x, y)));
    let power: vec4f = select(select(size, with_sign_of(x, size), odd), vec4f(not_a_number()), undefined);
    return select(power, vec4f(1.0), eq_u(bitcast<vec4u>(abs(y)), vec4u(0u)));
}

// Word n of the bits of 2 / pi. Word 0 comes before the binary point.
fn two_over_pi(n: vec4u) -> vec4u {
    var word: vec4u = vec4u(0u);
    word = select(word, vec4u(0xa2f9836eu), eq_u(n, vec4u(1u)));
    word = select(word, vec4u(0x4e441529u), eq_u(n, vec4u(2u)));
    word = select(word, vec4u(0xfc2757d1u), eq_u(n, vec4u(3u)));
    word = select(word, vec4u(0xf534ddc0u), eq_u(n, vec4u(4u)));
    word = select(word, vec4u(0xdb629599u), eq_u(n, vec4u(5u)));
    word = select(word, vec4u(0x3c439041u), eq_u(n, vec4u(6u)));
    return select(word, vec4u(0xfe5163abu), eq_u(n, vec4u(7u)));
}
// 32 of those bits, from the nth.
fn two_over_pi_from(n: vec4u) -> vec4u {
    let shift: vec4u = n & vec4u(31u);
    let next: vec4u = two_over_pi((n >> vec4u(5u)) + vec4u(1u)) >> vec4u(1u);
    return (two_over_pi(n >> vec4u(5u)) << shift) | (next >> (vec4u(31u) - shift));
}

// An angle as so many quarter turns, and a rest of up to an eighth of a turn either way.
struct Angle { quarters: vec4i, rest: vec4f }

// Cody and Waite's reduction, for angles up to 128. The first two parts of pi / 2 are short, so their products are exact.
fn small_angle(x: vec4f) -> Angle {
    let quarters: vec4f = round(clamp(x, vec4f(0.0), vec4f(128.0)) * 0.63661977237);
    let rest: vec4f = opaque(opaque(x - quarters * 1.5703125) - quarters * 4.837512969970703e-4);
    return Angle(vec4i(quarters), rest - quarters * 7.549789954891882e-8);
}

// Payne and Hanek's, for any larger one: the significand times just the 96 bits of 2 / pi that leave more than whole
// turns. The product's top 64 bits count quarter turns, with the binary point after the second.
fn large_angle(x: vec4f) -> Angle {
    let m: vec4u = significand(x);
    let first: vec4u = max(exponent_field(x), vec4u(120u)) - vec4u(120u);
    let upper: Longs = Longs(two_over_pi_from(first + vec4u(32u)), two_over_pi_from(first));
    let lowest_word: Longs = mul_i64(Longs(m, vec4u(0u)), Longs(two_over_pi_from(first + vec4u(64u)), vec4u(0u)));
    let product: Longs = add_i64(mul_i64(Longs(m, vec4u(0u)), upper), Longs(lowest_word.high, vec4u(0u)));
    let quarters: vec4u = (product.high + vec4u(0x20000000u)) >> vec4u(30u);
    let rest: vec4f = to_f32_i64(Longs(product.low, product.high - (quarters << vec4u(30u))));
    return Angle(vec4i(quarters), rest * 3.4061215800865545e-19); // pi / 2^63
}

// sin(x + quarters pi / 2), for x that is not negative.
fn shifted_sine(x: vec4f, quarters: i32) -> vec4f {
    var angle: Angle = small_angle(x);
    let is_large: vec4<bool> = lt_f(vec4f(128.0), x);
    if (any(is_large)) {
        let large: Angle = large_angle(x);
        angle = Angle(select(angle.quarters, large.quarters, is_large), select(angle.rest, large.rest, is_large));
    }
    let r: vec4f = angle.rest;
    let s: vec4f = r * r;
    let sine: vec4f = r + r * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0))));
    let cosine: vec4f = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0))));
    let quadrant: vec4i = angle.quarters + quarters;
    let value: vec4f = select(cosine, sine, eq_i(quadrant & vec4i(1i), vec4i(0i)));
    return select(vec4f(not_a_number()), select(-value, value, eq_i(quadrant & vec4i(2i), vec4i(0i))), is_finite(x));
}
fn sin_f32(x: vec4f) -> vec4f { return with_sign_of(x, shifted_sine(abs(x), 0i)); }
fn cos_f32(x: vec4f) -> vec4f { return shifted_sine(abs(x), 1i); }
fn tan_f32(x: vec4f) -> vec4f { return sin_f32(x) / cos_f32(x); }

// The angle of the point (x, y), where neither is negative. Halving it twice leaves little for the Taylor series.
fn first_quadrant_angle(y: vec4f, x: vec4f) -> vec4f {
    var t: vec4f = min(x, y) / max(x, y);
    t /= 1.0 + sqrt(1.0 + t * t);
    t /= 1.0 + sqrt(1.0 + t * t);
    let s: vec4f = t * t;
    let angle: vec4f = 4.0 * t * (1.0 + s * (-1.0 / 3.0 + s * (0.2 + s * (-1.0 / 7.0 + s * (1.0 / 9.0)))));
    return select(angle, 1.57079632679 - angle, lt_f(x, y));
}
fn nan_unless(defined: vec4<bool>, x: vec4f, y: vec4f) -> vec4f { return keep_nan(x, select(vec4f(not_a_number()), y, defined)); }
fn other_side(x: vec4f) -> vec4f { return sqrt((1.0 - x) * (1.0 + x)); }
fn atan_f32(x: vec4f) -> vec4f { return keep_nan(x, with_sign_of(x, first_quadrant_angle(abs(x), vec4f(1.0)))); }
fn asin_f32(x: vec4f) -> vec4f {
    return nan_unless(le_f(abs(x), vec4f(1.0)), x, with_sign_of(x, first_quadrant_angle(abs(x), other_side(x))));
}
fn acos_f32(x: vec4f) -> vec4f {
    let angle: vec4f = first_quadrant_angle(other_side(x), abs(x));
    return nan_unless(le_f(abs(x), vec4f(1.0)), x, select(angle, 3.14159265359 - angle, lt_f(x, vec4f(0.0))));
}

fn cosh_f32(x: vec4f) -> vec4f {
    let half_growth: vec4f = exp(abs(x) - 0.69314718056);
    return keep_nan(x, half_growth + 0.25 / half_growth);
}
fn sinh_f32(x: vec4f) -> vec4f {
    let small: vec4f = 0.5 * (exp_less_one(x) - exp_less_one(-x));
    return keep_nan(x, select(with_sign_of(x, cosh_f32(x)), small, lt_f(abs(x), vec4f(10.0))));
}
fn asinh_f32(x: vec4f) -> vec4f {
    let a: vec4f = abs(x);
    let near: vec4f = log_of_one_plus(a + a * a / (1.0 + sqrt(1.0 + a * a)));
    return keep_nan(x, with_sign_of(x, select(log(a) + 0.69314718056, near, lt_f(a, vec4f(1.0e4)))));
}
fn acosh_f32(x: vec4f) -> vec4f {
    let near: vec4f = log_of_one_plus(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
    return nan_unless(le_f(vec4f(1.0), x), x, select(log(x) + 0.69314718056, near, lt_f(x, vec4f(1.0e4))));
}
fn atanh_f32(x: vec4f) -> vec4f {
    let a: vec4f = abs(x);
    return nan_unless(le_f(a, vec4f(1.0)), x, with_sign_of(x, 0.5 * log_of_one_plus(2.0 * a / (1.0 - a))));
}
