// One workgroup runs one direction of one sequence from end to end.
//
// A thread owns one unit's weights for a slice of DEPTH quads of h, so a whole subgroup reads the same element of h at
// a time. The first HELD of its vectors stay in registers; the rest come through the cache at every step. The threads
// of slice 0 add the slices up and keep the state.
#include kernels/rnn/cell
#output state: f32
#if CELL == "lstm"
    #output memory: f32
#end
#if STAGED
    #param stage_start, stage_end: u32
#end
#let SLICES = THREADS / UNITS, START = STAGED ? "p.stage_start" : "0u", END = STAGED ? "p.stage_end" : "p.steps"
#shared hidden: f32[${max(UNITS, SLICES * DEPTH * 4)}]
#shared partial: vec4f[${THREADS}]

fn run(group: u32, thread: u32) {
    let direction: u32 = div_batch(group);
    let sequence: u32 = group - direction * p.batch;
    let slice: u32 = thread / ${UNITS}u;
    let first: u32 = (direction * ${SLICES}u + slice) * ${DEPTH * GATES * UNITS}u + thread % ${UNITS}u;
    #for i in 0..HELD
        let w${i}: vec4f = weights[first + ${i * UNITS}u];
    #end

    let owner: bool = thread < p.size;
    let count: u32 = length_of(sequence);
    var now: vec2f = vec2f(0.0);
    var a: vec4f = vec4f(0.0);
    var extra: vec4f = vec4f(0.0);
    if (owner) {
        now.x = state[group * p.pitch + thread];
        #if CELL == "lstm"
            now.y = memory[group * p.pitch + thread];
        #end
        a = projection_of(time_of(direction, ${START}), sequence, direction, thread);
        extra = extras_of(direction, thread);
    }
    for (var i: u32 = thread; i < ${max(UNITS, SLICES * DEPTH * 4)}u; i += ${THREADS}u) {
        hidden[i] = select(0.0, now.x, i == thread);
    }

    for (var turn: u32 = ${START}; turn < ${END}; turn++) {
        #for phase in 0..PHASES
            workgroupBarrier();
            var u${phase}: vec4f = vec4f(0.0);
            #for k in 0..DEPTH
            {
                let at: u32 = slice * ${DEPTH * 4}u + ${k * 4}u;
                let h: vec4f = vec4f(hidden[at], hidden[at + 1u], hidden[at + 2u], hidden[at + 3u]);
                #let FROM = phase * 2, TO = phase + 1 < PHASES ? 2 : GATES
                #for g in FROM..TO
                    #let I = k * GATES + g
                    #if I < HELD
                        u${phase}[${g}] = add_dot(w${I}, h, u${phase}[${g}]);
                    #else
                        u${phase}[${g}] = add_dot(weights[first + ${I * UNITS}u], h, u${phase}[${g}]);
                    #end
                #end
            }
            #end
            if (slice != 0u) { partial[thread] = u${phase}; }
            workgroupBarrier();
            if (owner) {
                #for s in 1..SLICES
                    u${phase} += partial[${s * UNITS}u + thread];
                #end
                #if TAPE
                    put_tape(tape_at(time_of(direction, turn), sequence, direction, thread), ${phase * 2}u,
                             ${phase + 1 < PHASES ? 2 : GATES}u, a, u${phase}, extra, now);
                #end
                #if phase + 1 < PHASES
                    let halfway: vec2f = reset(a, u0, now.x);
                    hidden[thread] = halfway.x;
                    now.y = halfway.y;
                #else
                    let time: u32 = time_of(direction, turn);
                    now = select(now, advance(a, u${phase}, extra, now), time < count);
                    hidden[thread] = now.x;
                    put_output(time, sequence, direction, thread, select(0.0, now.x, time < count));
                    // Asked for a whole product before it is needed.
                    a = projection_of(time_of(direction, min(turn + 1u, p.steps - 1u)), sequence, direction, thread);
                #end
            }
        #end
    }

    if (owner) {
        state[group * p.pitch + thread] = now.x;
        #if CELL == "lstm"
            memory[group * p.pitch + thread] = now.y;
        #end
    }
}
