// Random numbers as a function of a counter and a key, so that no thread keeps a state: Philox 2x32 with ten rounds
// (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3").

fn philox(index: vec4i, draw: vec4i, key: vec4i) -> Longs {
    var x: Longs = Longs(bitcast<vec4u>(index), bitcast<vec4u>(draw));
    for (var i: u32 = 0u; i < 10u; i++) {
        let product: Longs = word_product(x.low, vec4u(0xd256d193u));
        x = Longs(product.high ^ x.high ^ (bitcast<vec4u>(key) + vec4u(i * 0x9e3779b9u)), product.low);
    }
    return x;
}

// At least 0, and below 1.
fn unit_interval(bits: vec4u) -> vec4f { return vec4f(bits >> vec4u(8u)) * (1.0 / 16777216.0); }

fn uniform_i32(index: vec4i, draw: vec4i, key: vec4i) -> vec4f { return unit_interval(philox(index, draw, key).low); }

// Box and Muller's transform. A driver's logarithm may be a little above zero just below 1.
fn normal_i32(index: vec4i, draw: vec4i, key: vec4i) -> vec4f {
    let bits: Longs = philox(index, draw, key);
    let radius: vec4f = sqrt(abs(2.0 * log(1.0 - unit_interval(bits.low))));
    return radius * cos_f32(6.28318530718 * unit_interval(bits.high));
}
