// Combines a term for each end of each row of a wgnn_segments, with LANES threads to a piece.
//
// The including file gives VALUE, UNROLL and four functions: `nothing`, `combine`, `term`, and `place_of`, the start
// and the length of a row's result. The pieces of a long row leave theirs in slots past all the rows' results, which
// the dispatches of the upper levels combine.
#input pieces: vec4u
#input ends: vec2u
#output out: ${VALUE}
#param first, count, upper, spill, slot_size: u32

fn edge_of(end: vec2u) -> u32 { return end.x >> 2u; }
fn is_target(end: vec2u) -> bool { return (end.x & 1u) != 0u; }
fn is_loop(end: vec2u) -> bool { return (end.x & 2u) != 0u; }

fn run(group: u32, thread: u32) {
    let index: u32 = group * ${THREADS / LANES}u + thread / ${LANES}u;
    if (index >= p.count) { return; }
    let piece: vec4u = pieces[p.first + index];
    let place: vec2u = place_of(piece.z);
    let to: u32 = select(p.spill + piece.w * p.slot_size, place.x, piece.w == 0xffffffffu);
    for (var item: u32 = thread % ${LANES}u; item < place.y; item += ${LANES}u) {
        var sum: ${VALUE} = nothing();
        if (p.upper != 0u) {
            for (var i: u32 = piece.x; i < piece.y; i++) { sum = combine(sum, out[p.spill + i * p.slot_size + item]); }
        } else {
            for (var i: u32 = piece.x; i < piece.y; i += ${UNROLL}u) {
                #for u in 0..UNROLL
                    let term${u}: ${VALUE} = term(ends[min(i + ${u}u, piece.y - 1u)], piece.z, item);
                #end
                #for u in 0..UNROLL
                    sum = combine(sum, select(nothing(), term${u}, i + ${u}u < piece.y));
                #end
            }
        }
        out[to + item] = sum;
    }
}
