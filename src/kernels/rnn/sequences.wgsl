// Where a step of a sequence lies in time and on the tape. block0 and so on are where the caller keeps each gate.
#param size, pitch, steps, directions, reversed, block0, block1, block2, block3: u32
#param batch: divisor
#if LENGTHS
    #include kernels/tensor/input NAME = "lengths"
    #param lengths_stride0: u32
#end

// A reverse pass walks all the way from the end, and idles until it meets its sequence.
fn time_of(direction: u32, turn: u32) -> u32 {
    return select(turn, p.steps - 1u - turn, ((p.reversed >> direction) & 1u) != 0u);
}

fn length_of(sequence: u32) -> u32 {
    #if LENGTHS
        return u32(max(lengths_get(sequence * p.lengths_stride0), 0i));
    #else
        return p.steps;
    #end
}

fn tape_at(time: u32, sequence: u32, direction: u32, unit: u32) -> u32 {
    return ((time * p.batch + sequence) * p.directions + direction) * ${GATES + 2}u * p.size + unit;
}
