// Either STEP of dynamic quantisation. A range always includes 0. It is kept as (-lowest, highest) in x and y, so that
// both ends merge by the maximum.
#include kernels/tensor/functions
#include kernels/tensor/input NAME = "x"
#param count, parts: u32
#shared cells: vec4f[${THREADS}]

fn range_of_share(group: u32, thread: u32) -> vec4f {
    var below: vec4f = vec4f(0.0);
    var above: vec4f = vec4f(0.0);
    for (var at: u32 = (group * ${THREADS}u + thread) * 4u; at < p.count; at += group_count() * ${THREADS * 4}u) {
        let v: vec4f = x_load(0u, at);
        below = max_f32(below, -v);
        above = max_f32(above, v);
    }
    let pairs: vec4f = max_f32(vec4f(below.x, above.x, below.y, above.y), vec4f(below.z, above.z, below.w, above.w));
    return max_f32(pairs, pairs.zwxy);
}

fn merge_cells(first: u32, step: u32, count: u32) -> vec4f {
    var range: vec4f = cells[first];
    for (var i: u32 = 1u; i < count; i++) {
        range = max_f32(range, cells[first + i * step]);
    }
    return range;
}

fn range_of_workgroup(thread: u32, own: vec4f) -> vec4f {
    cells[thread] = own;
    workgroupBarrier();
    if (thread < 16u) {
        cells[thread] = merge_cells(thread, 16u, ${THREADS / 16}u);
    }
    workgroupBarrier();
    return merge_cells(0u, 1u, 16u);
}

#if STEP == "range"
    #output ranges: vec4f
    fn run(group: u32, thread: u32) {
        let range: vec4f = range_of_workgroup(thread, range_of_share(group, thread));
        if (thread == 0u) {
            ranges[group] = range;
        }
    }
#else
    #if IN_PARTS
        #input ranges: vec4f
    #end
    #include kernels/tensor/output NAME = "centred"
    #include kernels/tensor/output NAME = "scale"
    #include kernels/tensor/output NAME = "zero"
    fn to_byte(v: vec4f) -> vec4f { return saturate_f32(v, vec4f(0.0), vec4f(255.0)); }

    fn run(group: u32, thread: u32) {
        let range: vec4f =
            range_of_workgroup(thread, ${IN_PARTS ? "ranges[min(thread, p.parts - 1u)]" : "range_of_share(0u, thread)"});
        let width: vec4f = range.xxxx + range.yyyy;
        let step: vec4f = div_f32(select(width, vec4f(255.0), eq_f(width, vec4f(0.0))), vec4f(255.0));
        let middle: vec4f = to_byte(round(div_f32(range.xxxx, step)));
        if (group + thread == 0u) {
            scale_set(0u, step.x);
            zero_set(0u, middle.x);
        }
        for (var at: u32 = (group * ${THREADS}u + thread) * 4u; at < p.count; at += group_count() * ${THREADS * 4}u) {
            centred_store(0u, at, to_byte(round(div_f32(x_load(0u, at), step)) + middle) - middle);
        }
    }
#end
