// Writes one word of a packed matrix in each thread; packed.h has the layout.
#input codes: u32
#include kernels/tensor/input NAME = "scales"
#output out: u32
#param words, depth: divisor
#param items, origin, raise, last_block, out_scales, out_zeros, scales_stride0, scales_stride1: u32
#param last0, last1, last2, stride0, stride1, stride2: u32
#let BITS = out_BITS, PER_WORD = 32 / BITS

fn code_of(n: u32, k: u32) -> u32 {
    let tap: u32 = min(div_depth(k), p.last1);
    let at: u32 = p.origin + min(n, p.last0) * p.stride0 + tap * p.stride1 + min(k - tap * p.depth, p.last2) * p.stride2;
    return ((codes[at / ${PER_WORD}u] >> (at % ${PER_WORD}u * ${BITS}u)) & ((1u << ${BITS}u) - 1u)) ^ p.raise;
}

// `i` counts the factors of a panel, eight to a block.
fn scales_at(first: u32, i: u32) -> f32 {
    return scales_get(min(first + i % 8u, p.last0) * p.scales_stride0 + min(i / 8u, p.last_block) * p.scales_stride1);
}

#if out_ZEROS != "uniform"
    #include kernels/tensor/input NAME = "zeros"
    #param zeros_stride0, zeros_stride1: u32
    fn zeros_at(first: u32, i: u32) -> f32 {
        let at: u32 = min(first + i % 8u, p.last0) * p.zeros_stride0 + min(i / 8u, p.last_block) * p.zeros_stride1;
        return zeros_get(at) + f32(p.raise);
    }
#end

#for which in 0..1 + (out_ZEROS == "floats")
    #let NAME = which ? "zeros" : "scales"
    fn ${NAME}_word(first: u32, word: u32) -> u32 {
        #if out_HALF
            return pack_f16x2(vec2f(${NAME}_at(first, word * 2u), ${NAME}_at(first, word * 2u + 1u)));
        #else
            return bitcast<u32>(${NAME}_at(first, word));
        #end
    }
#end

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let first: u32 = div_words(item) * 8u; // The panel's first column.
    let word: u32 = item - div_words(item) * p.words;
    var bits: u32 = 0u;
    if (word < p.out_scales * 4u) {
        for (var i: u32 = 0u; i < ${PER_WORD}u; i++) {
            let element: u32 = word * ${PER_WORD}u + i;
            bits |= code_of(first + element % 8u, element / 8u) << (i * ${BITS}u);
        }
    } else if (word < p.out_zeros * 4u) {
        bits = scales_word(first, word - p.out_scales * 4u);
    } else {
        #if out_ZEROS == "floats"
            bits = zeros_word(first, word - p.out_zeros * 4u);
        #elif out_ZEROS == "bytes"
            for (var i: u32 = 0u; i < 4u; i++) {
                bits |= u32(zeros_at(first, (word - p.out_zeros * 4u) * 4u + i)) << (i * 8u);
            }
        #end
    }
    out[item] = bits;
}
