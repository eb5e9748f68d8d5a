// Finishing sums that wait in `tile`: for each of the LOCAL_SPLIT_K slices, ROWS rows that are PITCH vectors apart.
// They are rows of the workgroup's tile in runs of RUN, which start SPACING apart.
#let ACROSS = BN / 4, DOWN = THREADS / ACROSS, EACH = ceil_div(ROWS, DOWN)

fn finish_shared_sums(t: Tile, thread: u32, first_row: u32) {
    let across: u32 = thread % ${ACROSS}u;
    #for i in 0..EACH
        let down${i}: u32 = min(thread / ${ACROSS}u + ${i * DOWN}u, ${ROWS - 1}u);
        let row${i}_at: u32 = first_row + down${i} / ${RUN}u * ${SPACING}u + down${i} % ${RUN}u;
        var total${i}: ${SUM} = ${CAST}(tile[down${i} * ${PITCH}u + across]);
        #for slice in 1..LOCAL_SPLIT_K
            total${i} += ${CAST}(tile[down${i} * ${PITCH}u + across + ${slice * ROWS * PITCH}u]);
        #end
        let finished${i}: ${out_TYPE == "i32" ? "vec4i" : "vec4f"} = finish_in(t, row${i}_at, across * 4u, total${i});
    #end
    #for i in 0..EACH
        if (${(i + 1) * DOWN <= ROWS ? "true ||" : ""} thread / ${ACROSS}u + ${i * DOWN}u < ${ROWS}u) {
            store_in(t, row${i}_at, across * 4u, finished${i});
        }
    #end
}
