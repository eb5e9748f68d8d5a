// The main loop on tensor cores: f16 tiles pass through workgroup memory, and each subgroup multiplies TM rows by TN
// columns as cooperative matrices (fragments), with f32 sums. LOCAL_SPLIT_K slices share every step's depth.
// With three TAPS, a step's tile of A serves three neighbouring taps of a window, each reading it one row further on.
#include kernels/tensor/fragments
#let TX = BN / TN, TY = BM / TM, DEPTH = BK / FK / LOCAL_SPLIT_K
#let SUM_ROWS = TY * FM
#shared tile: vec4u[${SHARED_SIZE}]
#include kernels/gemm/tile
#include kernels/gemm/stage WIDTH = 8, WIDEN = 0
#if PREFETCHES
    #include kernels/gemm/prefetch
#end
#include kernels/gemm/shared_sums ROWS = SUM_ROWS, PITCH = SUM_PITCH, RUN = FM, SPACING = TM, CAST = "bitcast<vec4f>"

#for i in 0..TM / FM
    #for j in 0..TN / FN
        var<private> sum${i}_${j}: fragment_sum;
    #end
#end

fn place() -> vec3u {
    return vec3u(subgroup_index() % ${TX}u, subgroup_index() / ${TX}u % ${TY}u, subgroup_index() / ${TX * TY}u);
}

fn multiply(t: Tile, thread: u32, base: u32) {
    let own: vec3u = place();
    // The strides of A's tile, in f16.
    #let ALONG_M = A_TRANSPOSED ? 1 : 8 * A_PITCH, ALONG_K = A_TRANSPOSED ? 8 * A_PITCH : 1
    let at_a: u32 = base + own.y * ${TM * ALONG_M / 8}u + own.z * ${DEPTH * FK * ALONG_K / 8}u;
    let at_b: u32 = base + ${B_START}u + own.z * ${DEPTH * FK * B_PITCH}u + own.x * ${TN / 8}u;
    #for d in 0..TAPS * DEPTH
        #let tap = d / DEPTH, k = d % DEPTH * FK
        #for j in 0..TN / FN
            var b${d}_${j}: fragment_b;
            fragment_load(b${d}_${j}, tile, at_b + ${(tap * BK + k) * B_PITCH + j * FN / 8}u, ${B_PITCH}u);
        #end
        #for i in 0..TM / FM
            var a${d}_${i}: fragment_a;
            fragment_load${A_TRANSPOSED ? "_columns" : ""}(a${d}_${i}, tile, at_a + ${((i * FM + tap) * ALONG_M + k * ALONG_K) / 8}u, ${A_PITCH}u);
            #for j in 0..TN / FN
                sum${i}_${j} = fragment_multiply(a${d}_${i}, b${d}_${j}, sum${i}_${j});
            #end
        #end
    #end
}

fn run(group: u32, thread: u32) {
    #if CONDITIONAL
        if (only_if[0] == 0u) { return; }
    #end
    let t: Tile = tile_of(group);
    #if PREFETCHES
        prefetch(group, thread);
    #end
    #for i in 0..TM / FM
        #for j in 0..TN / FN
            sum${i}_${j} = fragment_sum(0.0);
        #end
    #end
    #include kernels/gemm/k_loop
    // Which thread holds which element of a fragment is not defined, so the epilogue reads them from workgroup memory.
    let own: vec3u = place();
    let at: u32 = (own.z * ${SUM_ROWS}u + own.y * ${FM}u) * ${SUM_PITCH}u + own.x * ${TN / 4}u;
    for (var strip: u32 = 0u; strip < ${TM / FM}u; strip++) {
        workgroupBarrier();
        #for i in 0..TM / FM
            if (strip == ${i}u) {
                #for j in 0..TN / FN
                    fragment_store(sum${i}_${j}, tile, at + ${j * FN / 4}u, ${SUM_PITCH}u);
                #end
            }
        #end
        workgroupBarrier();
        finish_shared_sums(t, thread, strip * ${FM}u);
    }
    #if PREFETCHES
        use_prefetched(thread);
    #end
}
