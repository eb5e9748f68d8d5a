// The walk along K, for the body of `run`. While multiply(base) works on one step, the next is on its way from memory.
// With two BUFFERS of STEP units each, one barrier a step is enough.
prepare(t, thread);
fetch(t, thread, t.k);
stage(thread, 0u);
workgroupBarrier();
var base: u32 = 0u;
#if OPTION / 2 % 2
for (var k: u32 = t.k; k < t.k_end; k += ${BK}u) {
    fetch(t, thread, min(k + ${BK}u, (t.k_end - 1u) / ${BK}u * ${BK}u));
    multiply(thread, base);
    #if BUFFERS == 2
        base = ${STEP}u - base;
    #else
        workgroupBarrier();
    #end
    stage(thread, base);
    workgroupBarrier();
}
#else
for (var k: u32 = t.k + ${BK}u; true; k += ${BK}u) {
    if (k < t.k_end) {
        fetch(t, thread, k);
    }
    multiply(thread, base);
    if (k >= t.k_end) {
        break;
    }
    #if BUFFERS == 2
        base = ${STEP}u - base;
    #else
        workgroupBarrier();
    #end
    stage(thread, base);
    workgroupBarrier();
}
#end
