// Running totals along a line. Between stages a total waits in `totals`, since `out` may have rounded it.
#include kernels/index/lines
#let T = x_TYPE == "f16" ? "f32" : x_TYPE, TOTAL = T == "i64" ? "vec2u" : T
#if STAGED
    #output totals: ${TOTAL}
    #param stage_start, stage_end: u32
#end

fn work(a: u32, b: u32, c: u32) {
    var total: ${TOTAL} = x_get(x_at(a, 0u, c));
    out_set(out_at(a, 0u, c), total);
    #if STAGED
        if (p.stage_start != 0u) { total = totals[a * p.inner + c]; }
    #end
    for (var i: u32 = ${STAGED ? "max(p.stage_start, 1u)" : "1u"}; i < p.${STAGED ? "stage_end" : "length"}; i++) {
        total = one_${T}(${COMBINE}_${x_MATHS}(four_${T}(total), four_${T}(x_get(x_at(a, i, c)))));
        out_set(out_at(a, i, c), total);
    }
    #if STAGED
        totals[a * p.inner + c] = total;
    #end
}
