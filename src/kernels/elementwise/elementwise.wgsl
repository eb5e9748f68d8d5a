// Runs a sink's epilogue over all of it, EACH vectors a thread.
#include kernels/tensor/sink
#param vectors: divisor
#param rows, items: u32

// The row and the column of an item. TOGETHER rows are neighbours in the order of the threads: when an operand is
// transposed, that has both it and the output accessed in whole 32-byte sectors.
fn locate(item: u32) -> vec2u {
    let rest: u32 = item / ${TOGETHER}u;
    let band: u32 = div_vectors(rest);
    return vec2u(band * ${TOGETHER}u + item % ${TOGETHER}u, (rest - band * p.vectors) * 4u);
}

fn run(group: u32, thread: u32) {
    #for i in 0..EACH
        let item${i}: u32 = group * ${THREADS * EACH}u + ${THREADS * i}u + thread;
        let at${i}: vec2u = locate(min(item${i}, p.items - 1u));
        let v${i}: ${out_TYPE == "i64" ? "Longs" : out_TYPE == "i32" ? "vec4i" : "vec4f"} =
            finish(min(at${i}.x, p.rows - 1u), at${i}.y, vec4f(0.0));
    #end
    #for i in 0..EACH
        if (item${i} < p.items && at${i}.x < p.rows) {
            store(at${i}.x, at${i}.y, v${i});
        }
    #end
}
