// Flash attention with a query and its sums in one thread's registers. PARTS threads share a query's keys out in fours, and
// neighbouring threads have the same keys, so that one load serves them all.
#include kernels/attention/head
#let PARTS = THREADS / QUERIES, DV = ceil_div(D, 4), EV = ceil_div(E, 4)
#if PARTS > 1
    #shared exchange: vec4f[${THREADS * PARTS}]
#end

fn run(group: u32, thread: u32) {
    let work: Work = enter(group);
    let own: u32 = thread % ${QUERIES}u;
    let part: u32 = thread / ${QUERIES}u;
    let query: u32 = min(work.query + own, p.queries - 1u);
    #for d in 0..DV
        let q${d}: vec4f = opaque(q_load(q_row(query), ${4 * d}u) * p.query_scale);
    #end
    #for e in 0..EV
        var sum${e}: vec4f = vec4f(0.0);
    #end
    var top: f32 = LOWEST;
    var total: f32 = 0.0;
    for (var key: u32 = work.first_key + 4u * part; key < work.end_key; key += ${4 * PARTS}u) {
        #for j in 0..4
            let key${j}: u32 = min(key + ${j}u, last_key());
            var products${j}: vec4f = vec4f(0.0);
            #for d in 0..DV
                products${j} = fma(q${d}, k_load(k_row(key${j}), ${4 * d}u), products${j});
            #end
        #end
        let one: vec4f = vec4f(1.0);
        let s: vec4f = scores(vec4f(dot(products0, one), dot(products1, one), dot(products2, one), dot(products3, one)), 0u, query, key);
        let higher: f32 = max(top, largest(s));
        let fade: f32 = exp(top - higher);
        let w: vec4f = weights(s, higher, query, key);
        top = higher;
        total = fma(total, fade, dot(w, one));
        #for e in 0..EV
            sum${e} *= fade;
            #for j in 0..4
                let with${e}_${j}: vec4f = fma(vec4f(w[${j}]), v_load(v_row(key${j}), ${4 * e}u), sum${e});
                sum${e} = select(sum${e}, with${e}_${j}, key + ${j}u < valid_keys());
            #end
        #end
    }

    #if PARTS == 1
        for (var e: u32 = 0u; e < ${EV}u && work.query + own < p.queries; e++) {
            var sum: vec4f = sum0;
            #for e in 1..EV
                sum = select(sum, sum${e}, e == ${e}u);
            #end
            emit(work.row + query, 4u * e, normalised(sum, total));
        }
    #else
        exchange[thread] = vec4f(top, total, 0.0, 0.0);
        workgroupBarrier();
        var common_top: f32 = top;
        #for i in 0..PARTS
            let state${i}: vec4f = exchange[${i * QUERIES}u + own];
            common_top = max(common_top, state${i}.x);
        #end
        total = 0.0;
        #for i in 0..PARTS
            total += state${i}.y * exp(state${i}.x - common_top);
        #end
        let share: f32 = exp(top - common_top);
        // In each round every part hands over PARTS vectors, and adds up one.
        for (var first: u32 = 0u; first < ${EV}u; first += ${PARTS}u) {
            workgroupBarrier();
            #for e in 0..EV
                if (first == ${e / PARTS * PARTS}u) { exchange[${e % PARTS * THREADS}u + thread] = sum${e} * share; }
            #end
            workgroupBarrier();
            if (first + part < ${EV}u && work.query + own < p.queries) {
                var sum: vec4f = vec4f(0.0);
                #for i in 0..PARTS
                    sum += exchange[part * ${THREADS}u + ${i * QUERIES}u + own];
                #end
                emit(work.row + query, 4u * (first + part), normalised(sum, total));
            }
        }
    #end
}
