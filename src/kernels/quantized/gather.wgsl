// Decodes four elements of one column of a packed matrix in each thread.
#include kernels/quantized/packed NAME = "table"
#include kernels/index/position
#include kernels/tensor/sink
#param vectors: divisor
#param items, k, index_stride0: u32

fn element(column: u32, k: u32) -> f32 {
    return table_quad(table_panel(column), min(k, p.k - 1u), column / 4u % 2u)[column % 4u];
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = div_vectors(item);
    let k: u32 = (item - row * p.vectors) * 4u;
    let column: u32 = min(position(row * p.index_stride0), p.limit - 1u);
    let v: vec4f = vec4f(element(column, k), element(column, k + 1u), element(column, k + 2u), element(column, k + 3u));
    #if out_TYPE == "i32"
        store(row, k, vec4i(v));
    #else
        emit(row, k, v);
    #end
}
