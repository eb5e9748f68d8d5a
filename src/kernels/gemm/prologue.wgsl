// What a pre-activation network does to A before it multiplies: relu(a * scale + shift), with a scale and a shift for
// each k. Past the end of K both are zero, and so is the result.
#include kernels/tensor/input NAME = "affine"
#include kernels/tensor/watch

struct Affine { scale: vec4f, shift: vec4f }

fn fetch_affine(k: u32) -> Affine {
    var f: Affine = Affine(vec4f(0.0), vec4f(0.0));
    if (k < p.k) { f = Affine(affine_load(0u, k), affine_load(p.k, k)); }
    return f;
}

fn activated_quad(a: vec4f, f: Affine) -> vec4f { return relu_f32(fma(a, f.scale, f.shift)); }

fn activated_f16x8(a: vec4u, low: Affine, high: Affine) -> vec4u {
    return pack_f16x8(watched(activated_quad(vec4f(unpack2x16float(a.x), unpack2x16float(a.y)), low)),
                      watched(activated_quad(vec4f(unpack2x16float(a.z), unpack2x16float(a.w)), high)));
}
