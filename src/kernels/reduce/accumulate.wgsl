// Reduces the items of x, or when MERGING the states that a SPLIT run of this kernel left in `parts`.
// Results go to the sink, or to the planes of STATISTICS. If GROUPED, parts and planes have p.members channels for each.
#include kernels/reduce/layout
#let SUMMED = STATE == "sum" || STATE == "mean" || STATE == "sum_abs" || STATE == "sum_squares"
#let RMS = STATE == "sum_squares" && STATISTICS
#let MERGE = SUMMED ? "sum" : STATE, FIELDS = STATE == "moments" ? 4 : STATE == "exponentials" || RMS ? 2 : 1
#include kernels/reduce/allreduce NAME = "merged", LANES_DIFFER = !MERGING
// A power of two that keeps the sum behind a mean finite.
#param shrink: f32

fn empty() -> State {
    #if STATE == "max" || STATE == "min"
        return plain(vec4f(${STATE == "max" ? "-" : ""}infinity()));
    #elif STATE == "exponentials"
        return plain(lowest());
    #else
        return plain(vec4f(${STATE == "product" ? "1.0" : "0.0"}));
    #end
}

// block gives the state of the EACH items that a thread loads together.
#if MERGING
    #input parts: vec4f
    #param merged: u32
    #if GROUPED
        #param members: divisor
        fn field_of(s: Role, item: u32, field: u32) -> vec4f {
            let channel: u32 = (div_members(item) * p.problems + s.problem - div_members(item)) * p.members + item;
            return vec4f(parts[channel / 4u * 4u + field][channel % 4u]);
        }
    #else
        fn field_of(s: Role, item: u32, field: u32) -> vec4f { return parts[(item * p.problems + s.problem) * 4u + field]; }
    #end
    fn block(s: Role, first: u32, end: u32) -> State {
        var v: State = empty();
        #for i in 0..EACH
            let item${i}: u32 = min(first + ${i * WIDTH}u, end - 1u);
            var part${i}: State = empty();
            #for f in 0..FIELDS
                #let FIELD = f == 0 ? "a" : f == 1 ? "b" : f == 2 ? "c" : "n"
                part${i}.${FIELD} = select(part${i}.${FIELD}, field_of(s, item${i}, ${f}u), first + ${i * WIDTH}u < end);
            #end
            v = merge_${MERGE}(v, part${i});
        #end
        return v;
    }
#else
    #include kernels/tensor/input NAME = "x"
    #include kernels/reduce/items
    fn block(s: Role, first: u32, end: u32) -> State {
        #for i in 0..EACH
            #if RMS || (STATE == "moments" && !NARROW)
                let v${i}: vec4f = opaque(EIGHTH * load_item(s, first + ${i * WIDTH}u));
            #else
                let v${i}: vec4f = load_item(s, first + ${i * WIDTH}u);
            #end
            let in${i}: vec4<bool> = item_mask(s, first + ${i * WIDTH}u, end);
        #end
        var v: State = empty();
        #if STATE == "moments" && NARROW
            // Nothing overflows, and measured from one of so few elements, one pass loses nothing that f16 could show.
            let pivot: vec4f = v0${INNER ? ".xxxx" : ""}; // The other lanes may lie past the end of a row.
            #for i in 0..EACH
                let gap${i}: vec4f = select(vec4f(0.0), v${i} - pivot, in${i});
                v = State(v.a + gap${i}, fma(gap${i}, gap${i}, v.b), v.c, v.n + select(vec4f(0.0), vec4f(1.0), in${i}));
            #end
            let shift: vec4f = v.a / max(v.n, vec4f(1.0));
            v = State((pivot + shift) * EIGHTH, (v.b - v.a * shift) * (EIGHTH * EIGHTH), v.c, v.n);
        #elif STATE == "moments"
            // Measured from one of the elements, equal elements have an exact mean.
            var pivot: vec4f = vec4f(0.0);
            #for i in 0..EACH
                pivot = select(pivot, v${i}, in${i});
                v.n += select(vec4f(0.0), vec4f(1.0), in${i});
            #end
            #for i in 0..EACH
                v.a += select(vec4f(0.0), (v${i} - pivot) * (1.0 / 64.0), in${i}); // Shrunk, to stay finite.
            #end
            v.a = pivot + v.a * (64.0 / max(v.n, vec4f(1.0)));
            #for i in 0..EACH
                v.b += select(vec4f(0.0), (v${i} - v.a) * (v${i} - v.a), in${i});
                v.c += select(vec4f(0.0), tiny_square(v${i} - v.a), in${i});
            #end
        #elif RMS
            #for i in 0..EACH
                v.a += select(vec4f(0.0), v${i} * v${i}, in${i});
                v.b += select(vec4f(0.0), tiny_square(v${i}), in${i});
            #end
        #elif STATE == "exponentials"
            #for i in 0..EACH
                v.a = max(v.a, select(lowest(), v${i}, in${i}));
            #end
            v.a = finite_peak(v.a);
            #for i in 0..EACH
                v.b += select(vec4f(0.0), exp_f32(v${i} - v.a), in${i});
            #end
        #else
            #for i in 0..EACH
                #if STATE == "sum_squares"
                    let term${i}: vec4f = v${i} * v${i};
                #elif STATE == "mean"
                    let term${i}: vec4f = v${i} * p.shrink;
                #else
                    let term${i}: vec4f = ${STATE == "sum_abs" ? "abs" : ""}(v${i});
                #end
                v = merge_${MERGE}(v, plain(select(empty().a, term${i}, in${i})));
            #end
        #end
        return v;
    }
#end

#if SPLIT
    #output parts: vec4f
    fn deliver(s: Role, v: State) {
        #for f in 0..FIELDS
            parts[(s.part * p.problems + s.problem) * 4u + ${f}u] = v.${f == 0 ? "a" : f == 1 ? "b" : f == 2 ? "c" : "n"};
        #end
    }
#elif STATISTICS
    #output statistics: f32
    #param results: u32
    #param epsilon: f32
    fn deliver(s: Role, v: State) {
        #if STATE == "exponentials"
            let centre: vec4f = v.a;
            let spread: vec4f = v.b;
        #else
            let centre: vec4f = ${RMS ? "vec4f(0.0)" : "v.a / EIGHTH"};
            let variance: vec4f = v.${RMS ? "a" : "b"} / p.count;
            let tiny_variance: vec4f = v.${RMS ? "b" : "c"} / p.count;
            let spread: vec4f = inverse_deviation(variance, tiny_variance, p.epsilon);
            let restored: vec4f = opaque(tiny_variance / TINY) / TINY;
            let whole_variance: vec4f = ${NARROW ? "variance" : "select(restored, variance, is_finite(variance))"} / (EIGHTH * EIGHTH);
        #end
        #if GROUPED
            for (var at: u32 = s.row * p.members; at < (s.row + 1u) * p.members; at++) {
                statistics[at] = centre.x;
                statistics[p.results * p.members + at] = spread.x;
            }
        #else
            let at: u32 = ${INNER ? "s.row" : "s.row * p.lanes + s.lane"};
            #for i in 0..(INNER ? 1 : 4)
                if (s.lane + ${i}u < p.lanes) {
                    statistics[at + ${i}u] = centre[${i}];
                    statistics[p.results + at + ${i}u] = spread[${i}];
                    #if STATE != "exponentials"
                        statistics[2u * p.results + at + ${i}u] = whole_variance[${i}];
                    #end
                }
            #end
        #end
    }
#else
    #include kernels/tensor/sink
    fn deliver(s: Role, v: State) {
        #if STATE == "exponentials"
            emit(s.row, s.lane, v.a + log_f32(v.b));
        #else
            emit(s.row, s.lane, ${STATE == "mean" ? "v.a / (p.count * p.shrink)" : "v.a"});
        #end
    }
#end

fn run(group: u32, thread: u32) {
    let s: Role = role_of(group, thread);
    let start: u32 = s.part * p.share;
    let end: u32 = min(start + p.share, ${MERGING ? "p.merged" : "p.items"});
    var v: State = empty();
    for (var first: u32 = start + s.rank; first < end; first += ${WIDTH * EACH}u) {
        v = merge_${MERGE}(v, block(s, first, end));
    }
    v = allreduce_merged(s, v);
    if (s.real && s.rank == 0u) {
        deliver(s, v);
    }
}
