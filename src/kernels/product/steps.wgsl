// The walk along K, for the body of `run`. While multiply(base) works on one step, the next is on its way from memory.
// With two BUFFERS of STEP units each, one barrier a step is enough.
prepare(t, thread);
fetch(t, thread, t.k);
stage(thread, 0u);
workgroupBarrier();
var base: u32 = 0u;
#if OPTION / 16 % 2
let last: u32 = (t.k_end - 1u) / ${BK}u * ${BK}u;
fetch(t, thread, min(t.k + ${BK}u, last));
read0(0u);
for (var k: u32 = t.k; k < t.k_end; k += ${BK}u) {
    #for d in 0..DEPTH
        #if d == DEPTH - 1
            base = ${STEP}u - base;
            stage(thread, base);
            #if OPTION / 2 % 2
            fetch(t, thread, min(k + ${2 * BK}u, last));
            #else
            if (k + ${2 * BK}u < t.k_end) {
                fetch(t, thread, k + ${2 * BK}u);
            }
            #end
            workgroupBarrier();
        #end
        read${(d + 1) % DEPTH}(base);
        times${d}();
    #end
}
#elif OPTION / 8 % 2
if (t.k + ${BK}u < t.k_end) {
    fetch(t, thread, t.k + ${BK}u);
}
for (var k: u32 = t.k; k < t.k_end; k += ${BK}u) {
    #if OPTION / 2 % 2
    stage(thread, ${STEP}u - base);
    fetch(t, thread, min(k + ${2 * BK}u, (t.k_end - 1u) / ${BK}u * ${BK}u));
    #else
    if (k + ${BK}u < t.k_end) {
        stage(thread, ${STEP}u - base);
        if (k + ${2 * BK}u < t.k_end) {
            fetch(t, thread, k + ${2 * BK}u);
        }
    }
    #end
    multiply(thread, base);
    base = ${STEP}u - base;
    workgroupBarrier();
}
#elif OPTION / 2 % 2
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
