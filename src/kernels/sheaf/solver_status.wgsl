// The words of a wgnn_solver_status, and the stages of wgnn_solver_stage.
#output status: f32
const STOPPED: u32 = 0u;
const ITERATIONS: u32 = 1u;
const MAX_ITERATIONS: u32 = 2u;
const TOLERANCE: u32 = 3u;
const NOISE: u32 = 4u;
const ALPHA: u32 = 5u;
const BETA: u32 = 6u;
const LAST: u32 = 7u;
const FIRST_SQUARES: u32 = 8u;
const SQUARES: u32 = 9u;

#param stage: u32
const START: u32 = 0u;
const CURVATURE: u32 = 1u;
const ADVANCE: u32 = 2u;
const NEW_DIRECTION: u32 = 3u;
const DIFFUSE: u32 = 4u;

// The sum over the workgroup, for thread 0.
#shared sums: vec4f[${THREADS}]
fn group_sum(mine: vec4f, thread: u32) -> vec4f {
    sums[thread] = mine;
    for (var half_way: u32 = ${THREADS / 2}u; half_way > 0u; half_way = half_way >> 1u) {
        workgroupBarrier();
        if (thread < half_way) { sums[thread] += sums[thread + half_way]; }
    }
    return select(vec4f(0.0), sums[thread], thread == 0u);
}
