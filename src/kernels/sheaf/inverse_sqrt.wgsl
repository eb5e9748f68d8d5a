// The inverse square root of each node's block plus `shift` times the identity, by Jacobi rotations, a thread a node.
// `blocks` is destroyed.
#include kernels/sheaf/maps
#output blocks: f32
#output vectors: f32
#output out: f32
#param count, block_size: u32
#param shift: f32
#if STAGED
    #param stage_start, stage_end: u32
#end

// Clears element (i, j) of the block at `base`. False if it was negligible already.
fn rotate(base: u32, size: u32, i: u32, j: u32) -> bool {
    let ii: f32 = blocks[base + i * size + i];
    let jj: f32 = blocks[base + j * size + j];
    let ij: f32 = blocks[base + i * size + j];
    if (abs(ij) <= 3e-8 * sqrt(abs(ii)) * sqrt(abs(jj)) || abs(ij) <= 1e-18 * abs(jj - ii)) { return false; }
    let theta: f32 = 0.5 * (jj - ii) / ij;
    let t: f32 = select(1.0, -1.0, theta < 0.0) / (abs(theta) + sqrt(theta * theta + 1.0));
    let c: f32 = inverseSqrt(t * t + 1.0);
    let s: f32 = t * c;
    for (var k: u32 = 0u; k < size; k++) {
        let row: u32 = base + k * size;
        let v: vec2f = vec2f(vectors[row + i], vectors[row + j]);
        vectors[row + i] = c * v.x - s * v.y;
        vectors[row + j] = s * v.x + c * v.y;
        let a: vec2f = vec2f(blocks[row + i], blocks[row + j]);
        blocks[row + i] = c * a.x - s * a.y;
        blocks[row + j] = s * a.x + c * a.y;
        blocks[base + i * size + k] = c * a.x - s * a.y;
        blocks[base + j * size + k] = s * a.x + c * a.y;
    }
    blocks[base + i * size + i] = ii - t * ij;
    blocks[base + j * size + j] = jj + t * ij;
    blocks[base + i * size + j] = 0.0;
    blocks[base + j * size + i] = 0.0;
    return true;
}

fn run(group: u32, thread: u32) {
    let node: u32 = group * ${THREADS}u + thread;
    if (node >= p.count) { return; }
    let base: u32 = node * p.block_size;
    let size: u32 = node_span(node).y;
    for (var i: u32 = 0u; i < size${STAGED ? " && p.stage_start == 0u" : ""}; i++) {
        out[base + i] = sqrt(abs(blocks[base + i * size + i]));
        for (var j: u32 = 0u; j < size; j++) { vectors[base + i * size + j] = select(0.0, 1.0, i == j); }
    }
    var turned: bool = true;
    for (var sweep: u32 = ${STAGED ? "p.stage_start" : "0u"}; sweep < ${STAGED ? "p.stage_end" : SWEEPS}${STAGED ? "" : "u"} && turned; sweep++) {
        turned = false;
        for (var i: u32 = 0u; i < size; i++) {
            for (var j: u32 = i + 1u; j < size; j++) {
                if (rotate(base, size, i, j)) { turned = true; }
            }
        }
    }
    #if STAGED
        if (p.stage_end < ${SWEEPS}u) { return; }
    #end
    // An eigenvalue counts as zero if rounding could have made it from the coordinates that its vector mixes.
    for (var i: u32 = 0u; i < size; i++) {
        var mixed_size: f32 = 0.0;
        for (var k: u32 = 0u; k < size; k++) { mixed_size += abs(vectors[base + k * size + i]) * out[base + k]; }
        let found: f32 = blocks[base + i * size + i];
        let value: f32 = select(0.0, found, found > 5e-7 * mixed_size * mixed_size) + p.shift;
        blocks[base + i * size + i] = select(0.0, inverseSqrt(value), value > 1e-37);
    }
    for (var i: u32 = 0u; i < size; i++) {
        for (var j: u32 = 0u; j < size; j++) {
            var sum: f32 = 0.0;
            for (var k: u32 = 0u; k < size; k++) {
                sum += vectors[base + i * size + k] * blocks[base + k * size + k] * vectors[base + j * size + k];
            }
            out[base + i * size + j] = sum;
        }
    }
}
