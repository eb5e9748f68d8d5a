// The total of each line of integers, by one workgroup. They give the same total in any order.
#include kernels/tensor/functions
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/output NAME = "out"
#param inner: divisor
#param x_size1, x_stride0, x_stride1, x_stride2: u32
#let ONE = x_TYPE == "i64" ? "vec2u" : "i32"
#shared totals: ${ONE}[${THREADS}]

fn combined(a: ${ONE}, b: ${ONE}) -> ${ONE} {
    #if x_TYPE == "i64"
        let both_of: Longs = ${COMBINE}_${x_MATHS}(gather_i64(a, a, a, a), gather_i64(b, b, b, b));
        return vec2u(both_of.low.x, both_of.high.x);
    #else
        return ${COMBINE}_i32(vec4i(a), vec4i(b)).x;
    #end
}

fn run(line: u32, thread: u32) {
    let outer: u32 = div_inner(line);
    let start: u32 = outer * p.x_stride0 + (line - outer * p.inner) * p.x_stride2;
    let last: u32 = p.x_size1 - 1u;
    var total: ${ONE} = x_get(start + min(thread, last) * p.x_stride1);
    for (var first: u32 = thread + ${THREADS}u; first <= last; first += ${8 * THREADS}u) {
        #for i in 0..8
            let value${i}: ${ONE} = x_get(start + min(first + ${i * THREADS}u, last) * p.x_stride1);
        #end
        #for i in 0..8
            total = select(total, combined(total, value${i}), first + ${i * THREADS}u <= last);
        #end
    }
    totals[thread] = total;
    for (var apart: u32 = ${THREADS / 2}u; apart > 0u; apart /= 2u) {
        workgroupBarrier();
        if (thread < apart && thread + apart <= last) { totals[thread] = combined(totals[thread], totals[thread + apart]); }
    }
    if (thread == 0u) { out_set(line, totals[0]); }
}
