// Steps a generator whose result shows whether the loop made all of its iterations, and adds up 1, 2, 3... over a subgroup.
#output result: u32
#param iterations: u32

fn run(group: u32, thread: u32) {
    #if SUBGROUP
        let total: u32 = subgroupAdd(subgroupShuffleXor(subgroup_lane(), ${SUBGROUP / 2}u) + 1u);
    #else
        let total: u32 = 0u;
    #end
    if (thread != 0u) { return; }
    var state: u32 = 0u;
    for (var i: u32 = 0u; i < p.iterations; i++) {
        state = state * 1664525u + 1013904223u;
    }
    result[0] = state;
    result[1] = total;
}
