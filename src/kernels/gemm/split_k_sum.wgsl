// Adds up the partial sums of split-K, always in the same order, and finishes them.
#input partial: ${SUM}
#include kernels/gemm/finish
#param vectors: divisor
#param items, splits: u32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item < p.items) {
        var sum: ${SUM} = ${SUM}(vec4i(0i));
        for (var split: u32 = 0u; split < p.splits; split += 8u) { // Eight loads in flight.
            #for i in 0..8
                var part${i}: ${SUM} = ${SUM}(vec4i(0i));
                if (split + ${i}u < p.splits) {
                    part${i} = partial[(split + ${i}u) * p.items + item];
                }
            #end
            sum += ((part0 + part1) + (part2 + part3)) + ((part4 + part5) + (part6 + part7));
        }
        let row: u32 = div_vectors(item);
        let column: u32 = (item - row * p.vectors) * 4u;
        store(row, column, finish_sum(row, column, sum));
    }
}
