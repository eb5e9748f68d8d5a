// Softmax or normalisation of the EACH items that a thread holds. Without STATISTICS from an earlier dispatch, its
// workgroup holds the whole problem and works them out.
#include kernels/tensor/sink
#if IN_PLACE
    fn x_load(at: u32, lane: u32) -> vec4f { return out_load(at, lane); }
#else
    #include kernels/tensor/input NAME = "x"
#end
#include kernels/reduce/items
#include kernels/reduce/states
#param reduced_rows: u32
#param epsilon, shrink: f32

#if STATISTICS
    #input statistics: f32
    #param results: u32
    fn statistic(s: Role, plane: u32) -> vec4f {
        #if INNER
            return vec4f(statistics[plane + s.row]);
        #else
            let lanes: vec4u = min(vec4u(s.lane) + vec4u(0u, 1u, 2u, 3u), vec4u(p.lanes - 1u));
            let at: vec4u = vec4u(plane + s.row * p.lanes) + lanes;
            return vec4f(statistics[at.x], statistics[at.y], statistics[at.z], statistics[at.w]);
        #end
    }
#else
    #let LANES_DIFFER = 1
    #if STATE != "sum_squares"
        #include kernels/reduce/allreduce NAME = "centre", MERGE = STATE == "moments" ? "sum" : "peak", FIELDS = 1
    #end
    #include kernels/reduce/allreduce NAME = "spread", MERGE = "sum", FIELDS = STATE == "moments" ? 3 : STATE == "sum_squares" ? 2 : 1
#end

fn run(group: u32, thread: u32) {
    let s: Role = role_of(group, thread);
    let first: u32 = s.part * p.share + s.rank;
    #for i in 0..EACH
        var v${i}: vec4f = load_item(s, first + ${i * WIDTH}u);
        let in${i}: vec4<bool> = item_mask(s, first + ${i * WIDTH}u, p.items);
    #end

    #if STATISTICS
        let centre: vec4f = statistic(s, 0u);
    #elif STATE == "moments"
        // Measured from one of the elements, equal elements have an exact mean.
        let pivot: vec4f = load_item(s, 0u)${INNER ? ".xxxx" : ""};
        let shrink: f32 = EIGHTH * p.shrink; // So that the sum is finite.
        let shrunk_pivot: vec4f = opaque(pivot * shrink);
        var sum: vec4f = vec4f(0.0);
        #for i in 0..EACH
            sum += select(vec4f(0.0), v${i} * shrink - shrunk_pivot, in${i});
        #end
        let centre: vec4f = opaque(shrunk_pivot + allreduce_centre(s, plain(sum)).a / p.count) / shrink;
    #elif STATE == "exponentials"
        var peak: vec4f = lowest();
        #for i in 0..EACH
            peak = max(peak, select(lowest(), v${i}, in${i}));
        #end
        let centre: vec4f = finite_peak(allreduce_centre(s, plain(peak)).a);
    #else
        let centre: vec4f = vec4f(0.0);
    #end
    #if STATE == "exponentials"
        #for i in 0..EACH
            v${i} = ${LOGARITHM ? "" : "exp_f32"}(v${i} - centre);
        #end
    #else
        let centre_eighth: vec4f = opaque(centre * EIGHTH);
        #for i in 0..EACH
            v${i} = v${i} * EIGHTH - centre_eighth;
        #end
    #end

    // What the rounding of the mean has left in the centred values.
    var drift: vec4f = vec4f(0.0);
    #if STATISTICS
        let spread: vec4f = statistic(s, p.results);
    #else
        var sums: State = plain(vec4f(0.0));
        #for i in 0..EACH
            #if STATE == "exponentials"
                sums.a += select(vec4f(0.0), ${LOGARITHM ? "exp_f32" : ""}(v${i}), in${i});
            #else
                sums.a += select(vec4f(0.0), v${i} * v${i}, in${i});
                sums.b += select(vec4f(0.0), tiny_square(v${i}), in${i});
                sums.c += select(vec4f(0.0), v${i} * p.shrink, in${i});
            #end
        #end
        sums = allreduce_spread(s, sums);
        #if STATE == "moments"
            drift = sums.c / (p.count * p.shrink);
            let spread: vec4f = inverse_deviation(max_f32(sums.a / p.count - drift * drift, vec4f(0.0)),
                                                  sums.b / p.count - tiny_square(drift), p.epsilon);
        #elif STATE == "sum_squares"
            let spread: vec4f = inverse_deviation(sums.a / p.count, sums.b / p.count, p.epsilon);
        #else
            let spread: vec4f = sums.a;
        #end
    #end

    #if STATE == "exponentials"
        // A sum of zero or infinity comes from a maximum that is not finite, and there is then no distribution.
        let sound: vec4<bool> = lt_u(bitcast<vec4u>(spread) - vec4u(1u), vec4u(0x7f7fffffu));
        let scale: vec4f = select(vec4f(not_a_number()), ${LOGARITHM ? "log(spread)" : "1.0 / spread"}, sound);
    #else
        let scale: vec4f = spread;
    #end
    #for i in 0..EACH
        let place${i}: vec2u = item_place(s, first + ${i * WIDTH}u) + vec2u(s.row * p.reduced_rows, 0u);
        let finished${i}: vec4f = finish(place${i}.x, place${i}.y, (v${i} - drift) ${LOGARITHM ? "-" : "*"} scale);
    #end
    #for i in 0..EACH
        if (s.real && first + ${i * WIDTH}u < p.items) {
            store(place${i}.x, place${i}.y, finished${i});
        }
    #end
}
