// The scales and zero points of four columns of a packed matrix: as they were fetched, and as numbers.
struct StoredFactors { scale: vec4u, zero: vec4u }
struct Factors { scale: vec4f, zero: vec4f }

fn quad_of_halves(unit: vec4u, quad: u32) -> vec4f {
    let words: vec2u = select(unit.xy, unit.zw, quad == 1u);
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}
