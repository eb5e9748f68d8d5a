// Non-maximum suppression, with a thread for each list. `chosen` collects the boxes that it keeps.
#include kernels/tensor/input NAME = "boxes"
#include kernels/tensor/input NAME = "eligible"
#include kernels/tensor/output NAME = "chosen"
#include kernels/tensor/output NAME = "kept"
#param boxes_stride0, boxes_stride1, eligible_stride0, eligible_stride1, kept_stride0, kept_stride1: u32
#param kept_size0, kept_size1, most, centred: u32
#param overlap: f32
#if STAGED
    #output counts: u32
    #param stage_start, stage_end: u32
#end

fn corners(list: u32, i: u32) -> vec4f {
    let b: vec4f = boxes_load(list * p.boxes_stride0 + i * p.boxes_stride1, 0u);
    return select(vec4f(min(b.xy, b.zw), max(b.xy, b.zw)), vec4f(b.xy - 0.5 * b.zw, b.xy + 0.5 * b.zw), p.centred != 0u);
}

fn area(b: vec4f) -> f32 { return max(b.z - b.x, 0.0) * max(b.w - b.y, 0.0); }

fn overlaps(a: vec4f, b: vec4f) -> bool {
    let both_cover: f32 = area(vec4f(max(a.xy, b.xy), min(a.zw, b.zw)));
    return both_cover > 0.0 && both_cover / (area(a) + area(b) - both_cover) > p.overlap;
}

fn run(group: u32, thread: u32) {
    let list: u32 = group * ${THREADS}u + thread;
    if (list >= p.kept_size0) { return; }
    var count: u32 = 0u;
    #if STAGED
        if (p.stage_start != 0u) { count = counts[list]; }
    #end
    for (var i: u32 = ${STAGED ? "p.stage_start" : "0u"}; i < p.${STAGED ? "stage_end" : "kept_size1"} && count < p.most; i++) {
        if (eligible_get(list * p.eligible_stride0 + i * p.eligible_stride1) == 0i) { break; }
        let candidate: vec4f = corners(list, i);
        var free: bool = true;
        for (var j: u32 = 0u; j < count && free; j++) {
            free = !overlaps(candidate, corners(list, u32(chosen_get(list * p.most + j))));
        }
        if (free) {
            chosen_set(list * p.most + count, i32(i));
            kept_set(list * p.kept_stride0 + i * p.kept_stride1, 1i);
            count++;
        }
    }
    #if STAGED
        counts[list] = count;
    #end
}
