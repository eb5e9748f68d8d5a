// The main loop without staging: each thread reads its own operands, and the loop has no barrier. That suits CPUs,
// and on GPUs matmuls with so few rows that nothing would be shared.
// LOCAL_SPLIT_K slices of threads take turns along K.
#let TX = BN / TN, TY = BM / TM
#if LOCAL_SPLIT_K > 1
    #shared tile: vec4f[${SHARED_SIZE}]
#end
#include kernels/gemm/tile
#include kernels/gemm/thread_tile IN_FLIGHT = 1

fn run(group: u32, thread: u32) {
    #if CONDITIONAL
        if (only_if[0] == 0u) { return; }
    #end
    let t: Tile = tile_of(group);
    let x: u32 = thread % ${TX}u;
    let slice: u32 = thread / ${TX}u % ${LOCAL_SPLIT_K}u;
    let y: u32 = thread / ${TX * LOCAL_SPLIT_K}u;
    #for i in 0..(A_TRANSPOSED ? 0 : TM)
        let row${i}: Row = row_of(t, y + ${i * TY}u);
    #end
    #for j in 0..TN / 4
        let lane${j}: u32 = lane_of(t, (x + ${j * TX}u) * 4u, 4u);
    #end
    for (var k: u32 = t.k + slice * 4u; k < t.k_end; k += ${BK}u) {
        #for d in 0..BK / 4 / LOCAL_SPLIT_K
            let column${d}: Column = a_column(k + ${d * 4 * LOCAL_SPLIT_K}u);
            #for i in 0..TM
                #if A_TRANSPOSED
                    let a${d}_${i}: vec4f = vec4f(fetch_transposed(t, column${d}.k + ${i % 4}u, own_row(y, ${i / 4 * 4}u)));
                #elif PROLOGUE
                    let a${d}_${i}: vec4f = activated_quad(vec4f(fetch_a(row${i}, column${d})), fetch_affine(column${d}.k));
                #else
                    let a${d}_${i}: vec4f = vec4f(fetch_a(row${i}, column${d}));
                #end
            #end
            #for c in 0..4
                #for j in 0..TN / 4
                    let b${d}_${c}_${j}: vec4f = fetch_b_quad(t, 0u, column${d}.k + ${c}u, lane${j});
                #end
            #end
        #end
        #for d in 0..BK / 4 / LOCAL_SPLIT_K
            #for c in 0..4
                #for i in 0..TM
                    #for j in 0..TN / 4
                        sum${i}_${j} = fma(vec4f(a${d}_${A_TRANSPOSED ? i / 4 * 4 + c : i}[${A_TRANSPOSED ? i % 4 : c}]), b${d}_${c}_${j}, sum${i}_${j});
                    #end
                #end
            #end
        #end
        end_step(t, k);
    }
    deliver(t, thread, slice, y, x);
}
