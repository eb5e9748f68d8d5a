// The vector work of conjugate gradient and of diffusion. Each workgroup leaves its share of the inner products, for
// solver_scalars.wgsl. Nothing changes once that has stopped the iteration, or where a row is pinned.
#include kernels/sheaf/solver_status
#input pinned: u32
#input product: f32
// The states for diffusion. Conjugate gradient sums its steps apart from them, where the small ones are not lost.
#output x: f32
#if CONJUGATE
    #input diagonal: f32
    #output residual: f32
    #output direction: f32
    #output partials: vec4f
#end
#param count, preconditioned: u32
#param channels: divisor

#if CONJUGATE
    // The residual q against the preconditioned y, against itself, and against y as the diagonal would make it.
    fn visit(i: u32, row: u32, alpha: f32, beta: f32) -> vec4f {
        if (p.stage == CURVATURE) { return vec4f(direction[i] * product[i], 0.0, 0.0, 0.0); }
        var q: f32 = -product[i];
        if (p.stage != START) { q = residual[i]; }
        if (p.stage == ADVANCE) {
            x[i] += alpha * direction[i];
            q -= alpha * product[i];
        }
        let degree: f32 = diagonal[row];
        let scaled: f32 = q / select(1.0, degree, degree > 1e-37);
        let y: f32 = select(q, scaled, p.preconditioned != 0u);
        if (p.stage == NEW_DIRECTION) { direction[i] = y + beta * direction[i]; } else { residual[i] = q; }
        if (p.stage == START) { direction[i] = y; }
        return vec4f(q * y, q * q, q * scaled, 0.0);
    }
#end

fn run(group: u32, thread: u32) {
    let alpha: f32 = status[ALPHA];
    let beta: f32 = status[BETA];
    let count: u32 = select(0u, p.count, p.stage == START || status[STOPPED] == 0.0);
    var sum: vec4f = vec4f(0.0);
    for (var i: u32 = group * ${THREADS}u + thread; i < count; i += group_count() * ${THREADS}u) {
        let row: u32 = div_channels(i);
        let held: bool = ((pinned[row >> 5u] >> (row & 31u)) & 1u) != 0u;
        #if CONJUGATE
            if (p.stage == START) { x[i] = 0.0; }
            if (!held) { sum += visit(i, row, alpha, beta); } else if (p.stage == START) { direction[i] = 0.0; }
        #else
            if (!held) { x[i] -= alpha * product[i]; }
        #end
    }
    #if CONJUGATE
        if (p.stage != NEW_DIRECTION) {
            sum = group_sum(sum, thread);
            if (thread == 0u) { partials[group] = sum; }
        }
    #end
}
