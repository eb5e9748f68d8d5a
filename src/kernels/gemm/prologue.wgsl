// What a wgnn_prologue does to A before it is multiplied. `filters` has a row of K weights for each tap, and then the bias.
#include kernels/tensor/input NAME = "filters"
#include kernels/tensor/watch

fn activated(v: vec4f) -> vec4f {
    #if ACTIVATION == "clip"
        #param clip_low, clip_high: f32
        return clip_f32(v, vec4f(p.clip_low), vec4f(p.clip_high));
    #else
        return ${ACTIVATION == "same" ? "v" : "${ACTIVATION}_f32(v)"};
    #end
}

// Past the end of K the weights are zero. What A is there does not matter if it is finite, since B is zero too.
fn fetch_filter(tap: u32, k: u32) -> vec4f {
    var weights: vec4f = vec4f(0.0);
    if (${K_TAIL ? "k < p.k" : "true"}) { weights = filters_load(tap * p.k, k); }
    return weights;
}

// A prologue of one tap works on what has been fetched in the usual way. For more, see stage_depthwise.wgsl.
struct Affine { scale: vec4f, shift: vec4f }

fn fetch_affine(k: u32) -> Affine { return Affine(fetch_filter(0u, k), fetch_filter(1u, k)); }
fn activated_quad(a: vec4f, f: Affine) -> vec4f { return activated(fma(a, f.scale, f.shift)); }

fn activated_f16x8(a: vec4u, low: Affine, high: Affine) -> vec4u {
    return pack_f16x8(watched(activated_quad(vec4f(unpack2x16float(a.x), unpack2x16float(a.y)), low)),
                      watched(activated_quad(vec4f(unpack2x16float(a.z), unpack2x16float(a.w)), high)));
}
