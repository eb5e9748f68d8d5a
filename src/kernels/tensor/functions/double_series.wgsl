// The transcendental functions in double precision, by their Taylor series after a reduction of the argument.

fn counted(n: i32) -> Longs { return to_f64_i64(number_i64(n)); }
fn times_power_of_two(a: Longs, n: vec4i) -> Longs {
    let x: Unpacked = unpacked(a);
    return rounded(sign_bit(a), x.m, x.e + n);
}
// log 2 in two parts. The first is short, so that its product with an exponent is exact.
fn log_two_high() -> Longs { return double_of(0x3fe62e42u, 0xfee00000u); }
fn log_two_low() -> Longs { return double_of(0x3dea39efu, 0x35793c76u); }

// e^x - 1, for |x| up to 0.35.
fn exponential_series(x: Longs) -> Longs {
    var sum: Longs = number_i64(0i);
    for (var n: i32 = 14i; n > 0i; n--) { sum = div_f64(fma_f64(sum, x, x), counted(n)); }
    return sum;
}

fn exp_f64(a: Longs) -> Longs {
    let x: Longs = clip_f64(a, counted(-800i), counted(800i));
    let doublings: vec4i = to_i32_f32(round(to_f32_f64(x) * 1.44269504));
    let minus: Longs = to_f64_i64(to_i64_i32(-doublings));
    let rest: Longs = fma_f64(minus, log_two_low(), fma_f64(minus, log_two_high(), x));
    return nan_if(is_nan_f64(a), times_power_of_two(add_f64(exponential_series(rest), one_double()), doublings));
}

// log f = 2 atanh((f - 1) / (f + 1)), for the f between sqrt(1/2) and sqrt(2) that is a power of two from the argument.
fn log_f64(a: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let doublings: vec4i = x.e + 63i + truth(lt_u(vec4u(0xb504f333u), x.m.high));
    let f: Longs = rounded(vec4u(0u), x.m, x.e - doublings);
    let ratio: Longs = div_f64(sub_f64(f, one_double()), add_f64(f, one_double()));
    let square: Longs = mul_f64(ratio, ratio);
    var sum: Longs = number_i64(0i);
    for (var n: i32 = 23i; n > 0i; n -= 2i) { sum = fma_f64(sum, square, div_f64(counted(2i), counted(n))); }
    let count: Longs = to_f64_i64(to_i64_i32(doublings));
    let finite: Longs = fma_f64(count, log_two_high(), fma_f64(count, log_two_low(), mul_f64(ratio, sum)));
    let of_size: Longs = where_i64(neg_f64(infinite_double()), finite, is_zero_f64(a));
    return nan_if(negative_f64(a), where_i64(of_size, a, below(abs_f64(a), infinite_double())));
}

// Small whole exponents multiply, so that 10^9 is exact.
fn pow_f64(x: Longs, y: Longs) -> Longs {
    let whole: vec4i = equal_f64(y, round_f64(y));
    let count: Longs = whole_magnitude(y);
    var square: Longs = abs_f64(x);
    var product: Longs = one_double();
    for (var bit: u32 = 0u; bit < 6u; bit++) {
        product = where_i64(mul_f64(product, square), product, vec4i((count.low >> vec4u(bit)) & vec4u(1u)));
        square = mul_f64(square, square);
    }
    product = where_i64(reciprocal_f64(product), product, negative_i64(y));
    let is_one: vec4i = equal_f64(abs_f64(x), one_double());
    let general: Longs = where_i64(one_double(), exp_f64(mul_f64(y, log_f64(abs_f64(x)))), is_one & ordered_f64(x, y));
    let size: Longs = where_i64(product, general, whole & below(count, number_i64(64i)));
    let odd: vec4i = whole & odd_i64(count) & not_equal_i64(count, number_i64(-1i));
    return nan_if(negative_f64(x) & (1i - whole), where_i64(signed_as(sign_bit(x), size), size, odd));
}

fn sigmoid_f64(x: Longs) -> Longs {
    let e: Longs = exp_f64(neg_f64(abs_f64(x)));
    return div_f64(where_i64(e, one_double(), negative_i64(x)), add_f64(e, one_double()));
}

fn tanh_f64(x: Longs) -> Longs {
    let twice: Longs = neg_f64(abs_f64(add_f64(x, x)));
    let is_small: vec4i = less_f64(abs_f64(twice), double_of(0x3fd00000u, 0x00000000u)); // 1/4
    let less_one: Longs = where_i64(exponential_series(twice), sub_f64(exp_f64(twice), one_double()), is_small);
    return signed_as(sign_bit(x), div_f64(less_one, add_f64(less_one, counted(2i))));
}

// 2 / sqrt(pi) e^(-x^2) (x + 2 x^3 / 3 + 4 x^5 / 15 + ...), whose terms have one sign. From 6 on, erf rounds to 1.
fn erf_f64(a: Longs) -> Longs {
    let x: Longs = clip_f64(a, counted(-6i), counted(6i));
    let square: Longs = mul_f64(x, x);
    var sum: Longs = number_i64(0i);
    for (var n: i32 = 201i; n > 0i; n -= 2i) { sum = div_f64(fma_f64(add_f64(sum, sum), square, x), counted(n)); }
    let y: Longs = mul_f64(mul_f64(sum, exp_f64(neg_f64(square))), double_of(0x3ff20dd7u, 0x50429b6du));
    return clip_f64(y, neg_f64(one_double()), one_double());
}

// sin x, or cos x. The remainder by the double nearest to 2 pi is exact, and is then corrected for what that double
// lacks. Beyond 2^60 the correction is itself too coarse, and the result is NaN.
fn circular(x: Longs, cosine: i32) -> Longs {
    let turn: Longs = double_of(0x401921fbu, 0x54442d18u);
    let rough: Longs = fmod_f64(x, turn);
    let corrected: Longs = fmod_f64(fma_f64(sub_f64(rough, x), double_of(0x3c8678afu, 0xae35cdd1u), rough), turn);
    let angle: Longs = sub_f64(corrected, mul_f64(round_f64(div_f64(corrected, turn)), turn));
    let minus_square: Longs = neg_f64(mul_f64(angle, angle));
    var sum: Longs = one_double();
    for (var n: i32 = 31i - cosine; n > 1i; n -= 2i) {
        sum = add_f64(div_f64(mul_f64(sum, minus_square), counted(n * (n - 1i))), one_double());
    }
    return nan_if(below(double_of(0x43b00000u, 0x00000000u), abs_f64(x)), where_i64(sum, mul_f64(sum, angle), vec4i(cosine)));
}
fn sin_f64(x: Longs) -> Longs { return circular(x, 0i); }
fn cos_f64(x: Longs) -> Longs { return circular(x, 1i); }
