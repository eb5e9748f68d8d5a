// Writes a wgnn_sheaf_decision for each token, and its column of the [8, tokens] table whose row sums are the lanes.
#include kernels/sheaf/order
#input tokens: vec4u
#input nodes: vec4u
#output out: vec4u
#output tally: f32
#param count: u32
#param threshold0, threshold1, threshold2: f32

fn run(group: u32, thread: u32) {
    let number: u32 = group * ${THREADS}u + thread;
    if (number >= p.count) { return; }
    let token: vec4u = tokens[number];
    let node: vec4u = nodes[token.y];
    let energy: f32 = bitcast<f32>(node.x);
    var lane: u32 = 0u;
    var confidence: f32 = 1.0;
    #for i in 0..3
        lane += select(0u, 1u, key_of(energy) >= key_of(p.threshold${i}));
        confidence = min(confidence, 10.0 * abs(energy - p.threshold${i}));
    #end
    confidence = select(confidence, 0.0, key_of(energy) == NOT_FINITE);
    let reason: u32 = select(select(0u, 2u, key_of(bitcast<f32>(node.y)) > key_of(p.threshold2)), 1u, node.z >= 3u);
    out[2u * number] = vec4u(token.x, lane, node.x, bitcast<u32>(confidence));
    out[2u * number + 1u] = vec4u(reason, node.z, node.y, 0u);
    #for i in 0..4
        tally[${i}u * p.count + number] = select(0.0, 1.0, lane == ${i}u);
        tally[${i + 4}u * p.count + number] = select(0.0, energy, lane == ${i}u);
    #end
}
