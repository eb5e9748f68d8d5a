// Adds up the partial sums of split-K, always in the same order, and finishes them. Where they are many, SLICES threads
// share those of one vector.
#input partial: ${SUM}
#include kernels/gemm/finish
#param vectors: divisor
#param items, splits: u32
#let ITEMS = THREADS / SLICES
#if SLICES > 1
    #shared sums: ${SUM}[${THREADS}]
#end

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${ITEMS}u + thread % ${ITEMS}u;
    var sum: ${SUM} = ${SUM}(vec4i(0i));
    for (var split: u32 = thread / ${ITEMS}u; split < p.splits; split += ${8 * SLICES}u) { // Eight loads in flight.
        #for i in 0..8
            var part${i}: ${SUM} = ${SUM}(vec4i(0i));
            if (item < p.items && split + ${i * SLICES}u < p.splits) {
                part${i} = partial[(split + ${i * SLICES}u) * p.items + item];
            }
        #end
        sum += ((part0 + part1) + (part2 + part3)) + ((part4 + part5) + (part6 + part7));
    }
    #if SLICES > 1
        sums[thread] = sum;
        workgroupBarrier();
    #end
    if (item < p.items && thread < ${ITEMS}u) {
        #for slice in 1..SLICES
            sum += sums[${slice * ITEMS}u + thread];
        #end
        let row: u32 = div_vectors(item);
        let column: u32 = (item - row * p.vectors) * 4u;
        store(row, column, finish_sum(row, column, sum));
    }
}
