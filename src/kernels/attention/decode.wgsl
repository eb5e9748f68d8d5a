// Flash decoding: attention for one query, of HEADS heads that share their keys. A team of LANES threads takes four keys
// at a time, each thread eight features of them, so that a row of the cache is read in one piece. Every team has a
// softmax of its own, and they are merged at the end. With SPLITS, that many workgroups share the keys that the query
// sees, and combine.wgsl merges their parts in turn.
#include kernels/attention/head
#let STEP = THREADS / LANES * 4, EV = ceil_div(E, 4)
// The teams of a subgroup merge by shuffles, which leaves so many STATES. Each has its sums and then (top, total).
#let WIDTH = SHUFFLES ? SUBGROUP : LANES, STATES = THREADS / WIDTH, PITCH = 2 * LANES + 1
#shared tile: vec4f[${HEADS * STATES * PITCH}]

struct Eight { low: vec4f, high: vec4f }

#for i in 0..3
    #let NAME = i == 0 ? "q" : i == 1 ? "k" : "v", SIZE = i == 2 ? E : D
    // Features past the end are zero.
    fn ${NAME}_eight(at: u32, lane: u32) -> Eight {
        #if ${NAME}_MODE == "f16x8"
            let bits: vec4u = ${NAME}_f16x8(at, min(8u * lane, ${SIZE - 8}u));
            let low: vec4f = vec4f(unpack2x16float(bits.x), unpack2x16float(bits.y));
            let high: vec4f = vec4f(unpack2x16float(bits.z), unpack2x16float(bits.w));
        #else
            let low: vec4f = ${NAME}_load(at, min(8u * lane, ${(SIZE - 1) / 4 * 4}u));
            let high: vec4f = ${NAME}_load(at, min(8u * lane + 4u, ${(SIZE - 1) / 4 * 4}u));
        #end
        #if SIZE == 8 * LANES
            return Eight(low, high);
        #else
            return Eight(select(vec4f(0.0), low, 8u * lane < ${SIZE}u), select(vec4f(0.0), high, 8u * lane + 4u < ${SIZE}u));
        #end
    }
#end

fn product(a: Eight, b: Eight) -> f32 { return dot(fma(a.low, b.low, a.high * b.high), vec4f(1.0)); }
fn scaled(a: Eight, factor: f32) -> Eight { return Eight(a.low * factor, a.high * factor); }
fn added(sum: Eight, weight: f32, v: Eight) -> Eight {
    return Eight(fma(vec4f(weight), v.low, sum.low), fma(vec4f(weight), v.high, sum.high));
}

#if SHUFFLES
    // Over the threads of a subgroup that differ in the bits from `first` up to `end`.
    fn shuffled_sum(own: vec4f, first: u32, end: u32) -> vec4f {
        var sum: vec4f = own;
        for (var bit: u32 = first; bit < end; bit *= 2u) { sum += subgroupShuffleXor(sum, bit); }
        return sum;
    }
#end

// The sink's row for one of the workgroup's heads.
fn row_of(work: Work, head: u32, split: u32) -> u32 { return (work.row + head * p.queries + work.query) * ${SPLITS}u + split; }

fn attend(work: Work, split: u32, begin: u32, end: u32, thread: u32) {
    let lane: u32 = thread % ${LANES}u;
    #for h in 0..HEADS
        #if h
            let given${h}: Eight = q_eight(q_row(work.query) + ${h}u * p.q_stride${BATCH_AXES - 1}, lane);
        #else
            let given0: Eight = q_eight(q_row(work.query), lane);
        #end
        let q${h}: Eight = Eight(opaque(given${h}.low * p.query_scale), opaque(given${h}.high * p.query_scale));
        var sum${h}: Eight = Eight(vec4f(0.0), vec4f(0.0));
        var top${h}: f32 = LOWEST;
        var total${h}: f32 = 0.0;
    #end

    for (var first: u32 = begin; first < end; first += ${STEP}u) {
        let key: u32 = first + thread / ${LANES}u * 4u;
        #for j in 0..4
            let k${j}: Eight = k_eight(k_row(min(key + ${j}u, end - 1u)), lane);
            let loaded${j}: Eight = v_eight(v_row(min(key + ${j}u, end - 1u)), lane);
        #end
        #for h in 0..HEADS
            var products${h}: vec4f = vec4f(product(q${h}, k0), product(q${h}, k1), product(q${h}, k2), product(q${h}, k3));
            #if SHUFFLES
                products${h} = shuffled_sum(products${h}, 1u, ${LANES}u);
            #else
                tile[${h * THREADS}u + thread] = products${h};
            #end
        #end
        #if !SHUFFLES
            workgroupBarrier();
            #for h in 0..HEADS
                products${h} = vec4f(0.0);
                #for other in 0..LANES
                    products${h} += tile[${h * THREADS + other}u + thread - lane];
                #end
            #end
            workgroupBarrier();
        #end
        #for j in 0..4
            // A weight of zero would not hide an infinity in a repeated row.
            let real${j}: bool = key + ${j}u < end;
            let v${j}: Eight = Eight(select(vec4f(0.0), loaded${j}.low, real${j}), select(vec4f(0.0), loaded${j}.high, real${j}));
        #end
        #for h in 0..HEADS
            let s${h}: vec4f = scores(products${h}, ${h}u, work.query, key);
            let higher${h}: f32 = max(top${h}, largest(s${h}));
            let fade${h}: f32 = exp(top${h} - higher${h});
            let w${h}: vec4f = weights(s${h}, higher${h}, work.query, key);
            top${h} = higher${h};
            total${h} = fma(total${h}, fade${h}, dot(w${h}, vec4f(1.0)));
            sum${h} = scaled(sum${h}, fade${h});
            #for j in 0..4
                sum${h} = added(sum${h}, w${h}[${j}], v${j});
            #end
        #end
    }

    #for h in 0..HEADS
        #if WIDTH > LANES
            let common${h}: f32 = subgroupMax(top${h});
            let share${h}: f32 = exp(top${h} - common${h});
            top${h} = common${h};
            total${h} = subgroupAdd(select(0.0, total${h} * share${h}, lane == 0u));
            sum${h}.low = shuffled_sum(sum${h}.low * share${h}, ${LANES}u, ${WIDTH}u);
            sum${h}.high = shuffled_sum(sum${h}.high * share${h}, ${LANES}u, ${WIDTH}u);
        #end
        let state${h}: u32 = (${h * STATES}u + thread / ${WIDTH}u) * ${PITCH}u;
        if (thread % ${WIDTH}u == lane) {
            tile[state${h} + 2u * lane] = sum${h}.low;
            tile[state${h} + 2u * lane + 1u] = sum${h}.high;
            if (lane == 0u) { tile[state${h} + ${PITCH - 1}u] = vec4f(top${h}, total${h}, 0.0, 0.0); }
        }
    #end
    workgroupBarrier();

    for (var item: u32 = thread; item < ${HEADS * EV}u; item += ${THREADS}u) {
        let head: u32 = item / ${EV}u;
        let vector: u32 = item % ${EV}u;
        let states: u32 = head * ${STATES * PITCH}u;
        var top: f32 = LOWEST;
        #for i in 0..STATES
            top = max(top, tile[states + ${i * PITCH + PITCH - 1}u].x);
        #end
        var sum: vec4f = vec4f(0.0);
        var total: f32 = 0.0;
        #for i in 0..STATES
            let part${i}: vec4f = tile[states + ${i * PITCH + PITCH - 1}u];
            let factor${i}: f32 = exp(part${i}.x - top);
            total = fma(part${i}.y, factor${i}, total);
            sum = fma(tile[states + ${i * PITCH}u + vector], vec4f(factor${i}), sum);
        #end
        let row: u32 = row_of(work, head, split);
        #if SPLITS > 1
            emit(row, 4u * vector, sum);
            if (vector == 0u) { emit(row, ${4 * EV}u, vec4f(top, total, 0.0, 0.0)); }
        #else
            emit(row, 4u * vector, normalised(sum, total));
        #end
    }
}

// Neighbouring workgroups have the same split, so that those with keys to read start first and on different units.
fn run(group: u32, thread: u32) {
    let each: u32 = group_count() / ${SPLITS}u;
    let split: u32 = ${SPLITS > 1 ? "group / each" : "0u"};
    let work: Work = enter(group - split * each);
    let steps: u32 = (work.end_key - work.first_key + ${STEP * SPLITS - 1}u) / ${STEP * SPLITS}u;
    let begin: u32 = work.first_key + split * steps * ${STEP}u;
    let end: u32 = min(begin + steps * ${STEP}u, work.end_key);
    if (${SPLITS == 1 ? "true" : "begin < end"}) {
        #if SHUFFLES
            attend(work, split, begin, end, subgroup_index() * ${SUBGROUP}u + subgroup_lane());
        #else
            attend(work, split, begin, end, thread);
        #end
    } else if (thread < ${HEADS}u) {
        #if SPLITS > 1
            emit(row_of(work, thread, split), ${4 * EV}u, vec4f(LOWEST, 0.0, 0.0, 0.0));
        #end
    }
}
