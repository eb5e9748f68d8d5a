// allreduce_NAME merges the first FIELDS fields of the states of a problem's WIDTH threads with merge_MERGE, and
// gives each the result. All the threads of the workgroup call it, once.
#include kernels/reduce/states
#let SIDE = THREADS / WIDTH
// A problem's threads are APART from each other, and NEAR of them share a subgroup.
#let APART = INNER ? 1 : SIDE, NEAR = max(min(SUBGROUP / APART, WIDTH), 1), FAR = WIDTH / NEAR
#let CELL = INNER ? "f32" : "vec4f", PART = INNER ? ".x" : ""

#if FAR > 1
    #for f in 0..FIELDS
        #shared ${NAME}_cells${f}: ${CELL}[${SIDE * FAR}]
    #end
    fn ${NAME}_cell(s: Role, slot: u32) -> u32 { return s.side * ${INNER ? FAR : 1}u + slot * ${APART}u; }
    fn ${NAME}_put(s: Role, slot: u32, v: State) {
        #for f in 0..FIELDS
            ${NAME}_cells${f}[${NAME}_cell(s, slot)] = v.${f == 0 ? "a" : f == 1 ? "b" : f == 2 ? "c" : "n"}${PART};
        #end
    }
    fn ${NAME}_get(s: Role, slot: u32) -> State {
        var v: State = plain(vec4f(0.0));
        #for f in 0..FIELDS
            v.${f == 0 ? "a" : f == 1 ? "b" : f == 2 ? "c" : "n"} = vec4f(${NAME}_cells${f}[${NAME}_cell(s, slot)]);
        #end
        return v;
    }
    fn ${NAME}_collect(s: Role, first: u32, step: u32, count: u32) -> State {
        var v: State = ${NAME}_get(s, first);
        for (var i: u32 = 1u; i < count; i++) {
            v = merge_${MERGE}(v, ${NAME}_get(s, first + i * step));
        }
        return v;
    }
#end

fn allreduce_${NAME}(s: Role, own: State) -> State {
    var v: State = own;
    #if INNER && LANES_DIFFER
        v = merge_${MERGE}(v, State(v.a.yxwz, v.b.yxwz, v.c.yxwz, v.n.yxwz));
        v = merge_${MERGE}(v, State(v.a.zwxy, v.b.zwxy, v.c.zwxy, v.n.zwxy));
        v = State(v.a.xxxx, v.b.xxxx, v.c.xxxx, v.n.xxxx);
    #end
    #if NEAR > 1
        for (var mask: u32 = ${APART}u; mask < ${APART * NEAR}u; mask *= 2u) {
            var other: State = v;
            #for f in 0..FIELDS
                #let FIELD = f == 0 ? "a" : f == 1 ? "b" : f == 2 ? "c" : "n"
                other.${FIELD} = vec4f(subgroupShuffleXor(v.${FIELD}${PART}, mask));
            #end
            v = merge_${MERGE}(v, other);
        }
    #end
    #if FAR > 1
        if (s.rank % ${NEAR}u == 0u) {
            ${NAME}_put(s, s.rank / ${NEAR}u, v);
        }
        workgroupBarrier();
        #if FAR > 8
            if (s.rank < 8u) {
                ${NAME}_put(s, s.rank, ${NAME}_collect(s, s.rank, 8u, ${FAR / 8}u));
            }
            workgroupBarrier();
        #end
        v = ${NAME}_collect(s, 0u, 1u, ${min(FAR, 8)}u);
    #end
    return v;
}
