// Zeroes the steps past each sequence's length.
#include kernels/tensor/input NAME = "lengths"
#include kernels/tensor/output NAME = "y"
#param y_size1, y_size2, y_size3: divisor
#param items, lengths_stride0, y_stride0, y_stride1, y_stride2, y_stride3: u32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let line: u32 = div_y_size3(item);
    let row: u32 = div_y_size2(line);
    let time: u32 = div_y_size1(row);
    let sequence: u32 = row - time * p.y_size1;
    if (i32(time) >= lengths_get(sequence * p.lengths_stride0)) {
        y_set(time * p.y_stride0 + sequence * p.y_stride1 + (line - row * p.y_size2) * p.y_stride2 +
              (item - line * p.y_size3) * p.y_stride3, 0.0);
    }
}
