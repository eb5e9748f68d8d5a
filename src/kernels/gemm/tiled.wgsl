// The f32 main loop: tiles pass through workgroup memory, and each thread multiplies TM rows by TN columns.
// With LOCAL_SPLIT_K, each slice of threads takes its share of every step's depth, and their sums meet at the end.
// With INT8 a word of four bytes along K takes the place of each float, and their dot product that of a multiplication.
#let TX = BN / TN, TY = BM / TM, DEPTH = BK / (INT8 ? 16 : 4) / LOCAL_SPLIT_K, FOUR = INT8 ? "vec4u" : "vec4f"
#shared tile: ${FOUR}[${SHARED_SIZE}]
#include kernels/gemm/tile
#include kernels/gemm/stage WIDTH = INT8 ? 16 : b_MODE == "f16x8" ? 8 : 4, WIDEN = b_MODE == "f16x8"
#include kernels/gemm/thread_tile IN_FLIGHT = 8

// 32 threads cover 4 by 8 (or 8 by 4), with the lowest bit going down. NVIDIA serves a 16-byte read in two cycles
// rather than four when threads 1 or 2 apart share addresses, and this gives that to both operands.
#let LX = min(TX, 8), LY = min(TY, 32 / LX)
fn place(thread: u32) -> vec3u {
    let within: u32 = thread % ${TX * TY}u;
    let block: u32 = within / ${LX * LY}u;
    return vec3u(block % ${TX / LX}u * ${LX}u + within / 2u % ${LX}u,
                 block / ${TX / LX}u * ${LY}u + within / ${2 * LX}u % ${LY / 2}u * 2u + within % 2u,
                 thread / ${TX * TY}u);
}

fn dots(a: u32, b: vec4u) -> vec4i {
    return vec4i(dot4I8Packed(a, b.x), dot4I8Packed(a, b.y), dot4I8Packed(a, b.z), dot4I8Packed(a, b.w));
}

fn multiply(t: Tile, thread: u32, base: u32) {
    let own: vec3u = place(thread);
    // The bounds change nothing, but let a driver drop the clamp that WebGPU puts on every index.
    #let BY_Y = A_TRANSPOSED ? 1 : A_PITCH, BY_SLICE = A_TRANSPOSED ? DEPTH * 4 * A_PITCH : DEPTH
    let at_a: u32 = min(base + own.y * ${BY_Y}u + own.z * ${BY_SLICE}u,
                        ${(BUFFERS - 1) * STEP + (TY - 1) * BY_Y + (LOCAL_SPLIT_K - 1) * BY_SLICE}u);
    let at_b: u32 = min(base + own.z * ${DEPTH * 4 * B_PITCH}u + own.x,
                        ${(BUFFERS - 1) * STEP + (LOCAL_SPLIT_K - 1) * DEPTH * 4 * B_PITCH + TX - 1}u);
    #for d in 0..DEPTH
        #for i in 0..TM
            let a${d}_${i}: ${FOUR} = tile[at_a + ${A_TRANSPOSED ? (d * 4 + i % 4) * A_PITCH + i / 4 * TY : i * TY * A_PITCH + d}u];
        #end
        #for c in 0..4
            #for j in 0..TN / 4
                let b${d}_${c}_${j}: ${FOUR} = tile[at_b + ${B_START + (d * 4 + c) * B_PITCH + j * TX}u];
            #end
            #for i in 0..TM
                #for j in 0..TN / 4
                    #if INT8
                        whole${i}_${j} += dots(a${d}_${i}[${c}], b${d}_${c}_${j});
                    #else
                        sum${i}_${j} = fma(vec4f(a${d}_${A_TRANSPOSED ? i / 4 * 4 + c : i}[${A_TRANSPOSED ? i % 4 : c}]), b${d}_${c}_${j}, sum${i}_${j});
                    #end
                #end
            #end
        #end
    #end
}

fn run(group: u32, thread: u32) {
    #if CONDITIONAL
        if (only_if[0] == 0u) { return; }
    #end
    let t: Tile = tile_of(group);
    let own: vec3u = place(thread);
    #for j in 0..INT8 * TN / 4
        let start${j}: vec4i = first_sums(t, (own.x + ${j * TX}u) * 4u, t.k + own.z == 0u);
        #for i in 0..TM
            whole${i}_${j} = start${j};
        #end
    #end
    #include kernels/gemm/k_loop
    deliver(t, thread, own.z, own.y, own.x);
}
