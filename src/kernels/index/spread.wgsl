// Shares a sink out in vectors along its last axis, LAST, and calls work(row, at) with the coordinates of each.
#include kernels/tensor/sink
#param vectors: divisor
#param items: u32

struct Point {
    #for axis in 0..LAST + 1
        i${axis}: u32,
    #end
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = div_vectors(item);
    #param size${LAST}: u32
    let rest${LAST}: u32 = row;
    #for step in 0..LAST
        #let axis = LAST - 1 - step
        #param size${axis}: divisor
        let rest${axis}: u32 = div_size${axis}(rest${axis + 1});
    #end
    work(row, Point(
        #for axis in 0..LAST
            rest${axis + 1} - rest${axis} * p.size${axis},
        #end
        (item - row * p.vectors) * 4u));
}
