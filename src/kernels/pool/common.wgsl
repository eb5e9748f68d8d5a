// What the forms of pooling share. x is [N, C, D, H, W], and axes 0 to 2 of the window go with its axes 2 to 4.
// A thread makes ROWS rows of four outputs: neighbours in a row if x is PLANAR, and otherwise four channels.
#include kernels/tensor/sink
#include kernels/tensor/input NAME = "x"
#param vectors, bands, ${PLANAR ? "x_size1" : "outputs2"}: divisor
#if SOLID
    #param outputs0: divisor
#end
#param items, x_stride0, outputs1: u32
#include kernels/pool/axes

// `at` is where the thread's planes start in x, and `slab` is the row-major index of its plane in the output.
struct Spot { at: u32, slab: u32, depth: u32, row: u32, column: u32, lane: u32 }

fn locate(item: u32) -> Spot {
    var rest: u32 = div_vectors(item);
    let lane: u32 = (item - rest * p.vectors) * 4u;
    #if PLANAR
        let column: u32 = lane;
    #else
        let column: u32 = rest - div_outputs2(rest) * p.outputs2;
        rest = div_outputs2(rest);
    #end
    let slab: u32 = div_bands(rest);
    #if SOLID
        let image: u32 = div_outputs0(slab);
        let depth: u32 = slab - image * p.outputs0;
    #else
        let image: u32 = slab;
        let depth: u32 = 0u;
    #end
    #if PLANAR
        #param x_stride1: u32
        let batch: u32 = div_x_size1(image);
        let at: u32 = batch * p.x_stride0 + (image - batch * p.x_size1) * p.x_stride1;
    #else
        let at: u32 = image * p.x_stride0;
    #end
    return Spot(at, slab, depth, (rest - slab * p.bands) * ${ROWS}u, column, lane);
}

#if AVERAGE
    #let POOLED = "vec4f"
    // A power of two that keeps the sum of a window finite.
    #param shrink: f32
    fn nothing() -> vec4f { return vec4f(0.0); }
    fn enter(v: vec4f) -> vec4f { return v * p.shrink; }
    fn join(a: vec4f, b: vec4f) -> vec4f { return a + b; }
    fn leave(s: Spot, row: u32, sum: vec4f) -> vec4f {
        #if PLANAR
            var cells: vec4f = vec4f(counted2(s.column), counted2(s.column + 1u), counted2(s.column + 2u),
                                     counted2(s.column + 3u));
        #else
            var cells: vec4f = vec4f(counted2(s.column));
        #end
        #if SOLID
            cells *= counted0(s.depth);
        #end
        return sum / (cells * (counted1(row) * p.shrink));
    }
#else
    #let POOLED = "vec4i"
    // Floats become integers in the same order, from minus infinity up. The NaNs of both signs wrap to the top.
    fn mirror(bits: vec4u) -> vec4u {
        return bits ^ (bitcast<vec4u>(bitcast<vec4i>(bits) >> vec4u(31u)) & vec4u(0x7fffffffu));
    }
    fn nothing() -> vec4i { return bitcast<vec4i>(vec4u(0x80000000u)); }
    fn join(a: vec4i, b: vec4i) -> vec4i { return max(a, b); }
    #if x_TYPE == "i8"
        // A byte goes to the top, where what is below it changes no maximum. The low bit tells -128 from nothing.
        fn enter_bytes(word: u32) -> vec4i { return bitcast<vec4i>((vec4u(word) << vec4u(24u, 16u, 8u, 0u)) | vec4u(1u)); }
        fn enter(v: vec4f) -> vec4i { return enter_bytes(pack_i8x4(v)); }
        fn leave(s: Spot, row: u32, most: vec4i) -> vec4f {
            return select(vec4f(most >> vec4u(24u)), vec4f(-infinity()), eq_i(most, nothing()));
        }
    #else
        fn enter(v: vec4f) -> vec4i { return bitcast<vec4i>(mirror(bitcast<vec4u>(v)) - vec4u(0x7fffffu)); }
        fn leave(s: Spot, row: u32, most: vec4i) -> vec4f {
            return bitcast<vec4f>(mirror(bitcast<vec4u>(most) + vec4u(0x7fffffu)));
        }
    #end
#end

fn deliver(s: Spot, row: u32, pooled: ${POOLED}) {
    #if PLANAR
        emit(s.slab * p.outputs1 + row, s.lane, leave(s, row, pooled));
    #else
        emit((s.slab * p.outputs1 + row) * p.outputs2 + s.column, s.lane, leave(s, row, pooled));
    #end
}
