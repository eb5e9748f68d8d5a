// Gathers along one axis, whose stride is p.axis_stride; its x_stride is zero.
#include kernels/index/spread
#include kernels/index/position
#include kernels/tensor/input NAME = "x"
#param axis_stride: u32

fn fetch(at: Point, lane: u32) -> ${x_TYPE == "i64" ? "vec2u" : x_TYPE == "i32" ? "i32" : "f32"} {
    var x_at: u32 = 0u;
    var index_at: u32 = 0u;
    #for axis in 0..LAST + 1
        #param x_stride${axis}, index_stride${axis}: u32
        #if axis == LAST
            let i${axis}: u32 = min(at.i${axis} + lane, p.size${axis} - 1u);
        #else
            let i${axis}: u32 = at.i${axis};
        #end
        x_at += i${axis} * p.x_stride${axis};
        index_at += i${axis} * p.index_stride${axis};
    #end
    return x_get(x_at + min(position(index_at), p.limit - 1u) * p.axis_stride);
}

fn work(row: u32, at: Point) {
    #let WHOLE = x_TYPE == "i64" || x_TYPE == "i32"
    ${WHOLE ? "store" : "emit"}(row, at.i${LAST},
        gather_${WHOLE ? x_TYPE : "f32"}(fetch(at, 0u), fetch(at, 1u), fetch(at, 2u), fetch(at, 3u)));
}
