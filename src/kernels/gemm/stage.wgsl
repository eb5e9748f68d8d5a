// Moving a step's tiles from memory into registers, and from there into `tile`, in units of 16 bytes: WIDTH elements.
// Both lie row by row. A thread keeps to one column of units, and takes every so many rows. With WIDEN, a unit of f16
// becomes two of f32, and only on its way into `tile`: converting it sooner would mean waiting for the fetch.
#let UNIT = WIDTH == 4 ? "vec4f" : "vec4u", KIND = INT8 ? "words" : WIDTH == 8 ? "f16x8" : "quad"
// A unit of A takes so many LOADS, which are then joined.
#let LOADS = a_MODE == "f16x8" || a_MODE == "i8x16" ? 1 : WIDTH / 4, JOIN = LOADS == 2 ? "joined" : UNIT
#if LOADS == 2 && a_TYPE == "f16" && a_MODE == "vector"
    fn joined(low: vec4h, high: vec4h) -> vec4u {
        return vec4u(bitcast<u32>(low.xy), bitcast<u32>(low.zw), bitcast<u32>(high.xy), bitcast<u32>(high.zw));
    }
#elif LOADS == 2
    #include kernels/tensor/watch
    fn joined(low: vec4f, high: vec4f) -> vec4u { return pack_f16x8(watched(low), watched(high)); }
#end
#let AFFINE = PROLOGUE == 1, DEPTHWISE = PROLOGUE > 1
#let A_ROWS = A_TRANSPOSED ? BK : BM, A_ACROSS = (A_TRANSPOSED ? BM : BK) / WIDTH
#let A_DOWN = THREADS / A_ACROSS, A_SLOTS = ceil_div(A_ROWS, A_DOWN), STAGES_B = B_LOADER == "floats" || B_LOADER == "packed"
// A row of B is B_DEEP along K, and a unit B_WIDTH along N.
#let B_DEEP = INT8 ? 4 : 1, B_WIDTH = WIDTH / B_DEEP, B_ROWS = BK / B_DEEP
#let B_ACROSS = BN / B_WIDTH, B_DOWN = STAGES_B ? THREADS / B_ACROSS : 1, B_SLOTS = ceil_div(TAPS * B_ROWS, B_DOWN)

#for i in 0..A_SLOTS
    var<private> row${i}: Row;
#end

fn put(thread: u32, row: u32, across: u32, unit: ${UNIT}) {
    #if WIDEN
        // Four threads in eight store their second half first, so that all eight reach different banks.
        let turn: u32 = thread / 4u % 2u;
        let halves: vec4u = select(unit, unit.zwxy, turn == 1u);
        tile[row + 2u * across + turn] = vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y));
        tile[row + 2u * across + 1u - turn] = vec4f(unpack2x16float(halves.z), unpack2x16float(halves.w));
    #elif WIDTH == 16 && FK == 8
        tile[2u * (row + across)] = unit.xy;
        tile[2u * (row + across) + 1u] = unit.zw;
    #else
        tile[row + across] = unit;
    #end
}

// Where a tile has fewer units than there are threads, the surplus threads repeat the loads and skip the stores.
fn prepare(t: Tile, thread: u32) {
    #for i in 0..(A_TRANSPOSED ? 0 : A_SLOTS)
        row${i} = row_of(t, min(thread / ${A_ACROSS}u + ${i * A_DOWN}u, ${BM - 1}u));
    #end
}

// Each of the PREFETCH_DEPTH steps in flight has its own set of registers.
#for set in 0..PREFETCH_DEPTH
    #for i in 0..A_SLOTS
        var<private> held_a${set}_${i}: ${UNIT};
    #end
    #for i in 0..AFFINE * WIDTH / 4
        var<private> held_affine${set}_${i}: Affine;
    #end
    #if DEPTHWISE
        var<private> held_k${set}: u32 = 0u;
        #include kernels/gemm/stage_depthwise SET = set
    #end
    #if STAGES_B
        #include kernels/gemm/stage_${B_LOADER} SET = set
    #end

    fn fetch${set}(t: Tile, thread: u32, k: u32) {
        #for load in 0..LOADS
            let column${load}: Column = a_column(k + thread % ${A_ACROSS}u * ${WIDTH}u + ${4 * load}u);
        #end
        #for i in 0..AFFINE * WIDTH / 4
            held_affine${set}_${i} = fetch_affine(column0.k + ${4 * i}u);
        #end
        #if DEPTHWISE
            held_k${set} = column0.k;
        #end
        #for i in 0..(DEPTHWISE ? 0 : A_SLOTS)
            held_a${set}_${i} = ${JOIN}(
                #for load in 0..LOADS
                    #if A_TRANSPOSED
                        ${load ? "," : ""} fetch_transposed(t, k + min(thread / ${A_ACROSS}u + ${i * A_DOWN}u, ${BK - 1}u),
                                                            thread % ${A_ACROSS}u * ${WIDTH}u + ${4 * load}u)
                    #else
                        ${load ? "," : ""} fetch_a(row${i}, column${load})
                    #end
                #end
            );
        #end
        #if STAGES_B
            fetch_b${set}(t, thread, k / ${B_DEEP}u, lane_of(t, thread % ${B_ACROSS}u * ${B_WIDTH}u, ${B_WIDTH}u));
        #end
    }

    fn stage${set}(thread: u32, base: u32) {
        #if DEPTHWISE
            convolve${set}(held_k${set});
        #end
        #for i in 0..A_SLOTS
            #if AFFINE
                held_a${set}_${i} = activated_${KIND}(held_a${set}_${i}, held_affine${set}_0 ${WIDTH == 8 ? ", held_affine${set}_1" : ""});
            #end
            #let ROWS_LEFT = min(A_DOWN, A_ROWS - i * A_DOWN)
            if (${ROWS_LEFT * A_ACROSS == THREADS ? "true ||" : ""} thread < ${ROWS_LEFT * A_ACROSS}u) {
                put(thread, base + thread / ${A_ACROSS}u * ${A_PITCH}u + ${i * A_DOWN * A_PITCH}u, thread % ${A_ACROSS}u, held_a${set}_${i});
            }
        #end
        #if STAGES_B
            stage_b${set}(thread, base);
        #end
    }
#end
