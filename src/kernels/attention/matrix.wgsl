// Flash attention on the tensor cores. A subgroup has FM queries, and the workgroup stages 32 keys at a time. Which thread
// holds which element of a fragment is not defined, so each subgroup has a pad of workgroup memory: the scores go in,
// PARTS threads turn a row into f16 weights and a factor for the old sums, and those come back as fragments.
#include kernels/attention/head
#include kernels/tensor/fragments
#let PARTS = SUBGROUP / FM, EACH = 8 / PARTS, STEPS = ceil_div(D, FK), SUMS = ceil_div(E, FN)
#let q_UNITS = STEPS * FK / 8, k_UNITS = q_UNITS, v_UNITS = SUMS * FN / 8, PITCH = 9
#let v_START = 32 * (k_UNITS + 1), PADS = v_START + 32 * (v_UNITS + 1)
// With few registers the queries stay in workgroup memory, and keys are fetched only when they are needed.
#let q_START = LEAN ? PADS + QUERIES * PITCH : 0
#shared tile: vec4u[${max(PADS + QUERIES * PITCH, q_START + QUERIES * (q_UNITS + 1))}]
#include kernels/attention/stage

fn key_place(key: u32) -> u32 { return key; }

// Over the threads that share a row.
#for i in 0..2
    fn row_${i ? "total" : "top"}(own: f32) -> f32 {
        var value: f32 = own;
        #for step in 0..PARTS / 2
            let other${step}: f32 = subgroupShuffleXor(value, ${FM * (step + 1)}u);
            #if i
                value += other${step};
            #else
                value = max(value, other${step});
            #end
        #end
        return value;
    }
#end

fn run(group: u32, thread: u32) {
    let work: Work = enter(group);
    let first_row: u32 = subgroup_index() * ${FM}u;
    let part: u32 = subgroup_lane() / ${FM}u;
    let wanted: u32 = work.query + first_row + subgroup_lane() % ${FM}u;
    let query: u32 = min(wanted, p.queries - 1u);
    let pad: u32 = ${PADS}u + first_row * ${PITCH}u;
    let own: u32 = pad + subgroup_lane() % ${FM}u * ${PITCH}u;

    #if LEAN
        q_copy(work.query, thread, ${q_START}u);
    #else
        q_fetch(work.query, thread, false);
        k_fetch(work.first_key, thread, false);
        v_fetch(work.first_key, thread, false);
        q_stage(thread, 0u);
    #end
    workgroupBarrier();
    #for d in 0..(LEAN ? 0 : STEPS)
        var q${d}: fragment_a;
        fragment_load(q${d}, tile, first_row * ${q_UNITS + 1}u + ${d * FK / 8}u, ${q_UNITS + 1}u);
    #end
    // Not a constant: Mesa 25.0 on Intel's Xe2 clears only half of a constant accumulator that goes into a multiply.
    let zero: f32 = opaque(vec4f(0.0)).x;
    #for e in 0..SUMS
        var sum${e}: fragment_sum = fragment_sum(zero);
    #end
    var top: f32 = LOWEST;
    var total: f32 = 0.0;

    for (var keys: u32 = work.first_key; keys < work.end_key; keys += 32u) {
        workgroupBarrier();
        #if LEAN
            k_copy(keys, thread, 0u);
            v_copy(keys, thread, ${v_START}u);
            workgroupBarrier();
        #else
            k_stage(thread, 0u);
            v_stage(thread, ${v_START}u);
            workgroupBarrier();
            k_fetch(keys + 32u, thread, false);
            v_fetch(keys + 32u, thread, false);
        #end
        #for j in 0..32 / FN
            var products${j}: fragment_sum = fragment_sum(zero);
            #if LEAN
                for (var step: u32 = 0u; step < rolled(${STEPS * FK / 8}u); step += ${FK / 8}u) {
                    var q: fragment_a;
                    var k: fragment_b;
                    fragment_load(q, tile, first_row * ${q_UNITS + 1}u + ${q_START}u + step, ${q_UNITS + 1}u);
                    fragment_load_columns(k, tile, ${j * FN * (k_UNITS + 1)}u + step, ${k_UNITS + 1}u);
                    products${j} = fragment_multiply(q, k, products${j});
                }
            #else
                #for d in 0..STEPS
                    var k${j}_${d}: fragment_b;
                    fragment_load_columns(k${j}_${d}, tile, ${j * FN * (k_UNITS + 1) + d * FK / 8}u, ${k_UNITS + 1}u);
                    products${j} = fragment_multiply(q${d}, k${j}_${d}, products${j});
                #end
            #end
            fragment_store(products${j}, tile, pad + ${j * FN / 4}u, ${PITCH}u);
        #end
        subgroup_barrier();

        let key: u32 = keys + part * ${4 * EACH}u;
        var higher: f32 = top;
        #for n in 0..EACH
            let s${n}: vec4f = scores(bitcast<vec4f>(tile[own + part * ${EACH}u + ${n}u]), 0u, query, key + ${4 * n}u);
            higher = max(higher, largest(s${n}));
        #end
        higher = row_top(higher);
        let fade: f32 = exp(top - higher);
        top = higher;
        total *= fade;
        subgroup_barrier();
        #for n in 0..EACH / 2
            let even${n}: vec4f = weights(s${2 * n}, top, query, key + ${8 * n}u);
            let odd${n}: vec4f = weights(s${2 * n + 1}, top, query, key + ${8 * n + 4}u);
            total += dot(even${n} + odd${n}, vec4f(1.0));
            tile[own + part * ${EACH / 2}u + ${n}u] = pack_f16x8(even${n}, odd${n});
        #end
        for (var unit: u32 = part; unit < ${FN / 4}u; unit += ${PARTS}u) { tile[own + 4u + unit] = bitcast<vec4u>(vec4f(fade)); }
        subgroup_barrier();

        var fades: fragment_sum;
        fragment_load(fades, tile, pad + 4u, ${PITCH}u);
        #for j in 0..32 / FK
            var w${j}: fragment_a;
            fragment_load(w${j}, tile, pad + ${j * FK / 8}u, ${PITCH}u);
        #end
        #for e in 0..SUMS
            sum${e} = sum${e} * fades;
            #for j in 0..32 / FK
                var v${e}_${j}: fragment_b;
                fragment_load(v${e}_${j}, tile, ${v_START + j * FK * (v_UNITS + 1) + e * FN / 8}u, ${v_UNITS + 1}u);
                sum${e} = fragment_multiply(w${j}, v${e}_${j}, sum${e});
            #end
        #end
    }

    total = row_total(total);
    for (var first: u32 = 0u; first < ${E}u; first += 32u) {
        subgroup_barrier();
        #for e in 0..SUMS
            if (first == ${e * FN / 32 * 32}u) { fragment_store(sum${e}, tile, pad + ${e * FN % 32 / 4}u, ${PITCH}u); }
        #end
        subgroup_barrier();
        for (var unit: u32 = part; unit < 8u; unit += ${PARTS}u) {
            if (wanted < p.queries && first + 4u * unit < ${E}u) {
                emit(work.row + query, first + 4u * unit, normalised(bitcast<vec4f>(tile[own + unit]), total));
            }
        }
    }
}
