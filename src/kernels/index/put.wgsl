// Scatters x into out. With COMBINE a thread has a whole line, so that updates of one element meet in order.
#include kernels/index/lines
#include kernels/index/position
#param index_stride0, index_stride1, index_stride2: u32
#let T = x_TYPE == "f16" ? "f32" : x_TYPE

fn update(a: u32, b: u32, c: u32) {
    let found: u32 = position(a * p.index_stride0 + b * p.index_stride1 + c * p.index_stride2);
    if (found == p.limit) { return; }
    let to: u32 = out_at(a, found, c);
    #if COMBINE
        out_set(to, one_${T}(${COMBINE}_${x_MATHS}(four_${T}(out_get(to)), four_${T}(x_get(x_at(a, b, c))))));
    #else
        out_set(to, x_get(x_at(a, b, c)));
    #end
}

fn work(a: u32, b: u32, c: u32) {
#if STAGED
    #param stage_start, stage_end: u32
    for (var i: u32 = p.stage_start; i < p.stage_end; i++) { update(a, i, c); }
#else
    for (var i: u32 = b; i < p.length; i += p.along) { update(a, i, c); }
#end
}
