// Sets the bit of each energy that a wgnn_compaction keeps, and counts the bits of each word.
#include kernels/sheaf/order
#input energies: f32
#output bits: u32
#output ranks: u32
#param words, columns: divisor
#param count, size, low, high, causal: u32

fn run(group: u32, thread: u32) {
    let word: u32 = group * ${THREADS}u + thread;
    if (word >= p.count) { return; }
    let matrix: u32 = div_words(word);
    let first: u32 = (word - matrix * p.words) * 32u;
    var kept: u32 = 0u;
    for (var q: u32 = first; q < min(first + 32u, p.size); q++) {
        let key: u32 = key_of(energies[matrix * p.size + q]);
        let row: u32 = div_columns(q);
        let keeps: bool = key >= p.low && key <= p.high && (p.causal == 0u || q - row * p.columns <= row);
        kept |= select(0u, 1u, keeps) << (q - first);
    }
    bits[word] = kept;
    ranks[word] = countOneBits(kept);
}
