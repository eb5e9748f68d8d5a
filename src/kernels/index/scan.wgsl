// Running totals along a line.
#include kernels/index/lines
#let T = x_TYPE == "f16" ? "f32" : x_TYPE

fn work(a: u32, b: u32, c: u32) {
    var total: ${T == "i64" ? "vec2u" : T} = x_get(x_at(a, 0u, c));
    out_set(out_at(a, 0u, c), total);
    for (var i: u32 = 1u; i < p.length; i++) {
        total = one_${T}(${COMBINE}_${T}(four_${T}(total), four_${T}(x_get(x_at(a, i, c)))));
        out_set(out_at(a, i, c), total);
    }
}
