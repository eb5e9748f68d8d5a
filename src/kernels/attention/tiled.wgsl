// Attention as two tiled products in f32, 32 keys at a time. Eight threads share four queries: each has their scores
// with four keys, and every eighth vector of their sums.
#include kernels/attention/head
#let TY = THREADS / 8, DV = ceil_div(D, 4), EV = ceil_div(E, 4), OWN = ceil_div(EV, 8)
// Odd pitches put neighbouring rows in different banks. Keys and values take turns in one place.
#let PITCH = DV / 2 * 2 + 1, V_PITCH = 8 * OWN
#let KV_START = QUERIES * PITCH, W_START = KV_START + 32 * max(PITCH, V_PITCH), SHARE_START = W_START + QUERIES * 9
#shared tile: vec4f[${SHARE_START + THREADS}]

#for i in 0..3
    #let NAME = i == 0 ? "q" : i == 1 ? "k" : "v", ACROSS = i == 2 ? EV : DV, ROWS = i == 0 ? QUERIES : 32
    // Rows past the end repeat the last one. A thread's four keys lie eight rows apart.
    fn stage_${NAME}(thread: u32, first: u32, last: u32) {
        #for slot in 0..ceil_div(ROWS * ACROSS, THREADS)
            let item${slot}: u32 = min(thread + ${slot * THREADS}u, ${ROWS * ACROSS - 1}u);
            let row${slot}: u32 = item${slot} / ${ACROSS}u;
            let held${slot}: vec4f = ${NAME}_load(${NAME}_row(min(first + row${slot}, last)), item${slot} % ${ACROSS}u * 4u);
        #end
        #for slot in 0..ceil_div(ROWS * ACROSS, THREADS)
            if (${(slot + 1) * THREADS <= ROWS * ACROSS ? "true ||" : ""} thread + ${slot * THREADS}u < ${ROWS * ACROSS}u) {
                #if NAME == "k"
                    let place: u32 = row${slot} % 4u * 8u + row${slot} / 4u;
                #else
                    let place: u32 = row${slot};
                #end
                tile[${i ? KV_START : 0}u + place * ${i == 2 ? V_PITCH : PITCH}u + item${slot} % ${ACROSS}u] = held${slot};
            }
        #end
    }
#end

fn run(group: u32, any_thread: u32) {
    // The bound changes nothing, but lets a driver drop the clamp that WebGPU puts on every index.
    let thread: u32 = min(any_thread, ${THREADS - 1}u);
    let start: vec2u = enter(group);
    let x: u32 = thread / 2u % 8u; // As in kernels/product/tiled.wgsl.
    let y: u32 = thread / 16u * 2u + thread % 2u;
    stage_q(thread, start.x, p.queries - 1u);
    #for i in 0..4
        #for e in 0..OWN
            var sum${i}_${e}: vec4f = vec4f(0.0);
        #end
    #end
    var top: vec4f = vec4f(LOWEST); // These have a lane for each query.
    var total: vec4f = vec4f(0.0);

    for (var first: u32 = 0u; first < p.keys; first += 32u) {
        stage_k(thread, first, p.keys - 1u);
        workgroupBarrier();
        #for i in 0..4
            var s${i}: vec4f = vec4f(0.0);
        #end
        #for d in 0..DV
            #for j in 0..4
                let k${d}_${j}: vec4f = tile[x * ${PITCH}u + ${KV_START + 8 * j * PITCH + d}u];
            #end
            #for i in 0..4
                let q${d}_${i}: vec4f = tile[y * ${PITCH}u + ${i * TY * PITCH + d}u];
                #for c in 0..4
                    s${i} = fma(vec4f(q${d}_${i}[${c}]), vec4f(k${d}_0[${c}], k${d}_1[${c}], k${d}_2[${c}], k${d}_3[${c}]), s${i});
                #end
            #end
        #end
        #for i in 0..4
            s${i} = scores(s${i}, min(start.x + y + ${i * TY}u, p.queries - 1u), first + 4u * x);
        #end
        tile[${SHARE_START}u + x * ${TY}u + y] = vec4f(largest(s0), largest(s1), largest(s2), largest(s3));
        workgroupBarrier();

        stage_v(thread, first, p.keys - 1u);
        var higher: vec4f = top;
        #for other in 0..8
            higher = max(higher, tile[${SHARE_START + other * TY}u + y]);
        #end
        let fade: vec4f = exp(top - higher);
        top = higher;
        total *= fade;
        #for i in 0..4
            let w${i}: vec4f = weights(s${i}, top[${i}], first + 4u * x);
            total[${i}] += dot(w${i}, vec4f(1.0));
            tile[y * 9u + x + ${W_START + i * TY * 9}u] = w${i};
            #for e in 0..OWN
                sum${i}_${e} *= fade[${i}];
            #end
        #end
        workgroupBarrier();

        #for four in 0..8
            #for i in 0..4
                let w${four}_${i}: vec4f = tile[y * 9u + ${W_START + i * TY * 9 + four}u];
            #end
            #for c in 0..4
                #for e in 0..OWN
                    let v${four}_${c}_${e}: vec4f = tile[min(x, ${min(7, EV - 1 - 8 * e)}u) + ${KV_START + (4 * four + c) * V_PITCH + 8 * e}u];
                    #for i in 0..4
                        sum${i}_${e} = fma(vec4f(w${four}_${i}[${c}]), v${four}_${c}_${e}, sum${i}_${e});
                    #end
                #end
            #end
        #end
        workgroupBarrier();
    }

    tile[${SHARE_START}u + x * ${TY}u + y] = total;
    workgroupBarrier();
    total = vec4f(0.0);
    #for other in 0..8
        total += tile[${SHARE_START + other * TY}u + y];
    #end
    for (var item: u32 = 0u; item < ${4 * OWN}u; item++) { // Rolled, so that the epilogue is compiled once.
        var sum: vec4f = sum0_0;
        #for i in 1..4 * OWN
            sum = select(sum, sum${i % 4}_${i / 4}, item == ${i}u);
        #end
        let query: u32 = start.x + y + item % 4u * ${TY}u;
        let vector: u32 = x + item / 4u * 8u;
        if (query < p.queries && vector < ${EV}u) {
            emit(start.y + query, 4u * vector, normalised(sum, total[item % 4u]));
        }
    }
}
