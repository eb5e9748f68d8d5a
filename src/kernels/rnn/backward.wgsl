// One step back through the gates, for one unit of one sequence in each thread. backward.c describes the buffers.
// The GRU that resets first takes two: PHASE 0 gives the gradients of z and n, and PHASE 1 that of r.
#include kernels/tensor/functions
#include kernels/rnn/sequences
#output tape: f32
#output gates: f32
#output flow: f32
#if HAS_DY
    #include kernels/tensor/input NAME = "dy"
    #param dy_stride0, dy_stride1, dy_stride2, dy_stride3: u32
#end
#param units: divisor
#param items, turn: u32
#let FROM = CELL == "gru_reset_first" && PHASE == 0, TO = PHASE == 1 ? 1 : GATES

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let line: u32 = div_units(item);
    let unit: u32 = item - line * p.units;
    let direction: u32 = div_batch(line);
    let sequence: u32 = line - direction * p.batch;
    let time: u32 = time_of(direction, p.steps - 1u - p.turn);
    let running: bool = time < length_of(sequence);
    let at: u32 = tape_at(time, sequence, direction, unit);
    let plane: u32 = p.batch * p.pitch;
    let in_flow: u32 = direction * ${GATES + 2}u * plane + sequence * p.pitch + unit;
    let in_gates: u32 = direction * ${GATES}u * plane + sequence * p.pitch + unit;

    var sums: vec4f = vec4f(0.0);
    #for g in 0..GATES
        sums[${g}] = tape[at + p.block${g}];
    #end
    let kept: f32 = tape[at + ${GATES}u * p.size];
    let old_h: f32 = tape[at + ${GATES + 1}u * p.size];
    let gate: vec4f = sigmoid_f32(sums);
    let slope: vec4f = sigmoid_slope_f32(sums);
    var later: vec2f = vec2f(0.0, flow[in_flow + ${GATES + 1}u * plane]); // The gradients of this step's h and c.
    #for g in 0..GATES + 1
        later.x += flow[in_flow + ${g}u * plane];
    #end
    var dh: f32 = later.x;
    #if HAS_DY
        dh += dy_get(time * p.dy_stride0 + sequence * p.dy_stride1 + direction * p.dy_stride2 + unit * p.dy_stride3);
    #end

    // d is the gradient of the sums, and `earlier` what reaches the old state other than through the weights.
    #if CELL == "lstm"
        let candidate: f32 = tanh_f32(sums).z;
        let c: vec4f = vec4f(gate.y * kept + gate.x * candidate);
        let dc: f32 = later.y + dh * gate.w * tanh_slope_f32(c).x;
        var d: vec4f = vec4f(dc * candidate * slope.x, dc * kept * slope.y, dc * gate.x * tanh_slope_f32(sums).z,
                             dh * tanh_f32(c).x * slope.w);
        let earlier: vec2f = vec2f(0.0, dc * gate.y);
    #elif GATES == 1
        var d: vec4f = ${CELL == "relu" ? "relu_gradient_f32(sums, vec4f(dh))" : "dh * tanh_slope_f32(sums)"};
        let earlier: vec2f = vec2f(0.0);
    #elif PHASE == 0
        let argument: vec4f = vec4f(sums.z ${CELL == "gru" ? "+ gate.x * kept" : ""});
        let dn: f32 = dh * sigmoid_f32(-sums).y * tanh_slope_f32(argument).x;
        var d: vec4f = vec4f(dn * kept * slope.x, dh * (old_h - tanh_f32(argument).x) * slope.y, dn, dn * gate.x);
        let earlier: vec2f = vec2f(dh * gate.y, 0.0);
    #else
        let d_reset_h: f32 = flow[in_flow + 2u * plane];
        var d: vec4f = vec4f(d_reset_h * old_h * slope.x, 0.0, d_reset_h * gate.x, gate.x * old_h);
    #end
    d = select(vec4f(0.0), d, running);

    #for g in FROM..TO
        tape[at + p.block${g}] = d[${g}];
        gates[in_gates + div_units(p.block${g}) * plane] = d[${CELL == "gru" && g == 2 ? 3 : g}];
    #end
    #if CELL == "gru" || PHASE == 1
        tape[at + 3u * p.size] = d.w;
    #end
    #if PHASE == 1
        flow[in_flow + 2u * plane] = d.z;
    #else
        flow[in_flow + ${GATES}u * plane] = select(later.x, earlier.x, running);
        flow[in_flow + ${GATES + 1}u * plane] = select(later.y, earlier.y, running);
    #end
}
