// The loop along K, for the body of `run`. While multiply(t, thread, base) works on one step, the next PREFETCH_DEPTH
// steps are on their way from memory. With two BUFFERS of STEP units each, one barrier a step is enough.
// FETCH is a wgnn_fetch.
prepare(t, thread);
let last: u32 = (t.k_end - 1u) / ${BK}u * ${BK}u;
var base: u32 = 0u;
fetch0(t, thread, t.k);
#for set in 1..PREFETCH_DEPTH
    fetch${set}(t, thread, min(t.k + ${set * BK}u, last));
#end
for (var k: u32 = t.k; k < t.k_end; k += ${PREFETCH_DEPTH * BK}u) {
    #for set in 0..PREFETCH_DEPTH
        #if set > 0
            if (k + ${set * BK}u > last) {
                break;
            }
        #end
        stage${set}(thread, base);
        #if FETCH == "guarded"
            if (k + ${(set + PREFETCH_DEPTH) * BK}u <= last) {
                fetch${set}(t, thread, k + ${(set + PREFETCH_DEPTH) * BK}u);
            }
            workgroupBarrier();
        #elif FETCH == "early"
            fetch${set}(t, thread, min(k + ${(set + PREFETCH_DEPTH) * BK}u, last));
            workgroupBarrier();
        #else
            workgroupBarrier();
            fetch${set}(t, thread, min(k + ${(set + PREFETCH_DEPTH) * BK}u, last));
        #end
        multiply(t, thread, base);
        #if SUM == "vec4i" && !INT8
            end_step(t, k + ${set * BK}u);
        #end
        #if BUFFERS == 2
            base = ${STEP}u - base;
        #else
            workgroupBarrier();
        #end
    #end
}
