// The walk along K, for the body of `run`. While multiply(base) works on one step, the next AHEAD steps are on their way
// from memory. With two BUFFERS of STEP units each, one barrier a step is enough.
prepare(t, thread);
let last: u32 = (t.k_end - 1u) / ${BK}u * ${BK}u;
var base: u32 = 0u;
#if OPTION / 8 % 2
fetch0(t, thread, t.k);
stage0(thread, 0u);
#if OPTION % 2
if (t.k + ${BK}u < t.k_end) {
    fetch0(t, thread, t.k + ${BK}u);
}
#else
fetch0(t, thread, min(t.k + ${BK}u, last));
#end
workgroupBarrier();
for (var k: u32 = t.k; k < t.k_end; k += ${BK}u) {
    #if OPTION % 2
    if (k + ${BK}u < t.k_end) {
        stage0(thread, ${STEP}u - base);
        if (k + ${2 * BK}u < t.k_end) {
            fetch0(t, thread, k + ${2 * BK}u);
        }
    }
    #else
    stage0(thread, ${STEP}u - base);
    fetch0(t, thread, min(k + ${2 * BK}u, last));
    #end
    multiply(thread, base);
    base = ${STEP}u - base;
    workgroupBarrier();
}
#else
#for set in 0..AHEAD
    fetch${set}(t, thread, ${set ? "min(t.k + " : "(t.k + "}${set * BK}u${set ? ", last" : ""}));
#end
for (var k: u32 = t.k; k < t.k_end; k += ${AHEAD * BK}u) {
    #for set in 0..AHEAD
        #if set > 0
            if (k + ${set * BK}u > last) {
                break;
            }
        #end
        stage${set}(thread, base);
        #if OPTION / 2 % 2
        workgroupBarrier();
        #end
        #if OPTION % 2
        if (k + ${(set + AHEAD) * BK}u <= last) {
            fetch${set}(t, thread, k + ${(set + AHEAD) * BK}u);
        }
        #else
        fetch${set}(t, thread, min(k + ${(set + AHEAD) * BK}u, last));
        #end
        #if OPTION / 2 % 2 == 0
        workgroupBarrier();
        #end
        multiply(thread, base);
        #if BUFFERS == 2
            base = ${STEP}u - base;
        #else
            workgroupBarrier();
        #end
    #end
}
#end
