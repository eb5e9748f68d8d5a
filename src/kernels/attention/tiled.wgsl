// Flash attention as two tiled GEMMs in f32: 64 threads take 32 queries through 32 keys at a time. Eight threads share
// four queries. Each has their scores with four keys, and every eighth vector of their sums.
#include kernels/attention/head
#let DV = ceil_div(D, 4), EV = ceil_div(E, 4), OWN = ceil_div(EV, 8)
// Odd pitches put neighbouring rows in different banks. Keys and values take turns in one place.
#let PITCH = DV / 2 * 2 + 1, KV_START = 32 * PITCH, W_START = KV_START + 32 * max(PITCH, EV), SHARE_START = W_START + 32 * 9
#shared tile: vec4f[${SHARE_START + 64}]
// With few registers, staging and the two GEMMs are real loops.
#let ROLL = LEAN ? " + step" : ""

// Most of the bounds on places in `tile` change nothing. A driver could use them to drop WebGPU's clamp on every
// index, though they gain no time on an H100.
#for kind in 0..3
    #let NAME = kind == 0 ? "q" : kind == 1 ? "k" : "v", ACROSS = kind == 2 ? EV : DV, APART = kind == 2 ? EV : PITCH
    // Rows past the end repeat the last one, but are zero in v, where a weight of zero would not hide an infinity.
    // Four neighbouring keys go to rows that are eight apart.
    fn stage_${NAME}(thread: u32, first: u32, last: u32) {
    #if LEAN
        for (var item: u32 = thread; item < rolled(${32 * ACROSS}u); item += 64u) {
            let row: u32 = item / ${ACROSS}u;
            let vector: u32 = item % ${ACROSS}u;
            let wanted: u32 = first + ${kind == 1 ? "row % 8u * 4u + row / 8u" : "row"};
            let held: vec4f = ${NAME}_load(${NAME}_row(min(wanted, last)), vector * 4u);
            tile[${kind ? KV_START : 0}u + row * ${APART}u + vector] =
                ${kind == 0 ? "held * p.query_scale" : kind == 1 ? "held" : "select(vec4f(0.0), held, wanted <= last)"};
        }
    #else
        #for i in 0..4
            let row${i}: u32 = ${NAME}_row(min(first + thread / 8u * ${kind == 1 ? 4 : 1}u + ${kind == 1 ? i : 8 * i}u, last));
            #for j in 0..ceil_div(ACROSS, 8)
                let held${i}_${j}: vec4f = ${NAME}_load(row${i}, min(thread % 8u + ${8 * j}u, ${ACROSS - 1}u) * 4u);
            #end
        #end
        let at: u32 = min(thread / 8u * ${APART}u + thread % 8u, ${7 * APART + 7}u);
        #for j in 0..ceil_div(ACROSS, 8)
            if (${8 * j + 8 <= ACROSS ? "true ||" : ""} thread % 8u + ${8 * j}u < ${ACROSS}u) {
                #for i in 0..4
                    #let PLACE = (kind ? KV_START : 0) + 8 * i * APART + 8 * j
                    #if NAME == "q"
                        tile[at + ${PLACE}u] = held${i}_${j} * p.query_scale;
                    #elif NAME == "k"
                        tile[at + ${PLACE}u] = held${i}_${j};
                    #else
                        tile[at + ${PLACE}u] = select(vec4f(0.0), held${i}_${j}, first + thread / 8u + ${8 * i}u <= last);
                    #end
                #end
            }
        #end
    #end
    }
#end

fn run(group: u32, thread: u32) {
    let work: Work = enter(group);
    let x: u32 = min(thread / 2u % 8u, 7u); // As in kernels/gemm/tiled.wgsl.
    let y: u32 = min(thread / 16u * 2u + thread % 2u, 7u);
    #if LEAN
        let values: u32 = ${EV}u;
    #end
    let at_q: u32 = min(y * ${PITCH}u, ${7 * PITCH}u);
    let at_k: u32 = min(x * ${PITCH}u, ${7 * PITCH}u);
    let at_w: u32 = min(y * 9u, 63u);
    stage_q(thread, work.query, p.queries - 1u);
    #for i in 0..4
        #for e in 0..OWN
            var sum${i}_${e}: vec4f = vec4f(0.0);
        #end
    #end
    var top: vec4f = vec4f(LOWEST); // These have a lane for each query.
    var total: vec4f = vec4f(0.0);

    for (var first: u32 = work.first_key; first < work.end_key; first += 32u) {
        stage_k(thread, first, last_key());
        workgroupBarrier();
        #for i in 0..4
            var s${i}: vec4f = vec4f(0.0);
        #end
        #if LEAN
            for (var step: u32 = 0u; step < rolled(${DV}u); step++) {
        #end
        #for d in 0..(LEAN ? 1 : DV)
            #for j in 0..4
                let k${d}_${j}: vec4f = tile[at_k${ROLL} + ${KV_START + 8 * j * PITCH + d}u];
            #end
            #for i in 0..4
                let q${d}_${i}: vec4f = tile[at_q${ROLL} + ${8 * i * PITCH + d}u];
                #for c in 0..4
                    s${i} = fma(vec4f(q${d}_${i}[${c}]), vec4f(k${d}_0[${c}], k${d}_1[${c}], k${d}_2[${c}], k${d}_3[${c}]), s${i});
                #end
            #end
        #end
        #if LEAN
            }
        #end
        #for i in 0..4
            let query${i}: u32 = min(work.query + y + ${8 * i}u, p.queries - 1u);
            s${i} = scores(s${i}, 0u, query${i}, first + 4u * x);
        #end
        tile[${SHARE_START}u + x * 8u + y] = vec4f(largest(s0), largest(s1), largest(s2), largest(s3));
        workgroupBarrier();

        stage_v(thread, first, last_key());
        var higher: vec4f = top;
        #for other in 0..8
            higher = max(higher, tile[y + ${SHARE_START + 8 * other}u]);
        #end
        let fade: vec4f = exp(top - higher);
        top = higher;
        total *= fade;
        #for i in 0..4
            let w${i}: vec4f = weights(s${i}, top[${i}], query${i}, first + 4u * x);
            total[${i}] += dot(w${i}, vec4f(1.0));
            tile[at_w + x + ${W_START + 72 * i}u] = w${i};
            #for e in 0..OWN
                sum${i}_${e} *= fade[${i}];
            #end
        #end
        workgroupBarrier();

        #if LEAN
            for (var step: u32 = 0u; step < rolled(8u); step++) {
        #end
        #for four in 0..(LEAN ? 1 : 8)
            #for i in 0..4
                let w${four}_${i}: vec4f = tile[at_w${ROLL} + ${W_START + 72 * i + four}u];
            #end
            #for c in 0..4
                #for e in 0..OWN
                    let v${four}_${c}_${e}: vec4f = tile[min(x, ${min(7, EV - 1 - 8 * e)}u)${ROLL}${LEAN ? " * 4u * values" : ""} + ${KV_START + (4 * four + c) * EV + 8 * e}u];
                    #for i in 0..4
                        sum${i}_${e} = fma(vec4f(w${four}_${i}[${c}]), v${four}_${c}_${e}, sum${i}_${e});
                    #end
                #end
            #end
        #end
        #if LEAN
            }
        #end
        workgroupBarrier();
    }

    tile[${SHARE_START}u + x * 8u + y] = total;
    workgroupBarrier();
    total = vec4f(0.0);
    #for other in 0..8
        total += tile[y + ${SHARE_START + 8 * other}u];
    #end
    for (var item: u32 = 0u; item < ${4 * OWN}u; item++) { // Rolled, so that the epilogue is compiled once.
        var sum: vec4f = sum0_0;
        #for i in 1..4 * OWN
            sum = select(sum, sum${i % 4}_${i / 4}, item == ${i}u);
        #end
        let query: u32 = work.query + y + item % 4u * 8u;
        let vector: u32 = x + item / 4u * 8u;
        if (query < p.queries && vector < ${EV}u) {
            emit(work.row + query, 4u * vector, normalised(sum, total[item % 4u]));
        }
    }
}
