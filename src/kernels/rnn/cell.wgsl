// What the two recurrent kernels share: the inputs of one unit, its gates, and its output.
// A vec4f of gates holds i, f, g, o or r, z, n. A state is vec2f(h, c).
#include kernels/tensor/functions
#include kernels/rnn/sequences
#input projected: f32
#input weights: vec4f
#param coupled: u32
#param clip: f32
#if EXTRAS
    #input extras: f32
#end
#if TAPE
    #output tape: f32
#end
#if OUTPUTS
    #include kernels/tensor/output NAME = "y"
    #param y_stride0, y_stride1, y_stride2, y_stride3: u32
#end

fn projection_of(time: u32, sequence: u32, direction: u32, unit: u32) -> vec4f {
    let at: u32 = ((time * p.batch + sequence) * p.directions + direction) * ${GATES}u * p.size + unit;
    var a: vec4f = vec4f(0.0);
    #for g in 0..GATES
        a[${g}] = projected[at + p.block${g}];
    #end
    return a;
}

// The LSTM's peepholes, or the one bias of the GRU that cannot be added to the projection.
fn extras_of(direction: u32, unit: u32) -> vec4f {
    var e: vec4f = vec4f(0.0);
    #for i in 0..EXTRAS
        e[${i}] = extras[(direction * ${EXTRAS}u + ${i}u) * p.size + unit];
    #end
    return e;
}

fn put_output(time: u32, sequence: u32, direction: u32, unit: u32, h: f32) {
    #if OUTPUTS
        y_set(time * p.y_stride0 + sequence * p.y_stride1 + direction * p.y_stride2 + unit * p.y_stride3, h);
    #end
}

#if TAPE
    // Of the gates, keeps those from `first` up to `end`. The other arguments are those of `advance`.
    fn put_tape(at: u32, first: u32, end: u32, a: vec4f, u: vec4f, extra: vec4f, old: vec2f) {
        #for g in 0..GATES
            if (first <= ${g}u && ${g}u < end) { tape[at + p.block${g}] = ${CELL == "gru" && g == 2 ? "a" : "(a + u)"}[${g}]; }
        #end
        tape[at + ${GATES}u * p.size] = ${CELL == "gru" ? "u.z + extra.x" : "old.y"};
        tape[at + ${GATES + 1}u * p.size] = old.x;
    }
#end

fn add_dot(w: vec4f, h: vec4f, sum: f32) -> f32 {
    return fma(w.w, h.w, fma(w.z, h.z, fma(w.y, h.y, fma(w.x, h.x, sum))));
}

fn bounded(x: f32) -> vec4f {
    #if CLIP
        return clip_f32(vec4f(x), vec4f(-p.clip), vec4f(p.clip));
    #else
        return vec4f(x);
    #end
}
#for i in 0..3
    fn activation${i}(x: vec4f) -> f32 {
        return ${FUNCTION${i}}_f32(x
            #for n in 0..NUMBERS${i}
                #param number${i}_${n}: f32
                , vec4f(p.number${i}_${n})
            #end
        ).x;
    }
#end
fn gate(x: f32) -> f32 { return activation0(bounded(x)); }
fn squash(x: f32) -> f32 { return activation1(bounded(x)); }

// The first half of a step of the GRU that resets first: r h, which the second product reads, and z, which takes the
// place of c until `advance`.
fn reset(a: vec4f, u: vec4f, h: f32) -> vec2f { return vec2f(gate(a.x + u.x) * h, gate(a.y + u.y)); }

// `a` is the projection of the input and `u` the recurrent product.
fn advance(a: vec4f, u: vec4f, extra: vec4f, old: vec2f) -> vec2f {
    var sum: vec4f = a + u;
    #if CELL == "lstm"
        #if EXTRAS
            sum += vec4f(extra.x * old.y, extra.z * old.y, 0.0, 0.0);
        #end
        let i: f32 = gate(sum.x);
        let c: f32 = select(gate(sum.y), 1.0 - i, p.coupled != 0u) * old.y + i * squash(sum.z);
        #if EXTRAS
            sum.w += extra.y * c;
        #end
        return vec2f(gate(sum.w) * activation2(vec4f(c)), c);
    #elif CELL == "gru"
        let z: f32 = gate(sum.y);
        return vec2f((1.0 - z) * squash(a.z + gate(sum.x) * (u.z + extra.x)) + z * old.x, 0.0);
    #elif CELL == "gru_reset_first"
        return vec2f((1.0 - old.y) * squash(sum.z) + old.y * old.x, 0.0);
    #elif CELL == "tanh"
        return vec2f(squash(sum.x), 0.0);
    #else
        return vec2f(relu_f32(bounded(sum.x)).x, 0.0);
    #end
}
