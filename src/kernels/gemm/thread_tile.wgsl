// A thread's TM by TN sums in registers, and their way to the sink. With TY by TX threads to a slice, thread (y, x) has
// the rows y + i TY and the vectors x + j TX, so that neighbouring threads touch neighbouring memory.
// Where A is transposed, rows too come in fours, and the vectors that a thread holds of A run along them.
#let VECTORS = TN / 4
#for i in 0..TM
    #for j in 0..VECTORS
        var<private> sum${i}_${j}: vec4f = vec4f(0.0);
    #end
#end

// f32 adds up 256 products of bytes exactly. Where the sums have to be exact, they move into integers that often:
// end_step follows the step that starts at k.
#let EXACT = SUM == "vec4i", TOTAL = EXACT ? "whole" : "sum"
#for i in 0..TM * EXACT
    #for j in 0..VECTORS
        var<private> whole${i}_${j}: vec4i = vec4i(0i);
    #end
#end

fn end_step(t: Tile, k: u32) {
    #if EXACT
        if ((k + ${BK}u) % 256u < ${BK}u || k + ${BK}u >= t.k_end) {
            #for i in 0..TM
                #for j in 0..VECTORS
                    whole${i}_${j} += vec4i(sum${i}_${j});
                    sum${i}_${j} = vec4f(0.0);
                #end
            #end
        }
    #end
}

fn own_row(y: u32, i: u32) -> u32 {
    #if A_TRANSPOSED
        return (y + i / 4u * ${TY}u) * 4u + i % 4u;
    #else
        return y + i * ${TY}u;
    #end
}

#if LOCAL_SPLIT_K > 1
    #include kernels/gemm/shared_sums ROWS = BM, PITCH = SUM_PITCH, RUN = BM, SPACING = 0, CAST = EXACT ? "bitcast<vec4i>" : "vec4f"
    fn deliver(t: Tile, thread: u32, slice: u32, y: u32, x: u32) {
        workgroupBarrier();
        #for i in 0..TM
            #for j in 0..VECTORS
                tile[(slice * ${BM}u + own_row(y, ${i}u)) * ${SUM_PITCH}u + x + ${j * TX}u] =
                    ${INT8 ? "bitcast<vec4u>" : EXACT ? "bitcast<vec4f>" : ""}(${TOTAL}${i}_${j});
            #end
        #end
        workgroupBarrier();
        finish_shared_sums(t, thread, 0u);
    }
#else
    // The loop stays rolled, since a copy of the epilogue for every sum takes ten times as long to compile.
    // A trip takes enough rows to keep several of the epilogue's loads in flight.
    #let ROWS = min(TM, max(1, IN_FLIGHT / VECTORS))
    fn deliver(t: Tile, thread: u32, slice: u32, y: u32, x: u32) {
        for (var first: u32 = 0u; first < ${TM}u; first += ${ROWS}u) {
            #for i in 0..ROWS
                #for j in 0..VECTORS
                    var v${i}_${j}: ${SUM} = ${TOTAL}${i}_${j};
                #end
            #end
            #for trip in 1..TM / ROWS
                if (first == ${trip * ROWS}u) {
                    #for i in 0..ROWS
                        #for j in 0..VECTORS
                            v${i}_${j} = ${TOTAL}${trip * ROWS + i}_${j};
                        #end
                    #end
                }
            #end
            #for i in 0..ROWS
                #for j in 0..VECTORS
                    let finished${i}_${j}: ${out_TYPE == "i32" ? "vec4i" : "vec4f"} =
                        finish_in(t, own_row(y, first + ${i}u), (x + ${j * TX}u) * 4u, v${i}_${j});
                #end
            #end
            #for i in 0..ROWS
                #for j in 0..VECTORS
                    store_in(t, own_row(y, first + ${i}u), (x + ${j * TX}u) * 4u, finished${i}_${j});
                #end
            #end
        }
    }
#end
