// Gathers along one axis, whose stride is p.axis_stride; its x_stride is zero. Where x has lanes, a vector has one index.
#include kernels/index/spread
#include kernels/index/position
#include kernels/tensor/input NAME = "x"
#param axis_stride: u32

fn place_in_x(at: Point, lane: u32) -> u32 {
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
    return x_at + min(position(index_at), p.limit - 1u) * p.axis_stride;
}

fn work(row: u32, at: Point) {
    #let WHOLE = x_TYPE == "i64" || x_TYPE == "i32"
    #if x_MODE == "vector"
        ${WHOLE ? "store" : "emit"}(row, at.i${LAST}, x_load(place_in_x(at, 0u), 0u));
    #else
        ${WHOLE ? "store" : "emit"}(row, at.i${LAST}, gather_${WHOLE ? x_TYPE : "f32"}(
            x_get(place_in_x(at, 0u)), x_get(place_in_x(at, 1u)), x_get(place_in_x(at, 2u)), x_get(place_in_x(at, 3u))));
    #end
}
