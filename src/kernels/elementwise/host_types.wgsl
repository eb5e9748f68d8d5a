// Converts between the host's TYPE, of BITS bits, and the type in which kernels keep it. A thread takes one of the
// host's words: four bytes, two halves, or one uint32, whose storage is the two words of an int64.
#include kernels/tensor/functions
#let WIDE = BITS == 8 ? "vec4u" : "vec2u", SIGNED = TYPE == "int8" || TYPE == "int16"
#let SHIFTS = BITS == 8 ? "vec4u(0u, 8u, 16u, 24u)" : "vec2u(0u, 16u)"
#param first_word, words: u32

#if NARROWS
    #input wide: ${WIDE}
    #output host: u32
    #param last_mask: u32

    fn narrowed(v: ${WIDE}) -> u32 {
        #if TYPE == "float16"
            return pack_f16x2(bitcast<vec2f>(v));
        #elif TYPE == "bfloat16"
            let rounded_bits: vec4u = bitcast<vec4u>(round_bfloat_f32(bitcast<vec4f>(vec4u(v, v))));
            return (rounded_bits.x >> 16u) | (rounded_bits.y & 0xffff0000u);
        #elif BITS == 32
            return v.x;
        #else
            let parts: ${WIDE} = (v & ${WIDE}(${BITS == 8 ? 255 : 65535}u)) << ${SHIFTS};
            return parts.x | parts.y ${BITS == 8 ? "| parts.z | parts.w" : ""};
        #end
    }
#else
    #input host: u32
    #output wide: ${WIDE}

    fn widened(word: u32) -> ${WIDE} {
        #if TYPE == "float16"
            return bitcast<vec4u>(vec4f(unpack2x16float(word), 0.0, 0.0)).xy;
        #elif TYPE == "bfloat16"
            return vec2u(word << 16u, word & 0xffff0000u);
        #elif BITS == 32
            return vec2u(word, 0u);
        #else
            let parts: ${WIDE} = (${WIDE}(word) >> ${SHIFTS}) & ${WIDE}(${BITS == 8 ? 255 : 65535}u);
            let sign_bit: ${WIDE} = ${WIDE}(${SIGNED ? (BITS == 8 ? 128 : 32768) : 0}u);
            return ${TYPE == "bool" ? "min(parts, vec4u(1u))" : "(parts ^ sign_bit) - sign_bit"};
        #end
    }
#end

fn run(group: u32, thread: u32) {
    let at: u32 = group * ${THREADS}u + thread;
    if (at < p.words) {
        #if NARROWS
            var word: u32 = narrowed(wide[at]);
            if (at + 1u == p.words) { // The rest of the last word may be another tensor's.
                word = (word & p.last_mask) | (host[p.first_word + at] & ~p.last_mask);
            }
            host[p.first_word + at] = word;
        #else
            wide[at] = widened(host[p.first_word + at]);
        #end
    }
}
