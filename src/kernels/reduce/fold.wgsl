// Adds up a sink's epilogue over `parts` runs of `rows` rows, all of which lie at the same place in the output.
#include kernels/tensor/sink
#param vectors: divisor
#param parts, rows: u32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    let row: u32 = div_vectors(item);
    if (row >= p.rows) { return; }
    let column: u32 = (item - row * p.vectors) * 4u;
    var sum: vec4f = vec4f(0.0);
    for (var part: u32 = 0u; part < p.parts; part++) {
        sum += finish(part * p.rows + row, column, vec4f(0.0));
    }
    store(row, column, sum);
}
