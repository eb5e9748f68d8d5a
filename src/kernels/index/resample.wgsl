// Sums weighted taps along the axes A and B. Where neither is the last, a thread's four lanes share their taps.
#include kernels/index/spread
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/input NAME = "table"
#param a_taps, b_taps, b_start, x_stride${A}, x_stride${B}: u32

fn weighted(base: u32, a: u32, b: u32, lane: u32) -> vec4f {
    var sum: vec4f = vec4f(0.0);
    for (var i: u32 = 0u; i < p.a_taps; i++) {
        let a_entry: u32 = 2u * (a * p.a_taps + i);
        let line_start: u32 = base + u32(table_get(a_entry)) * p.x_stride${A};
        for (var j: u32 = 0u; j < p.b_taps; j++) {
            let b_entry: u32 = 2u * (p.b_start + b * p.b_taps + j);
            let weight: f32 = bitcast<f32>(table_get(a_entry + 1u)) * bitcast<f32>(table_get(b_entry + 1u));
            let value: vec4f = x_load(line_start + u32(table_get(b_entry)) * p.x_stride${B}, lane);
            sum += select(weight * value, vec4f(0.0), weight == 0.0); // An infinity beside a sample stays out of it.
        }
    }
    return sum;
}

fn work(row: u32, at: Point) {
    var base: u32 = 0u;
    #for axis in 0..LAST
        #if axis != A && axis != B
            #param x_stride${axis}: u32
            base += at.i${axis} * p.x_stride${axis};
        #end
    #end
    #if A == LAST || B == LAST
        #for lane in 0..4
            let i${lane}: u32 = min(at.i${LAST} + ${lane}u, p.size${LAST} - 1u);
            #if A == LAST
                let v${lane}: f32 = weighted(base, i${lane}, at.i${B}, 0u).x;
            #else
                let v${lane}: f32 = weighted(base, at.i${A}, i${lane}, 0u).x;
            #end
        #end
        emit(row, at.i${LAST}, vec4f(v0, v1, v2, v3));
    #else
        emit(row, at.i${LAST}, weighted(base, at.i${A}, at.i${B}, at.i${LAST}));
    #end
}
