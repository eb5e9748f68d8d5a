// Passes on the positions from 0 to p.last. Any other becomes -1 and fails the run.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/output NAME = "out"
#include kernels/tensor/output NAME = "fault"
#param items, last, x_stride0: u32
#param code: i32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    #if x_TYPE == "i64"
        let given: vec2u = x_get(item * p.x_stride0);
    #else
        let given: vec2u = vec2u(bitcast<u32>(x_get(item * p.x_stride0)), 0u);
    #end
    let fits: bool = given.y == 0u && given.x <= p.last;
    out_set(item, select(-1i, bitcast<i32>(given.x), fits));
    if (!fits) { fault_set(0u, p.code); }
}
