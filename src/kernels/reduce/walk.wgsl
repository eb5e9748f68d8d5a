// A thread's place in the walk that walk.h describes. A row counts over the kept or the reduced axes of x but its last.
#param blocks, vectors: divisor
#param problems, items, lanes, share: u32
#param count: f32

// A seat past the last problem repeats it, so that it can load and reach the barriers, but is not `real`.
struct Seat { side: u32, member: u32, problem: u32, part: u32, row: u32, lane: u32, real: bool }

fn seat_of(group: u32, thread: u32) -> Seat {
    #if SUBGROUP && TEAM > 1
        let index: u32 = subgroup_index() * ${SUBGROUP}u + subgroup_lane();
    #else
        let index: u32 = thread;
    #end
    #if ALONG
        let side: u32 = index / ${TEAM}u;
        let member: u32 = index % ${TEAM}u;
    #else
        let side: u32 = index % ${THREADS / TEAM}u;
        let member: u32 = index / ${THREADS / TEAM}u;
    #end
    let part: u32 = div_blocks(group);
    let wanted: u32 = (group - part * p.blocks) * ${THREADS / TEAM}u + side;
    let problem: u32 = min(wanted, p.problems - 1u);
    #if ALONG
        return Seat(side, member, problem, part, problem, 0u, wanted < p.problems);
    #else
        let row: u32 = div_vectors(problem);
        return Seat(side, member, problem, part, row, (problem - row * p.vectors) * 4u, wanted < p.problems);
    #end
}
