// The start of every shader: the operations that WGSL and GLSL spell or define differently.
// gpu/vulkan/prelude.glsl replaces those of these functions that it defines too.
#param launch: u32
#if SLICED
    #param slice_start, slice_end: u32
#end
const BACKWARDS: u32 = 0x40000000u; // As WGNN_BACKWARDS. The bits of p.launch below it count the groups.

// Of the whole launch, for kernels whose few groups stride over their items. Right for fewer than 2^30.
fn group_count() -> u32 { return p.launch & (BACKWARDS - 1u); }

#if SUBGROUP
    // WGSL has no subgroup_id yet. Subgroups are taken to be runs of threads, which a device has to show as it opens.
    var<private> own_thread: u32 = 0u;
    fn subgroup_index() -> u32 { return own_thread / ${SUBGROUP}u; }
    fn subgroup_lane() -> u32 { return own_thread % ${SUBGROUP}u; }
#end

// The upper half of a 64-bit product.
fn mul_hi(a: u32, b: u32) -> u32 {
    let low: u32 = (a & 0xffffu) * (b & 0xffffu);
    let left: u32 = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let right: u32 = (a & 0xffffu) * (b >> 16u) + (left & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (left >> 16u) + (right >> 16u);
}

// Lane by lane: lt_f compares vec4f, eq_u compares vec4u, and so on. In GLSL, == on vectors gives a single bool.
#for kind in 0..3
#let T = kind == 0 ? "f" : kind == 1 ? "i" : "u"
fn lt_${T}(a: vec4${T}, b: vec4${T}) -> vec4<bool> { return a < b; }
fn le_${T}(a: vec4${T}, b: vec4${T}) -> vec4<bool> { return a <= b; }
fn eq_${T}(a: vec4${T}, b: vec4${T}) -> vec4<bool> { return a == b; }
#end
fn both(a: vec4<bool>, b: vec4<bool>) -> vec4<bool> { return a & b; }
fn either(a: vec4<bool>, b: vec4<bool>) -> vec4<bool> { return a | b; }
fn neither(a: vec4<bool>) -> vec4<bool> { return !a; }

// By the bits, because a compiler may assume that x != x is never true.
fn is_nan(x: vec4f) -> vec4<bool> { return lt_u(vec4u(0x7f800000u), bitcast<vec4u>(x) & vec4u(0x7fffffffu)); }

// Keeps a compiler from regrouping arithmetic across this value, as NVIDIA's does: it cannot know that the bit is 0.
fn opaque(x: vec4f) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(x) ^ vec4u(p.launch >> 31u)); }

// WGSL refuses these as constant expressions, so they depend on a parameter that is never above 2^31.
fn infinity() -> f32 { return bitcast<f32>(0x7f800000u | (p.launch >> 31u)); }
fn not_a_number() -> f32 { return bitcast<f32>(0x7fc00000u | (p.launch >> 31u)); }
