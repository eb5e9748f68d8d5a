// One step of every sequence: the recurrent product and the gates.
//
// A workgroup has UNITS units of BANDS * ROWS sequences, a tile small enough for a modest layer to fill a GPU. A thread
// has all the gates of one unit for ROWS sequences, over every SLICES-th quad of h. The slices meet in workgroup memory.
// The GRU that resets first takes two dispatches: PHASE 0 turns h into r h, and PHASE 1 reads that and updates h.
#include kernels/rnn/cell
#input source: vec4f
#output state: f32
#let REMEMBERS = CELL == "lstm" || PHASES == 2
#if REMEMBERS
    #output memory: f32
#end
#param tiles, bands: divisor
#param turn, units: u32
#let TILE = UNITS * BANDS, SLICES = THREADS / TILE, EACH = ceil_div(ROWS, SLICES)
#let FROM = PHASE * 2, TO = PHASE + 1 < PHASES ? 2 : GATES
#if SLICES > 1
    #shared partial: vec4f[${THREADS * ROWS}]
#end

fn old_state(at: u32) -> vec2f {
    #if PHASE == 1
        return vec2f(state[at], memory[at]);
    #elif CELL == "lstm"
        return vec2f(source[at >> 2u][at & 3u], memory[at]);
    #else
        return vec2f(source[at >> 2u][at & 3u], 0.0);
    #end
}

fn run(group: u32, thread: u32) {
    let outer: u32 = div_tiles(group);
    let direction: u32 = div_bands(outer);
    let unit: u32 = (group - outer * p.tiles) * ${UNITS}u + thread % ${UNITS}u;
    let top: u32 = ((outer - direction * p.bands) * ${BANDS}u + thread % ${TILE}u / ${UNITS}u) * ${ROWS}u;
    let slice: u32 = thread / ${TILE}u;
    let time: u32 = time_of(direction, p.turn);
    let quads: u32 = p.pitch >> 2u;

    // What the gates need is asked for first, since the projection may have to come from beyond the cache.
    let safe_unit: u32 = min(unit, p.size - 1u);
    let extra: vec4f = extras_of(direction, safe_unit);
    #for e in 0..EACH
        let row${e}: u32 = slice + ${e * SLICES}u;
        let sequence${e}: u32 = min(top + min(row${e}, ${ROWS - 1}u), p.batch - 1u);
        let at${e}: u32 = (direction * p.batch + sequence${e}) * p.pitch + safe_unit;
        let mine${e}: bool = row${e} < ${ROWS}u && top + row${e} < p.batch && unit < p.size;
        var a${e}: vec4f = vec4f(0.0);
        var old${e}: vec2f = vec2f(0.0);
        if (mine${e}) {
            a${e} = projection_of(time, sequence${e}, direction, unit);
            old${e} = old_state(at${e});
        }
    #end

    #for r in 0..ROWS
        let line${r}: u32 = (direction * p.batch + min(top + ${r}u, p.batch - 1u)) * quads;
        var u${r}: vec4f = vec4f(0.0);
    #end
    var k: u32 = slice;
    #for tail in 0..(UNROLL > 1 ? 2 : 1)
        #let AT_ONCE = tail ? 1 : UNROLL
        for (; k + ${(AT_ONCE - 1) * SLICES}u < quads; k += ${AT_ONCE * SLICES}u) {
            let first: u32 = (direction * quads + k) * ${GATES}u * p.units + unit;
            #for i in 0..AT_ONCE
                #for g in FROM..TO
                    let w${i}_${g}: vec4f = weights[first + ${i * SLICES * GATES + g}u * p.units];
                #end
                #for r in 0..ROWS
                    let h${i}_${r}: vec4f = source[line${r} + k + ${i * SLICES}u];
                #end
            #end
            #for i in 0..AT_ONCE
                #for r in 0..ROWS
                    #for g in FROM..TO
                        u${r}[${g}] = add_dot(w${i}_${g}, h${i}_${r}, u${r}[${g}]);
                    #end
                #end
            #end
        }
    #end
    #if SLICES > 1
        #for r in 0..ROWS
            partial[${r * THREADS}u + thread] = u${r};
        #end
        workgroupBarrier();
    #end

    #for e in 0..EACH
        if (mine${e}) {
            #if SLICES > 1
                var u: vec4f = vec4f(0.0);
                #for s in 0..SLICES
                    u += partial[row${e} * ${THREADS}u + ${s * TILE}u + thread % ${TILE}u];
                #end
            #else
                let u: vec4f = u${e};
            #end
            #if TAPE
                put_tape(tape_at(time, sequence${e}, direction, unit), ${FROM}u, ${TO}u, a${e}, u, extra, old${e});
            #end
            #if PHASE + 1 < PHASES
                let now: vec2f = reset(a${e}, u, old${e}.x);
            #else
                let running: bool = time < length_of(sequence${e});
                let now: vec2f = select(old${e}, advance(a${e}, u, extra, old${e}), running);
                put_output(time, sequence${e}, direction, unit, select(0.0, now.x, running));
            #end
            state[at${e}] = now.x;
            #if REMEMBERS
                memory[at${e}] = now.y;
            #end
        }
    #end
}
