// The scalar work between the stages of solver_vectors.wgsl, in one workgroup, so that the host need not look at each
// iteration. For diffusion the first of the partials is the energy.
#include kernels/sheaf/solver_status
#include kernels/sheaf/order
#input partials: vec4f
#param count: u32
const CONVERGED: f32 = 1.0;
const GAVE_UP: f32 = 2.0;

fn diffuse(energy: f32) {
    let settled: bool = key_of(abs(energy - status[LAST])) < key_of(status[TOLERANCE]);
    if (status[ITERATIONS] > 0.0 && settled) {
        status[STOPPED] = CONVERGED;
    } else if (status[ITERATIONS] >= status[MAX_ITERATIONS]) {
        status[STOPPED] = GAVE_UP;
    } else {
        status[ITERATIONS] += 1.0;
    }
    status[LAST] = energy;
}

fn conjugate(sum: vec4f) {
    if (key_of(sum.x) == NOT_FINITE || key_of(sum.y) == NOT_FINITE || (p.stage == CURVATURE && sum.x <= 0.0)) {
        status[STOPPED] = GAVE_UP;
    } else if (p.stage == CURVATURE) {
        status[ALPHA] = status[LAST] / sum.x;
    } else {
        if (p.stage == ADVANCE) {
            status[BETA] = sum.x / status[LAST];
            status[ITERATIONS] += 1.0;
        }
        status[LAST] = sum.x;
        if (sum.z <= status[NOISE] || sqrt(sum.y) <= status[TOLERANCE] * sqrt(status[FIRST_SQUARES])) {
            status[STOPPED] = CONVERGED;
        } else if (status[ITERATIONS] >= status[MAX_ITERATIONS]) {
            status[STOPPED] = GAVE_UP;
        }
    }
}

fn run(group: u32, thread: u32) {
    var sum: vec4f = vec4f(0.0);
    for (var i: u32 = thread; i < p.count; i += ${THREADS}u) { sum += partials[i]; }
    sum = group_sum(sum, thread);
    if (thread != 0u) { return; }
    if (p.stage == START) { status[SQUARES] = sum.y; }
    if (status[STOPPED] != 0.0) { return; }
    if (p.stage == START) { status[FIRST_SQUARES] = sum.y; }
    if (p.stage == DIFFUSE) { diffuse(sum.x); } else { conjugate(sum); }
}
