// Adds up the partial sums of split-K, always in the same order, and finishes them.
#input partial: vec4f
#include kernels/tensor/sink
#param vectors: divisor
#param items, splits: u32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item < p.items) {
        var sum: vec4f = vec4f(0.0);
        for (var split: u32 = 0u; split < p.splits; split += 8u) { // Eight loads in flight.
            #for i in 0..8
                var part${i}: vec4f = vec4f(0.0);
                if (split + ${i}u < p.splits) {
                    part${i} = partial[(split + ${i}u) * p.items + item];
                }
            #end
            sum += ((part0 + part1) + (part2 + part3)) + ((part4 + part5) + (part6 + part7));
        }
        let row: u32 = div_vectors(item);
        emit(row, (item - row * p.vectors) * 4u, sum);
    }
}
