// The functions behind input.wgsl and output.wgsl, which hide a view's type and alignment.
// `at` is a sum of coordinates times strides, in elements. Where there is a `lane`, `at` leaves out the lane axis,
// and `lane` is a multiple of 4 below its size. Lanes past that size load as zero and are not stored.
#include kernels/tensor/lanes
#let TYPE = ${NAME}_TYPE, MODE = ${NAME}_MODE
#let MATHS = TYPE == "f16" || TYPE == "i8" ? "f32" : TYPE
#let ONE = TYPE == "i64" ? "vec2u" : MATHS
#let FOUR = TYPE == "i64" ? "Longs" : TYPE == "i32" ? "vec4i" : "vec4f"
#let STORED = MODE == "f16x8" ? "vec4u" : MODE == "vector" ? (TYPE == "f16" ? "vec4h" : FOUR) : TYPE == "f16" ? "f16" : ONE
#let BYTES = MODE == "i8x16" ? "vec4u" : MODE == "i8x8" ? "vec2u" : MODE == "vector" ? "u32" : "int8"
#let STORED = TYPE == "i8" ? BYTES : STORED
#if WRITTEN
    #output ${NAME}: ${STORED}
#else
    #input ${NAME}: ${STORED}
#end
#param ${NAME}_origin: u32
#let ROUNDS = WRITTEN && TYPE == "f16"
#if ROUNDS
    #include kernels/tensor/watch
#end

#if MODE == "f16x8"
    fn ${NAME}_f16x8(at: u32, lane: u32) -> vec4u { return ${NAME}[(p.${NAME}_origin + at + lane) >> 3u]; }
    fn ${NAME}_load(at: u32, lane: u32) -> vec4f {
        let unit: vec4u = ${NAME}_f16x8(at, lane & 0xfffffff8u);
        let words: vec2u = select(unit.xy, unit.zw, lane % 8u != 0u);
        return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
    }
    #if WRITTEN
        fn ${NAME}_store_pair(at: u32, lane: u32, low: vec4f, high: vec4f) {
            ${NAME}[(p.${NAME}_origin + at + lane) >> 3u] = pack_f16x8(watched(low), watched(high));
        }
    #end
#elif MODE == "i8x8"
    fn ${NAME}_load(at: u32, lane: u32) -> vec4f {
        let unit: vec2u = ${NAME}[(p.${NAME}_origin + at + (lane & 0xfffffff8u)) >> 3u];
        return unpack_i8x4(select(unit.x, unit.y, lane % 8u != 0u));
    }
    #if WRITTEN
        fn ${NAME}_store_pair(at: u32, lane: u32, low: vec4f, high: vec4f) {
            ${NAME}[(p.${NAME}_origin + at + lane) >> 3u] = vec2u(pack_i8x4(low), pack_i8x4(high));
        }
    #end
#elif MODE == "vector" && TYPE == "i8"
    fn ${NAME}_i8x4(at: u32, lane: u32) -> u32 { return ${NAME}[(p.${NAME}_origin + at + lane) >> 2u]; }
    fn ${NAME}_load(at: u32, lane: u32) -> vec4f { return unpack_i8x4(${NAME}_i8x4(at, lane)); }
    fn ${NAME}_get(at: u32) -> f32 { return ${NAME}_load(at, 0u)[(p.${NAME}_origin + at) & 3u]; }
    fn ${NAME}_store(at: u32, lane: u32, v: vec4f) { ${NAME}[(p.${NAME}_origin + at + lane) >> 2u] = pack_i8x4(v); }
#elif MODE == "vector"
    fn ${NAME}_load(at: u32, lane: u32) -> ${FOUR} { return ${FOUR}(${NAME}[(p.${NAME}_origin + at + lane) >> 2u]); }
    fn ${NAME}_get(at: u32) -> ${ONE} { return ${NAME}_load(at, 0u)[(p.${NAME}_origin + at) & 3u]; }
    fn ${NAME}_store(at: u32, lane: u32, v: ${FOUR}) { ${NAME}[(p.${NAME}_origin + at + lane) >> 2u] = ${STORED}(${ROUNDS ? "ready_for_f16(watched(v))" : "v"}); }
#elif MODE != "i8x16"
    fn ${NAME}_get(at: u32) -> ${ONE} { return ${ONE}(${NAME}[p.${NAME}_origin + at]); }
    fn ${NAME}_set(at: u32, v: ${ONE}) { ${NAME}[p.${NAME}_origin + at] = ${STORED}(${ROUNDS ? "ready_for_f16(watched(vec4f(v))).x" : "v"}); }
#end

// For loops where addresses matter: NAME_unit is one load, as it lies in memory. Its `at` counts in NAME_units, so the
// strides can be converted once. Widening the result has to wait for it, and is best left until it is needed.
#let SHIFT = MODE == "i8x16" ? 4 : MODE == "f16x8" ? 3 : MODE == "vector" ? 2 : 0
fn ${NAME}_units(elements: u32) -> u32 { return bitcast<u32>(bitcast<i32>(elements) >> ${SHIFT}u); }
fn ${NAME}_unit(at: u32, lane: u32) -> ${SHIFT ? STORED : TYPE == "i8" ? "u32" : FOUR} {
    return ${SHIFT ? "${NAME}[at + ((p.${NAME}_origin + lane) >> ${SHIFT}u)]" : TYPE == "i8" ? "${NAME}_i8x4(at, lane)" : "${NAME}_load(at, lane)"};
}

#if MODE == "scalar"
    // One element in all four lanes.
    fn ${NAME}_load(at: u32, lane: u32) -> ${FOUR} {
        let v: ${ONE} = ${NAME}_get(at);
        return gather_${MATHS}(v, v, v, v);
    }
#elif MODE == "strided"
    #param ${NAME}_lanes, ${NAME}_step: u32
    // The index is clamped rather than guarded, so that the four loads can be in flight together.
    fn ${NAME}_lane(at: u32, lane: u32) -> ${ONE} {
        let v: ${ONE} = ${NAME}_get(at + min(lane, p.${NAME}_lanes - 1u) * p.${NAME}_step);
        return select(${ONE}(0u), v, lane < p.${NAME}_lanes);
    }
    fn ${NAME}_load(at: u32, lane: u32) -> ${FOUR} {
        return gather_${MATHS}(${NAME}_get(at + lane * p.${NAME}_step), ${NAME}_lane(at, lane + 1u),
                               ${NAME}_lane(at, lane + 2u), ${NAME}_lane(at, lane + 3u));
    }
    fn ${NAME}_i8x4(at: u32, lane: u32) -> u32 { return pack_i8x4(${NAME}_load(at, lane)); }
    fn ${NAME}_store(at: u32, lane: u32, v: ${FOUR}) {
        #for i in 0..4
            if (lane + ${i}u < p.${NAME}_lanes) {
                #if TYPE == "i64"
                    ${NAME}_set(at + (lane + ${i}u) * p.${NAME}_step, vec2u(v.low[${i}], v.high[${i}]));
                #else
                    ${NAME}_set(at + (lane + ${i}u) * p.${NAME}_step, v[${i}]);
                #end
            }
        #end
    }
#end
