// Flash attention on tensor cores whose fragment layout is known, so that scores, weights and sums never leave the
// registers: a lane's slots of the scores are its slots of the weights too. A subgroup has TM fragments of queries, and
// the workgroup stages KEYS keys at a time, in two buffers.
#include kernels/attention/head
#include kernels/tensor/fragments
#let TM = QUERIES * SUBGROUP / THREADS / FM, ROWS = TM * LANE_ROWS, QUADS = KEYS / SHARING / 4
#let STEPS = ceil_div(D, FK), SUMS = ceil_div(E, FN), q_UNITS = STEPS * FK / 8, k_UNITS = q_UNITS, v_UNITS = SUMS * FN / 8
#let V_START = KEYS * (k_UNITS + 1), BUFFER = V_START + KEYS * (v_UNITS + 1), PITCH = 9
#shared tile: vec4u[${max(2 * BUFFER, QUERIES * max(q_UNITS + 1, PITCH))}]
#include kernels/attention/stage

// The keys are shuffled so that a lane's scores are those of four neighbours at a time.
fn key_place(key: u32) -> u32 {
    let own: u32 = key / ${4 * SHARING}u * 4u + key % 4u;
    return own / ${LANE_RUN}u * 8u + key / 4u % ${SHARING}u * ${LANE_RUN}u + own % ${LANE_RUN}u;
}

// Over the lanes that share a row.
#for i in 0..2
    fn row_${i ? "total" : "top"}(own: f32) -> f32 {
        var value: f32 = own;
        #for step in 0..SHARING / 4 + 1
            let other${step}: f32 = subgroupShuffleXor(value, ${step < 2 ? step + 1 : 4}u);
            value = ${i ? "value + other${step}" : "max(value, other${step})"};
        #end
        return value;
    }
#end

fn run(group: u32, thread: u32) {
    let work: Work = enter(group);
    let first_row: u32 = subgroup_index() * ${TM * FM}u;
    q_fetch(work.query, thread, false);
    k_fetch(work.first_key, thread, false);
    v_fetch(work.first_key, thread, false);
    q_stage(thread, 0u);
    workgroupBarrier();
    #for i in 0..TM
        #for d in 0..STEPS
            var q${i}_${d}: fragment_a;
            fragment_load(q${i}_${d}, tile, (first_row + ${i * FM}u) * ${q_UNITS + 1}u + ${d * FK / 8}u, ${q_UNITS + 1}u);
        #end
        #for e in 0..SUMS
            var sum${i}_${e}: fragment_sum = fragment_sum(0.0);
        #end
    #end
    workgroupBarrier();
    #for r in 0..ROWS
        let wanted${r}: u32 = work.query + first_row + lane_row() + ${r * ROW_STEP}u;
        let query${r}: u32 = min(wanted${r}, p.queries - 1u);
        var top${r}: f32 = LOWEST;
        var total${r}: f32 = 0.0;
    #end
    // With SCALES_LATE the scores are the products themselves, and the scale joins the change of base.
    let to_base_2: f32 = ${SCALES_LATE ? "p.scale *" : ""} 1.44269504;
    let common: vec2u = seen_by_all(work.query);

    var base: u32 = 0u;
    var keys: u32 = work.first_key;
    // With PEELED, a first copy of the loop takes the keys that need neither a mask nor a bound, 10% faster on an H100.
    #for edges in !PEELED..2
        for (; ${edges ? "keys < work.end_key" : "keys >= common.x && keys + ${2 * KEYS}u <= common.y"}; keys += ${KEYS}u) {
            k_stage(thread, base);
            v_stage(thread, base + ${V_START}u);
            workgroupBarrier();
            k_fetch(keys + ${KEYS}u, thread, ${edges ? "false" : "true"});
            v_fetch(keys + ${KEYS}u, thread, ${edges ? "false" : "true"});
            #for j in 0..KEYS / FN
                #for i in 0..TM
                    var products${i}_${j}: fragment_sum = fragment_sum(0.0);
                #end
                #for d in 0..STEPS
                    var k${j}_${d}: fragment_b;
                    fragment_load_columns(k${j}_${d}, tile, base + ${j * FN * (k_UNITS + 1) + d * FK / 8}u, ${k_UNITS + 1}u);
                    #for i in 0..TM
                        products${i}_${j} = fragment_multiply(q${i}_${d}, k${j}_${d}, products${i}_${j});
                    #end
                #end
            #end

            let key: u32 = keys + 4u * lane_in_row();
            #for r in 0..ROWS
                #for n in 0..QUADS
                    var s${r}_${n}: vec4f = vec4f(
                        #for x in 4 * n..4 * n + 4
                            ${x % 4 ? "," : ""} products${r / LANE_ROWS}_${x / LANE_COLUMNS}[${SUM_AT${r % LANE_ROWS * LANE_COLUMNS + x % LANE_COLUMNS}}]
                        #end
                    );
                    #if !SCALES_LATE
                        s${r}_${n} = unmasked_scores(s${r}_${n}, 0u, query${r}, key + ${4 * SHARING * n}u);
                    #end
                #end
            #end
            #if edges
                if (keys < common.x || keys + ${KEYS}u > common.y) {
                    #for r in 0..ROWS
                        #for n in 0..QUADS
                            s${r}_${n} = select(vec4f(-infinity()), s${r}_${n}, visible(query${r}, key + ${4 * SHARING * n}u));
                        #end
                    #end
                }
            #end

            #for r in 0..ROWS
                var higher${r}: f32 = top${r};
                #for n in 0..QUADS
                    higher${r} = max(higher${r}, largest(s${r}_${n}));
                #end
                higher${r} = row_top(higher${r});
                let fade${r}: f32 = exp2((top${r} - higher${r}) * to_base_2);
                top${r} = higher${r};
                total${r} *= fade${r};
                #for n in 0..QUADS
                    let w${r}_${n}: vec4f = exp2((s${r}_${n} - higher${r}) * to_base_2);
                    total${r} += (w${r}_${n}.x + w${r}_${n}.y) + (w${r}_${n}.z + w${r}_${n}.w);
                #end
                #for e in 0..SUMS
                    #for c in 0..LANE_COLUMNS
                        sum${r / LANE_ROWS}_${e}[${SUM_AT${r % LANE_ROWS * LANE_COLUMNS + c}}] *= fade${r};
                    #end
                #end
            #end

            #for j in 0..KEYS / FK
                #for i in 0..TM
                    let weights${i}_${j}: fragment_a = make_fragment_a(pack_f16x8(
                        #for slot in 0..8
                            #let X = j * LANE_COLUMNS + slot % LANE_COLUMNS
                            ${slot % 4 ? "" : "vec4f("} w${i * LANE_ROWS + slot / LANE_COLUMNS}_${X / 4}[${X % 4}] ${slot == 7 ? ")" : slot == 3 ? ")," : ","}
                        #end
                    ));
                #end
                #for e in 0..SUMS
                    var v${j}_${e}: fragment_b;
                    fragment_load(v${j}_${e}, tile, base + ${V_START + j * FK * (v_UNITS + 1) + e * FN / 8}u, ${v_UNITS + 1}u);
                    #for i in 0..TM
                        sum${i}_${e} = fragment_multiply(weights${i}_${j}, v${j}_${e}, sum${i}_${e});
                    #end
                #end
            #end
            base = ${BUFFER}u - base;
        }
    #end

    // The sink takes four neighbouring columns, so the sums pass through `tile`, 32 columns at a time.
    workgroupBarrier();
    #for r in 0..ROWS
        total${r} = row_total(total${r});
    #end
    for (var first: u32 = 0u; first < ${E}u; first += 32u) {
        subgroup_barrier();
        #for e in 0..SUMS
            if (first == ${e * FN / 32 * 32}u) {
                #for i in 0..TM
                    fragment_store(sum${i}_${e}, tile, (first_row + ${i * FM}u) * ${PITCH}u + ${e * FN % 32 / 4}u, ${PITCH}u);
                #end
            }
        #end
        subgroup_barrier();
        for (var unit: u32 = lane_in_row(); unit < 8u && first + 4u * unit < ${E}u; unit += ${SHARING}u) {
            #for r in 0..ROWS
                if (wanted${r} < p.queries) {
                    let sum: vec4f = bitcast<vec4f>(tile[(wanted${r} - work.query) * ${PITCH}u + unit]);
                    emit(work.row + query${r}, first + 4u * unit, normalised(sum, total${r}));
                }
            #end
        }
    }
}
