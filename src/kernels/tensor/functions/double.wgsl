// IEEE 754 double precision in integer arithmetic, since few GPUs have it and WebGPU has none. A double is its bits, in
// a Longs. An operation unpacks its arguments to m 2^e, works on m with bits to spare, and rounds once in `rounded`.
// Bits that are shifted out leave a 1 in the lowest place, so the rounding knows of them.

fn double_of(high: u32, low: u32) -> Longs { return Longs(vec4u(low), vec4u(high)); }
fn sign_bit(x: Longs) -> vec4u { return x.high & vec4u(0x80000000u); }
fn signed_as(sign_of: vec4u, x: Longs) -> Longs { return Longs(x.low, (x.high & vec4u(0x7fffffffu)) | sign_of); }
fn abs_f64(x: Longs) -> Longs { return signed_as(vec4u(0u), x); }
fn neg_f64(x: Longs) -> Longs { return Longs(x.low, x.high ^ vec4u(0x80000000u)); }
fn where_f64(a: Longs, b: Longs, condition: vec4i) -> Longs { return where_i64(a, b, condition); }
fn one_double() -> Longs { return double_of(0x3ff00000u, 0u); }
fn infinite_double() -> Longs { return double_of(0x7ff00000u, 0u); }
fn nan_if(condition: vec4i, x: Longs) -> Longs { return where_i64(double_of(0x7ff80000u, 0u), x, condition); }
fn is_nan_f64(x: Longs) -> vec4i { return below(infinite_double(), abs_f64(x)); }
fn is_infinite_f64(x: Longs) -> vec4i { return equal_i64(infinite_double(), abs_f64(x)); }
fn is_zero_f64(x: Longs) -> vec4i { return zero_i64(abs_f64(x)); }

// An integer that sorts as x does, with NaN last.
fn sort_key_f64(x: Longs) -> Longs {
    return where_i64(abs_f64(number_i64(-1i)), where_i64(neg_i64(abs_f64(x)), x, negative_i64(x)), is_nan_f64(x));
}
fn ordered_f64(a: Longs, b: Longs) -> vec4i { return 1i - (is_nan_f64(a) | is_nan_f64(b)); }
fn equal_f64(a: Longs, b: Longs) -> vec4i { return ordered_f64(a, b) & equal_i64(sort_key_f64(a), sort_key_f64(b)); }
fn less_f64(a: Longs, b: Longs) -> vec4i { return ordered_f64(a, b) & less_i64(sort_key_f64(a), sort_key_f64(b)); }
fn not_equal_f64(a: Longs, b: Longs) -> vec4i { return 1i - equal_f64(a, b); }
fn less_equal_f64(a: Longs, b: Longs) -> vec4i { return ordered_f64(a, b) - less_f64(b, a); }
fn greater_f64(a: Longs, b: Longs) -> vec4i { return less_f64(b, a); }
fn greater_equal_f64(a: Longs, b: Longs) -> vec4i { return less_equal_f64(b, a); }
fn negative_f64(x: Longs) -> vec4i { return less_f64(x, number_i64(0i)); }
fn min_f64(a: Longs, b: Longs) -> Longs { return where_i64(a, b, less_f64(a, b) | is_nan_f64(a)); }
fn max_f64(a: Longs, b: Longs) -> Longs { return where_i64(a, b, less_f64(b, a) | is_nan_f64(a)); }
fn clip_f64(x: Longs, low: Longs, high: Longs) -> Longs { return min_f64(max_f64(x, low), high); }
fn relu_f64(x: Longs) -> Longs { return max_f64(x, number_i64(0i)); }
fn sign_f64(x: Longs) -> Longs { return where_i64(x, signed_as(sign_bit(x), one_double()), is_zero_f64(x) | is_nan_f64(x)); }

// By up to 63 places.
fn moved_left(x: Longs, count: vec4u) -> Longs {
    let n: vec4u = count & vec4u(31u);
    let near: Longs = Longs(x.low << n, (x.high << n) | ((x.low >> vec4u(1u)) >> (vec4u(31u) - n)));
    return where_i64(near, Longs(vec4u(0u), near.low), truth(lt_u(count, vec4u(32u))));
}
fn moved_right(x: Longs, count: vec4u) -> Longs {
    let n: vec4u = count & vec4u(31u);
    let near: Longs = Longs((x.low >> n) | ((x.high << vec4u(1u)) << (vec4u(31u) - n)), x.high >> n);
    return where_i64(near, Longs(near.high, vec4u(0u)), truth(lt_u(count, vec4u(32u))));
}
fn with_sticky_bit(x: Longs, inexact: vec4i) -> Longs { return Longs(x.low | vec4u(inexact), x.high); }
fn moved_right_sticky(x: Longs, count: vec4i) -> Longs {
    let n: vec4u = vec4u(clamp(count, vec4i(0i), vec4i(63i)));
    let kept: Longs = moved_right(x, n);
    return with_sticky_bit(kept, not_equal_i64(moved_left(kept, n), x));
}

// The magnitude m 2^e.
struct Unpacked { m: Longs, e: vec4i }

// With the top bit of m set, unless it is zero.
fn normalized(m: Longs, e: vec4i) -> Unpacked {
    let short: vec4<bool> = eq_u(m.high, vec4u(0u));
    let word: vec4u = select(m.high, m.low, short) | vec4u(1u);
    let top: vec4u = vec4u(firstLeadingBit(word.x), firstLeadingBit(word.y), firstLeadingBit(word.z), firstLeadingBit(word.w));
    let zeros: vec4u = select(vec4u(31u), vec4u(63u), short) - top;
    return Unpacked(moved_left(m, zeros), e - vec4i(zeros));
}

fn unpacked(x: Longs) -> Unpacked {
    let field: vec4u = max(abs_f64(x).high >> vec4u(20u), vec4u(1u));
    return normalized(Longs(x.low, abs_f64(x).high - ((field - vec4u(1u)) << vec4u(20u))), vec4i(field) - 1075i);
}

// m / 2^dropped, to the nearest integer and to an even one on a tie.
fn nearest_even(m: Longs, dropped: vec4i) -> Longs {
    let quarters: Longs = moved_right_sticky(m, dropped - 2i);
    let odd: vec4u = (quarters.low >> vec4u(2u)) & vec4u(1u);
    return moved_right(add_i64(quarters, Longs(odd + vec4u(1u), vec4u(0u))), vec4u(2u));
}

// The double nearest to m 2^e. The significand's leading bit adds one to the exponent's field, as a carry out of it does.
fn rounded(sign_of: vec4u, m: Longs, e: vec4i) -> Longs {
    let u: Unpacked = normalized(m, e);
    let field: vec4i = u.e + 1086i;
    let exponent: Longs = Longs(vec4u(0u), vec4u(max(field - 1i, vec4i(0i))) << vec4u(20u));
    let finite: Longs = add_i64(exponent, nearest_even(u.m, 11i + max(1i - field, vec4i(0i))));
    return signed_as(sign_of, where_i64(m, where_i64(infinite_double(), finite, less_i32(vec4i(2046i), field)), zero_i64(m)));
}

fn add_f64(a: Longs, b: Longs) -> Longs {
    let swapped: vec4i = below(abs_f64(a), abs_f64(b));
    let larger: Longs = where_i64(b, a, swapped);
    let x: Unpacked = unpacked(larger);
    let y: Unpacked = unpacked(where_i64(a, b, swapped));
    let aligned: Longs = moved_right_sticky(y.m, x.e - y.e + 1i);
    let opposed: vec4i = negative_i64(xor_i64(a, b));
    let m: Longs = add_i64(halved_i64(x.m), where_i64(neg_i64(aligned), aligned, opposed));
    let sign_of: vec4u = sign_bit(where_i64(and_i64(a, b), larger, zero_i64(m)));
    let sum: Longs = where_i64(rounded(sign_of, m, x.e + 1i), larger, below(abs_f64(larger), infinite_double()));
    return nan_if(opposed & is_infinite_f64(a) & is_infinite_f64(b), sum);
}
fn sub_f64(a: Longs, b: Longs) -> Longs { return add_f64(a, neg_f64(b)); }

fn word_product(a: vec4u, b: vec4u) -> Longs { return mul_i64(Longs(a, vec4u(0u)), Longs(b, vec4u(0u))); }
fn mul_f64(a: Longs, b: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let y: Unpacked = unpacked(b);
    let lowest_part: Longs = word_product(x.m.low, y.m.low);
    let left: Longs = add_i64(word_product(x.m.high, y.m.low), Longs(lowest_part.high, vec4u(0u)));
    let right: Longs = add_i64(word_product(x.m.low, y.m.high), Longs(left.low, vec4u(0u)));
    let carried: Longs = add_i64(Longs(left.high, vec4u(0u)), Longs(right.high, vec4u(0u)));
    let m: Longs = with_sticky_bit(add_i64(word_product(x.m.high, y.m.high), carried), 1i - zero_i64(Longs(lowest_part.low, right.low)));
    let sign_of: vec4u = sign_bit(xor_i64(a, b));
    let infinite: vec4i = is_infinite_f64(a) | is_infinite_f64(b);
    let product: Longs = where_i64(signed_as(sign_of, infinite_double()), rounded(sign_of, m, x.e + y.e + 64i), infinite);
    return nan_if((1i - ordered_f64(a, b)) | (infinite & (is_zero_f64(a) | is_zero_f64(b))), product);
}
fn fma_f64(a: Longs, b: Longs, c: Longs) -> Longs { return add_f64(mul_f64(a, b), c); }
fn leaky_relu_f64(x: Longs, alpha: Longs) -> Longs { return where_i64(mul_f64(x, alpha), x, negative_f64(x)); }

fn div_f64(a: Longs, b: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let y: Unpacked = unpacked(b);
    let divisor: Longs = halved_i64(y.m);
    var rest: Longs = halved_i64(x.m);
    var m: Longs = number_i64(0i);
    for (var i: u32 = 0u; i < 57u; i++) {
        let too_small: vec4i = below(rest, divisor);
        rest = doubled_i64(where_i64(rest, sub_i64(rest, divisor), too_small));
        m = with_sticky_bit(doubled_i64(m), 1i - too_small);
    }
    let sign_of: vec4u = sign_bit(xor_i64(a, b));
    m = where_i64(number_i64(0i), with_sticky_bit(m, 1i - zero_i64(rest)), is_infinite_f64(b));
    let quotient: Longs = where_i64(signed_as(sign_of, infinite_double()), rounded(sign_of, m, x.e - y.e - 56i), is_infinite_f64(a) | is_zero_f64(b));
    return nan_if((1i - ordered_f64(a, b)) | (is_zero_f64(a) & is_zero_f64(b)) | (is_infinite_f64(a) & is_infinite_f64(b)), quotient);
}
fn reciprocal_f64(x: Longs) -> Longs { return div_f64(one_double(), x); }

// Digit by digit: two bits of the radicand give one of the root.
fn sqrt_f64(a: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let odd: vec4i = x.e & vec4i(1i);
    var radicand: Longs = where_i64(halved_i64(x.m), x.m, odd);
    var rest: Longs = number_i64(0i);
    var root: Longs = number_i64(0i);
    for (var i: u32 = 0u; i < 56u; i++) {
        rest = or_i64(moved_left(rest, vec4u(2u)), Longs(radicand.high >> vec4u(30u), vec4u(0u)));
        radicand = moved_left(radicand, vec4u(2u));
        let trial: Longs = with_sticky_bit(moved_left(root, vec4u(2u)), vec4i(1i));
        let too_small: vec4i = below(rest, trial);
        rest = where_i64(rest, sub_i64(rest, trial), too_small);
        root = with_sticky_bit(doubled_i64(root), 1i - too_small);
    }
    let finite: Longs = rounded(sign_bit(a), with_sticky_bit(root, 1i - zero_i64(rest)), (x.e + odd - 48i) >> vec4u(1u));
    return nan_if(negative_f64(a), where_i64(finite, a, below(abs_f64(a), infinite_double())));
}

fn fmod_f64(a: Longs, b: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let y: Unpacked = unpacked(b);
    let divisor: Longs = halved_i64(y.m);
    var rest: Longs = halved_i64(x.m);
    for (var left: vec4i = x.e - y.e; any(le_i(vec4i(0i), left)); left -= vec4i(1i)) {
        rest = where_i64(rest, sub_i64(rest, divisor), below(rest, divisor) | negative_i32(left));
        rest = where_i64(doubled_i64(rest), rest, less_i32(vec4i(0i), left));
    }
    let remainder: Longs = where_i64(a, rounded(sign_bit(a), rest, y.e + 1i), below(abs_f64(a), abs_f64(b)));
    return nan_if((1i - ordered_f64(a, b)) | is_infinite_f64(a) | is_zero_f64(b), remainder);
}
fn mod_f64(a: Longs, b: Longs) -> Longs {
    let rest: Longs = fmod_f64(a, b);
    return where_i64(add_f64(rest, b), rest, negative_i64(xor_i64(rest, b)) & (1i - is_zero_f64(rest)));
}

fn round_f64(a: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let is_whole: vec4i = less_i32(vec4i(-12i), x.e);
    return where_i64(a, rounded(sign_bit(a), nearest_even(x.m, -x.e), vec4i(0i)), is_whole);
}
fn floor_f64(x: Longs) -> Longs {
    let near: Longs = round_f64(x);
    return where_i64(sub_f64(near, one_double()), near, less_f64(x, near));
}
fn ceil_f64(x: Longs) -> Longs { return neg_f64(floor_f64(neg_f64(x))); }

fn to_f64_u64(x: Longs) -> Longs { return rounded(vec4u(0u), x, vec4i(0i)); }
fn to_f64_i64(x: Longs) -> Longs { return rounded(sign_bit(x), abs_i64(x), vec4i(0i)); }
fn to_f64_f32(x: vec4f) -> Longs {
    let bits: vec4u = bitcast<vec4u>(x);
    let sign_of: vec4u = bits & vec4u(0x80000000u);
    let finite: Longs = rounded(sign_of, Longs(significand(x), vec4u(0u)), vec4i(exponent_field(x)) - 150i);
    return nan_if(truth(is_nan(x)), where_i64(finite, signed_as(sign_of, infinite_double()), truth(is_finite(x))));
}
fn to_f32_f64(a: Longs) -> vec4f {
    let x: Unpacked = unpacked(a);
    let field: vec4i = x.e + 190i;
    let exponent: vec4u = vec4u(max(field - 1i, vec4i(0i))) << vec4u(23u);
    let finite: vec4u = exponent + nearest_even(x.m, 40i + max(1i - field, vec4i(0i))).low;
    let size: vec4u = select(finite, vec4u(0x7f800000u) | (vec4u(is_nan_f64(a)) << vec4u(22u)), lt_i(vec4i(254i), field));
    return bitcast<vec4f>(size | sign_bit(a));
}

// These truncate and saturate, and take NaN as zero.
fn whole_magnitude(a: Longs) -> Longs {
    let x: Unpacked = unpacked(a);
    let whole: Longs = moved_right(x.m, vec4u(clamp(-x.e, vec4i(0i), vec4i(63i))));
    return where_i64(number_i64(0i), where_i64(number_i64(-1i), whole, less_i32(vec4i(0i), x.e)), less_i32(x.e, vec4i(-63i)) | is_nan_f64(a));
}
fn to_u64_f64(x: Longs) -> Longs { return where_i64(number_i64(0i), whole_magnitude(x), negative_i64(x)); }
fn to_i64_f64(x: Longs) -> Longs {
    let size: Longs = whole_magnitude(x);
    let least: Longs = Longs(vec4u(0u), vec4u(0x80000000u));
    return where_i64(neg_i64(min_u64(size, least)), min_u64(size, not_i64(least)), negative_i64(x));
}
fn bits_of_f64(x: Longs) -> Longs { return x; }
fn from_bits_i64(x: Longs) -> Longs { return x; }
