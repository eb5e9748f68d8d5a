// Adds up the partial sums of split-K, always in the same order, and finishes them. Where they are many, SLICES threads
// share those of one vector. Threads go along the rows of the result, or if it lies by columns DOWNWARDS, in strips of
// two vectors.
#input partial: ${SUM}
#include kernels/gemm/finish
#param rows, vectors: divisor
#param splits: u32
#let ITEMS = THREADS / SLICES
#if SLICES > 1
    #shared sums: ${SUM}[${THREADS}]
#end

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${ITEMS}u + thread % ${ITEMS}u;
    #if DOWNWARDS
        let pair: u32 = div_rows(item / 2u);
        let row: u32 = item / 2u - pair * p.rows;
        let across: u32 = 2u * pair + item % 2u;
    #else
        let row: u32 = div_vectors(item);
        let across: u32 = item - row * p.vectors;
    #end
    let inside: bool = row < p.rows && across < p.vectors;
    var sum: ${SUM} = ${SUM}(vec4i(0i));
    for (var split: u32 = thread / ${ITEMS}u; split < p.splits; split += ${8 * SLICES}u) { // Eight loads in flight.
        #for i in 0..8
            var part${i}: ${SUM} = ${SUM}(vec4i(0i));
            if (inside && split + ${i * SLICES}u < p.splits) {
                part${i} = partial[((split + ${i * SLICES}u) * p.rows + row) * p.vectors + across];
            }
        #end
        sum += ((part0 + part1) + (part2 + part3)) + ((part4 + part5) + (part6 + part7));
    }
    #if SLICES > 1
        sums[thread] = sum;
        workgroupBarrier();
    #end
    if (inside && thread < ${ITEMS}u) {
        #for slice in 1..SLICES
            sum += sums[${slice * ITEMS}u + thread];
        #end
        store(row, 4u * across, finish_sum(row, 4u * across, sum));
    }
}
