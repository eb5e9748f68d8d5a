// Lists the marked energies with their flat indices, a thread a word, and finds where each row starts in that list.
#input energies: u32
#input bits: u32
#input ranks: u32
#output kept: vec2u
#output row_starts: u32
#param words, lines: divisor
#param count, line_count, size, columns, capacity: u32

// How many of a matrix's energies before the flat index q are kept. q may be one past the last.
fn rank_of(matrix: u32, q: u32) -> u32 {
    let place: u32 = min(q >> 5u, p.words - 1u);
    let word: u32 = matrix * p.words + place;
    let before: u32 = select((1u << (q & 31u)) - 1u, 0xffffffffu, place != q >> 5u);
    return ranks[word] - ranks[matrix * p.words] + countOneBits(bits[word] & before);
}

fn run(group: u32, thread: u32) {
    let index: u32 = group * ${THREADS}u + thread;
    if (index < p.line_count) {
        let matrix: u32 = div_lines(index);
        row_starts[index] = rank_of(matrix, (index - matrix * p.lines) * p.columns);
    }
    if (index < p.count) {
        let matrix: u32 = div_words(index);
        let first: u32 = (index - matrix * p.words) * 32u;
        var rank: u32 = rank_of(matrix, first);
        for (var left: u32 = bits[index]; left != 0u && rank < p.capacity; left &= left - 1u) {
            let q: u32 = first + countOneBits((left - 1u) & ~left);
            kept[matrix * p.capacity + rank] = vec2u(q, energies[matrix * p.size + q]);
            rank++;
        }
    }
}
