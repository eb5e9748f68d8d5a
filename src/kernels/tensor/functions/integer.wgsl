// Integers of 32 and 64 bits, and conversions. Arithmetic wraps. Dividing by zero gives zero, in a run that fails anyway.

fn number_i32(n: i32) -> vec4i { return vec4i(n); }
fn add_i32(a: vec4i, b: vec4i) -> vec4i { return a + b; }
fn sub_i32(a: vec4i, b: vec4i) -> vec4i { return a - b; }
fn mul_i32(a: vec4i, b: vec4i) -> vec4i { return a * b; }
fn and_i32(a: vec4i, b: vec4i) -> vec4i { return a & b; }
fn or_i32(a: vec4i, b: vec4i) -> vec4i { return a | b; }
fn xor_i32(a: vec4i, b: vec4i) -> vec4i { return a ^ b; }
fn equal_i32(a: vec4i, b: vec4i) -> vec4i { return truth(eq_i(a, b)); }
fn less_i32(a: vec4i, b: vec4i) -> vec4i { return truth(lt_i(a, b)); }
fn where_i32(a: vec4i, b: vec4i, condition: vec4i) -> vec4i { return select(a, b, eq_i(condition, vec4i(0i))); }
fn doubled_i32(x: vec4i) -> vec4i { return x + x; }
fn halved_i32(x: vec4i) -> vec4i { return bitcast<vec4i>(bitcast<vec4u>(x) >> vec4u(1u)); }
// Takes both as unsigned. b is not zero.
fn quotient_i32(a: vec4i, b: vec4i) -> vec4i { return bitcast<vec4i>(bitcast<vec4u>(a) / bitcast<vec4u>(b)); }

fn bit_of(holds: vec4<bool>) -> vec4u { return select(vec4u(0u), vec4u(1u), holds); }
fn number_i64(n: i32) -> Longs { return to_i64_i32(vec4i(n)); }
fn add_i64(a: Longs, b: Longs) -> Longs { return Longs(a.low + b.low, a.high + b.high + bit_of(lt_u(a.low + b.low, a.low))); }
fn sub_i64(a: Longs, b: Longs) -> Longs { return Longs(a.low - b.low, a.high - b.high - bit_of(lt_u(a.low, b.low))); }
fn mul_i64(a: Longs, b: Longs) -> Longs {
    let carry: vec4u = vec4u(mul_hi(a.low.x, b.low.x), mul_hi(a.low.y, b.low.y), mul_hi(a.low.z, b.low.z), mul_hi(a.low.w, b.low.w));
    return Longs(a.low * b.low, carry + a.low * b.high + a.high * b.low);
}
fn and_i64(a: Longs, b: Longs) -> Longs { return Longs(a.low & b.low, a.high & b.high); }
fn or_i64(a: Longs, b: Longs) -> Longs { return Longs(a.low | b.low, a.high | b.high); }
fn xor_i64(a: Longs, b: Longs) -> Longs { return Longs(a.low ^ b.low, a.high ^ b.high); }
fn equal_i64(a: Longs, b: Longs) -> vec4i { return truth(both(eq_u(a.low, b.low), eq_u(a.high, b.high))); }
fn below(a: Longs, b: Longs) -> vec4i {
    return truth(either(lt_u(a.high, b.high), both(eq_u(a.high, b.high), lt_u(a.low, b.low))));
}
fn less_i64(a: Longs, b: Longs) -> vec4i {
    return below(Longs(a.low, a.high ^ vec4u(0x80000000u)), Longs(b.low, b.high ^ vec4u(0x80000000u)));
}
fn where_i64(a: Longs, b: Longs, condition: vec4i) -> Longs {
    let other: vec4<bool> = eq_i(condition, vec4i(0i));
    return Longs(select(a.low, b.low, other), select(a.high, b.high, other));
}
fn doubled_i64(x: Longs) -> Longs { return add_i64(x, x); }
fn halved_i64(x: Longs) -> Longs { return Longs((x.low >> vec4u(1u)) | (x.high << vec4u(31u)), x.high >> vec4u(1u)); }
fn quotient_i64(a: Longs, b: Longs) -> Longs {
    let upper: vec4u = a.high | b.high;
    if ((upper.x | upper.y | upper.z | upper.w) == 0u) { return Longs(a.low / b.low, vec4u(0u)); }
    // Long division: the dividend leaves `bits` at the top as the quotient enters at the bottom.
    var bits: Longs = a;
    var rest: Longs = number_i64(0i);
    for (var i: u32 = 0u; i < 64u; i++) {
        rest = or_i64(doubled_i64(rest), Longs(bits.high >> vec4u(31u), vec4u(0u)));
        let too_small: vec4i = below(rest, b);
        rest = where_i64(rest, sub_i64(rest, b), too_small);
        bits = or_i64(doubled_i64(bits), to_i64_i32(1i - too_small));
    }
    return bits;
}

// Unsigned ones differ in their order alone. None is negative, and the rest follows from that.
fn less_u64(a: Longs, b: Longs) -> vec4i { return below(a, b); }
fn number_u64(n: i32) -> Longs { return number_i64(n); }
fn equal_u64(a: Longs, b: Longs) -> vec4i { return equal_i64(a, b); }
fn where_u64(a: Longs, b: Longs, condition: vec4i) -> Longs { return where_i64(a, b, condition); }
fn doubled_u64(x: Longs) -> Longs { return doubled_i64(x); }
fn halved_u64(x: Longs) -> Longs { return halved_i64(x); }
#for i in 0..7
    #let NAME = i == 0 ? "add" : i == 1 ? "sub" : i == 2 ? "mul" : i == 3 ? "quotient" : i == 4 ? "and" : i == 5 ? "or" : "xor"
    fn ${NAME}_u64(a: Longs, b: Longs) -> Longs { return ${NAME}_i64(a, b); }
#end

#for kind in 0..3
    #let wide = kind > 0, T = kind == 0 ? "i32" : kind == 1 ? "i64" : "u64", V = wide ? "Longs" : "vec4i"
    fn not_equal_${T}(a: ${V}, b: ${V}) -> vec4i { return 1i - equal_${T}(a, b); }
    fn less_equal_${T}(a: ${V}, b: ${V}) -> vec4i { return 1i - less_${T}(b, a); }
    fn greater_${T}(a: ${V}, b: ${V}) -> vec4i { return less_${T}(b, a); }
    fn greater_equal_${T}(a: ${V}, b: ${V}) -> vec4i { return 1i - less_${T}(a, b); }
    fn negative_${T}(x: ${V}) -> vec4i { return less_${T}(x, number_${T}(0i)); }
    fn zero_${T}(x: ${V}) -> vec4i { return equal_${T}(x, number_${T}(0i)); }
    fn odd_${T}(x: ${V}) -> vec4i { return 1i - zero_${T}(and_${T}(x, number_${T}(1i))); }
    fn not_${T}(x: ${V}) -> ${V} { return xor_${T}(x, number_${T}(-1i)); }
    fn neg_${T}(x: ${V}) -> ${V} { return sub_${T}(number_${T}(0i), x); }
    fn abs_${T}(x: ${V}) -> ${V} { return where_${T}(neg_${T}(x), x, negative_${T}(x)); }
    fn min_${T}(a: ${V}, b: ${V}) -> ${V} { return where_${T}(a, b, less_${T}(a, b)); }
    fn max_${T}(a: ${V}, b: ${V}) -> ${V} { return where_${T}(b, a, less_${T}(a, b)); }
    fn clip_${T}(x: ${V}, low: ${V}, high: ${V}) -> ${V} { return min_${T}(max_${T}(x, low), high); }
    fn relu_${T}(x: ${V}) -> ${V} { return max_${T}(x, number_${T}(0i)); }
    fn sign_${T}(x: ${V}) -> ${V} { return where_${T}(number_${T}(-1i), min_${T}(x, number_${T}(1i)), negative_${T}(x)); }
    // Keeps the bits of the mask, and extends the one in `top` as the sign.
    fn wrap_${T}(x: ${V}, mask: ${V}, top: ${V}) -> ${V} { return sub_${T}(xor_${T}(and_${T}(x, mask), top), top); }

    fn div_${T}(a: ${V}, b: ${V}) -> ${V} {
        let size: ${V} = quotient_${T}(abs_${T}(a), where_${T}(number_${T}(1i), abs_${T}(b), zero_${T}(b)));
        return where_${T}(b, where_${T}(neg_${T}(size), size, negative_${T}(xor_${T}(a, b))), zero_${T}(b));
    }
    fn fmod_${T}(a: ${V}, b: ${V}) -> ${V} { return where_${T}(b, sub_${T}(a, mul_${T}(b, div_${T}(a, b))), zero_${T}(b)); }
    fn mod_${T}(a: ${V}, b: ${V}) -> ${V} {
        let rest: ${V} = fmod_${T}(a, b);
        return where_${T}(add_${T}(rest, b), rest, negative_${T}(xor_${T}(rest, b)) - (zero_${T}(rest) & negative_${T}(b)));
    }

    // With a negative exponent only 1 and -1 give something other than zero.
    fn pow_${T}(x: ${V}, y: ${V}) -> ${V} {
        var square: ${V} = x;
        var left: ${V} = y;
        var product: ${V} = number_${T}(1i);
        for (var i: u32 = 0u; i < ${32 + 32 * wide}u; i++) {
            product = where_${T}(mul_${T}(product, square), product, odd_${T}(left));
            square = mul_${T}(square, square);
            left = halved_${T}(left);
        }
        return where_${T}(number_${T}(0i), product, negative_${T}(y) & not_equal_${T}(abs_${T}(x), number_${T}(1i)));
    }

    // A negative count moves every bit out, as one that is too large does.
    #for right in 0..2
        fn shift_${right ? "right" : "left"}_${T}(x: ${V}, count: ${V}) -> ${V} {
            let fill: ${V} = where_${T}(number_${T}(${right ? -1 : 0}i), number_${T}(0i), negative_${T}(x));
            var moved: ${V} = xor_${T}(x, fill);
            for (var i: i32 = 0i; i < ${32 + 32 * wide}i; i++) {
                let more: vec4i = less_${T}(number_${T}(i), count) | negative_${T}(count);
                moved = where_${T}(${right ? "halved" : "doubled"}_${T}(moved), moved, more);
            }
            return xor_${T}(moved, fill);
        }
    #end
#end

fn to_i32_i64(x: Longs) -> vec4i { return bitcast<vec4i>(x.low); }
fn to_i64_i32(x: vec4i) -> Longs { return Longs(bitcast<vec4u>(x), bitcast<vec4u>(x >> vec4u(31u))); }
fn to_i64_u64(x: Longs) -> Longs { return x; }
fn to_u64_i64(x: Longs) -> Longs { return x; }
fn to_f32_i32(x: vec4i) -> vec4f { return vec4f(x); }
fn to_f32_i64(x: Longs) -> vec4f {
    let size: Longs = abs_i64(x);
    let value: vec4f = fma(vec4f(size.high), vec4f(4294967296.0), vec4f(size.low));
    return where_f32(-value, value, negative_i64(x));
}

// These truncate and saturate, and take NaN as zero.
fn to_i32_f32(x: vec4f) -> vec4i {
    let whole: vec4i = vec4i(clamp(select(x, vec4f(0.0), is_nan(x)), vec4f(-2147483648.0), vec4f(2147483520.0)));
    return where_i32(vec4i(0x7fffffffi), whole, less_equal_f32(vec4f(2147483648.0), x));
}
fn to_i64_f32(x: vec4f) -> Longs {
    let size: vec4f = min(abs(select(x, vec4f(0.0), is_nan(x))), vec4f(9223372036854775808.0));
    let upper: vec4f = floor(size / 4294967296.0);
    let whole: Longs = Longs(vec4u(size - upper * 4294967296.0), vec4u(upper));
    let positive: Longs = where_i64(not_i64(whole), whole, negative_i64(whole));
    return where_i64(neg_i64(whole), positive, less_f32(x, vec4f(0.0)));
}

fn bits_of_f32(x: vec4f) -> vec4i { return bitcast<vec4i>(x); }
fn from_bits_i32(x: vec4i) -> vec4f { return bitcast<vec4f>(x); }
fn half_bits_of_f32(x: vec4f) -> vec4i { return vec4i(half_bits(x)); }

// The nth of the narrow elements in a word.
fn signed_field_of_i32(word: vec4i, n: vec4i, bits: vec4i) -> vec4i {
    return (word << (vec4u(32i - bits * (n + 1i)) & vec4u(31u))) >> vec4u(32i - bits);
}
fn field_of_i32(word: vec4i, n: vec4i, bits: vec4i) -> vec4i {
    return signed_field_of_i32(word, n, bits) & ((vec4i(1i) << vec4u(bits)) - 1i);
}
fn bfloat_of_i32(word: vec4i, n: vec4i) -> vec4f { return bitcast<vec4f>((word >> vec4u(16i * (n & vec4i(1i)))) << vec4u(16u)); }
fn half_of_i32(word: vec4i, n: vec4i) -> vec4f {
    let bits: vec4u = bitcast<vec4u>(word) >> vec4u(16i * (n & vec4i(1i)));
    return vec4f(unpack2x16float(bits.x).x, unpack2x16float(bits.y).x, unpack2x16float(bits.z).x, unpack2x16float(bits.w).x);
}
