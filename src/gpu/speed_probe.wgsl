// Pure arithmetic, 32 operations an iteration, in chains that a compiler can neither shorten nor share.
#output result: f32
#param iterations: u32

fn run(group: u32, thread: u32) {
    #for i in 0..4
        var x${i}: vec4f = vec4f(0.1, 0.2, 0.3, 0.4) + f32(thread + ${i * THREADS}u) * 0.001;
    #end
    for (var i: u32 = 0u; i < p.iterations; i++) {
        #for i in 0..4
            x${i} = fma(x${i}, x${i}, vec4f(-1.5));
        #end
    }
    // The values stay between -1.5 and 0.75.
    let total: f32 = dot(x0 + x1, x2 + x3);
    if (total > 100.0) { result[0] = total; }
}
