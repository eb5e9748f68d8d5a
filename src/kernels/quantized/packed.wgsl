// Reading the packed matrix that wgnn_launch_packed bound as NAME; packed.h has its layout.
// `panel` is a panel's first unit, and `quad` is 0 for its first four columns and 1 for the others. Fetching and
// decoding are separate steps, so that a kernel can work on something else while a fetch is on its way.
#include kernels/quantized/factors
#let BITS = ${NAME}_BITS, BLOCK = ${NAME}_BLOCK, HALF = ${NAME}_HALF, ZEROS = ${NAME}_ZEROS
#input ${NAME}: vec4u
#param ${NAME}_units, ${NAME}_scales: u32

fn ${NAME}_panel(column: u32) -> u32 { return column / 8u * p.${NAME}_units; }

// Of the words of a panel, the one that holds a quad of row k.
fn ${NAME}_word_index(k: u32, quad: u32) -> u32 { return (k * 2u + quad) / ${8 / BITS}u; }

fn ${NAME}_fetch_word(panel: u32, k: u32, quad: u32) -> u32 {
    let index: u32 = ${NAME}_word_index(k, quad);
    return ${NAME}[panel + index / 4u][index % 4u];
}

fn ${NAME}_fetch_factors(panel: u32, k: u32, quad: u32) -> StoredFactors {
    let block: u32 = ${BLOCK ? "k / ${BLOCK}u" : "0u"};
    let float_unit: u32 = ${HALF ? "block" : "block * 2u + quad"};
    var stored: StoredFactors = StoredFactors(${NAME}[panel + p.${NAME}_scales + float_unit], vec4u(0u));
    #if ZEROS == "floats"
        #param ${NAME}_zeros: u32
        stored.zero = ${NAME}[panel + p.${NAME}_zeros + float_unit];
    #elif ZEROS == "bytes"
        #param ${NAME}_zeros: u32
        stored.zero.x = ${NAME}[panel + p.${NAME}_zeros + block / 2u][block % 2u * 2u + quad];
    #end
    return stored;
}

fn ${NAME}_factors(stored: StoredFactors, quad: u32) -> Factors {
    #if ZEROS == "floats"
        let zero: vec4f = ${HALF ? "quad_of_halves(stored.zero, quad)" : "bitcast<vec4f>(stored.zero)"};
    #elif ZEROS == "bytes"
        let zero: vec4f = vec4f((vec4u(stored.zero.x) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u));
    #else
        #param ${NAME}_zero: f32
        let zero: vec4f = vec4f(p.${NAME}_zero);
    #end
    return Factors(${HALF ? "quad_of_halves(stored.scale, quad)" : "bitcast<vec4f>(stored.scale)"}, zero);
}

// A quad of row k less its zero points, from the word that holds it.
fn ${NAME}_centred(word: u32, k: u32, quad: u32, zero: vec4f) -> vec4f {
    let codes: u32 = word >> ((k * 2u + quad) % ${8 / BITS}u * ${4 * BITS}u);
    #if BITS == 8
        let source: vec4u = vec4u(codes, codes, codes >> 16u, codes >> 16u);
        let place: vec4u = vec4u(0u, 8u, 0u, 8u);
    #else
        let source: vec4u = vec4u(codes);
        let place: vec4u = vec4u(0u, ${BITS}u, ${2 * BITS}u, ${3 * BITS}u);
    #end
    let in_place: vec4u = source & (vec4u(${BITS == 8 ? 255 : BITS * BITS - 1}u) << place);
    #if ZEROS == "floats"
        return vec4f(in_place >> place) - zero;
    #else
        // Among the bits of 2^(23 - place), a code adds itself. That spares a shift and a conversion, which together
        // take longer than a code takes to arrive. A whole zero point adds to that power exactly too.
        let power: vec4u = (vec4u(150u) - place) << vec4u(23u);
        return bitcast<vec4f>(in_place | power) - (bitcast<vec4f>(power) + zero);
    #end
}

fn ${NAME}_decode(word: u32, stored: StoredFactors, k: u32, quad: u32) -> vec4f {
    let factors: Factors = ${NAME}_factors(stored, quad);
    return ${NAME}_centred(word, k, quad, factors.zero) * factors.scale;
}

fn ${NAME}_quad(panel: u32, k: u32, quad: u32) -> vec4f {
    return ${NAME}_decode(${NAME}_fetch_word(panel, k, quad), ${NAME}_fetch_factors(panel, k, quad), k, quad);
}
