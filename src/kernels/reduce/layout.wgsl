// A thread's place in the reduction layout that layout.h describes.
// A row counts over the kept or the reduced axes of x but its last.
#param blocks, vectors: divisor
#param problems, items, lanes, share: u32
#param count: f32

// A role past the last problem repeats it, so that it can load and reach the barriers, but is not `real`.
struct Role { side: u32, rank: u32, problem: u32, part: u32, row: u32, lane: u32, real: bool }

fn role_of(group: u32, thread: u32) -> Role {
    #if SUBGROUP && WIDTH > 1
        let index: u32 = subgroup_index() * ${SUBGROUP}u + subgroup_lane();
    #else
        let index: u32 = thread;
    #end
    #if INNER
        let side: u32 = index / ${WIDTH}u;
        let rank: u32 = index % ${WIDTH}u;
    #else
        let side: u32 = index % ${THREADS / WIDTH}u;
        let rank: u32 = index / ${THREADS / WIDTH}u;
    #end
    let part: u32 = div_blocks(group);
    let wanted: u32 = (group - part * p.blocks) * ${THREADS / WIDTH}u + side;
    let problem: u32 = min(wanted, p.problems - 1u);
    #if INNER
        return Role(side, rank, problem, part, problem, 0u, wanted < p.problems);
    #else
        let row: u32 = div_vectors(problem);
        return Role(side, rank, problem, part, row, (problem - row * p.vectors) * 4u, wanted < p.problems);
    #end
}
