// One level of an exclusive prefix sum over a tree of fan-out 32 that lies in one buffer. On the way up a parent
// becomes the sum of its children; on the way down, they become the sums of all before them.
#output ranks: u32
#param count, children, child_count, parents, down: u32

fn run(group: u32, thread: u32) {
    let parent: u32 = group * ${THREADS}u + thread;
    if (parent >= p.count) { return; }
    var sum: u32 = 0u;
    if (p.down != 0u && p.count > 1u) { sum = ranks[p.parents + parent]; }
    for (var i: u32 = parent * 32u; i < min(parent * 32u + 32u, p.child_count); i++) {
        let own: u32 = ranks[p.children + i];
        if (p.down != 0u) { ranks[p.children + i] = sum; }
        sum += own;
    }
    if (p.down == 0u) { ranks[p.parents + parent] = sum; }
}
