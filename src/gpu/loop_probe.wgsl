// Steps a generator whose result shows whether the loop made all of its trips.
#output result: u32
#param trips: u32

fn run(group: u32, thread: u32) {
    var state: u32 = 0u;
    for (var i: u32 = 0u; i < p.trips; i++) {
        state = state * 1664525u + 1013904223u;
    }
    result[0] = state;
}
