// For the forms on tensor cores: moving QUERIES rows of q, or KEYS rows of k or v, from memory into registers, and from
// there into `tile` as f16. A row has q_UNITS, k_UNITS or v_UNITS units of 16 bytes, and one of padding, which puts the
// rows of a fragment in different banks. Key n goes to row key_place(n).
#include kernels/tensor/watch

#for i in 0..3
    #let NAME = i == 0 ? "q" : i == 1 ? "k" : "v", SIZE = i == 2 ? E : D, ROWS = i ? KEYS : QUERIES
    #let UNITS = ${NAME}_UNITS, LOADS = ceil_div(ROWS * UNITS, THREADS)
    // Features past the end are zero. So are such rows of v, where a weight of zero would not hide an infinity.
    // `inside`, a constant, says that there are no such rows.
    fn ${NAME}_halves(first: u32, row: u32, lane: u32, inside: bool) -> vec4u {
        let at: u32 = select(${NAME}_row(min(first + row, ${i ? "last_key()" : "p.queries - 1u"})),
                             ${NAME}_row(first) + row * p.${NAME}_stride${BATCH_AXES}, inside);
        #if NAME == "v"
            let end: u32 = select(0u, ${SIZE}u, inside || first + row < valid_keys());
        #else
            let end: u32 = ${SIZE}u;
        #end
        #if ${NAME}_MODE == "f16x8"
            var unit: vec4u = vec4u(0u);
            if (lane < end) { unit = ${NAME}_f16x8(at, lane); }
            return unit;
        #else
            let low: vec4f = ${NAME}_load(at, min(lane, ${(SIZE - 1) / 4 * 4}u));
            let high: vec4f = ${NAME}_load(at, min(lane + 4u, ${(SIZE - 1) / 4 * 4}u));
            return pack_f16x8(watched(select(vec4f(0.0), low, lane < end)), watched(select(vec4f(0.0), high, lane + 4u < end)));
        #end
    }
    #for n in 0..LOADS
        var<private> ${NAME}_next${n}: vec4u = vec4u(0u);
    #end
    // Where the threads cover whole rows, each keeps to one column.
    #let ROW = THREADS % UNITS ? "(thread + n * ${THREADS}u) / ${UNITS}u" : "thread / ${UNITS}u + n * ${THREADS / UNITS}u"
    fn ${NAME}_item(thread: u32, n: u32) -> vec2u { return vec2u(${ROW}, (thread + n * ${THREADS % UNITS}u) % ${UNITS}u); }
    fn ${NAME}_fetch(first: u32, thread: u32, inside: bool) {
        #for n in 0..LOADS
            let item${n}: vec2u = ${NAME}_item(thread, ${n}u);
            // Surplus threads repeat the last row, since the next may not be `inside`.
            let row${n}: u32 = ${(n + 1) * THREADS <= ROWS * UNITS ? "item${n}.x" : "min(item${n}.x, ${ROWS - 1}u)"};
            ${NAME}_next${n} = ${NAME}_halves(first, row${n}, 8u * item${n}.y, inside);
        #end
    }
    // Both steps in a loop, which takes few registers.
    fn ${NAME}_copy(first: u32, thread: u32, start: u32) {
        for (var item: u32 = thread; item < rolled(${ROWS * UNITS}u); item += ${THREADS}u) {
            let row: u32 = item / ${UNITS}u;
            tile[start + ${i ? "key_place" : ""}(row) * ${UNITS + 1}u + item % ${UNITS}u] = ${NAME}_halves(first, row, item % ${UNITS}u * 8u, false);
        }
    }
    fn ${NAME}_stage(thread: u32, start: u32) {
        #for n in 0..LOADS
            let item${n}: vec2u = ${NAME}_item(thread, ${n}u);
            if (${(n + 1) * THREADS <= ROWS * UNITS ? "true ||" : ""} item${n}.x < ${ROWS}u) {
                tile[start + ${i ? "key_place" : ""}(item${n}.x) * ${UNITS + 1}u + item${n}.y] = ${NAME}_next${n};
            }
        #end
    }
#end
