// What a reduction remembers of the elements that it has seen, and how two such states merge.
#include kernels/tensor/functions

struct State { a: vec4f, b: vec4f, c: vec4f, n: vec4f }

fn plain(a: vec4f) -> State { return State(a, vec4f(0.0), vec4f(0.0), vec4f(0.0)); }

fn merge_sum(s: State, t: State) -> State { return State(s.a + t.a, s.b + t.b, s.c + t.c, s.n); }
fn merge_product(s: State, t: State) -> State { return plain(s.a * t.a); }
fn merge_max(s: State, t: State) -> State { return plain(max_f32(s.a, t.a)); }
fn merge_min(s: State, t: State) -> State { return plain(min_f32(s.a, t.a)); }

// What softmax subtracts. It is kept finite, so that an infinite element does not make a NaN of itself; a NaN that
// `max` drops here shows in the sum.
fn lowest() -> vec4f { return vec4f(-3.402823466e38); }
fn merge_peak(s: State, t: State) -> State { return plain(max(s.a, t.a)); }
fn finite_peak(peak: vec4f) -> vec4f { return clamp(peak, lowest(), -lowest()); }

// b is the sum of exp(x - a).
fn merge_exponentials(s: State, t: State) -> State {
    let peak: vec4f = max(s.a, t.a);
    return State(peak, s.b * exp(s.a - peak) + t.b * exp(t.a - peak), s.c, s.n);
}

// Normalisation is right for all finite values. It works on an eighth of each, so that no difference overflows and no
// reciprocal of one underflows. And it sums squares twice: as they are, and shrunk by TINY for when that overflows,
// which those of a NARROW input, in f16, never do.
const EIGHTH: f32 = 0.125;
const TINY: f32 = 8.271806125530277e-25; // 2^-80
fn tiny_square(x: vec4f) -> vec4f {
    #if NARROW
        return vec4f(0.0);
    #else
        let shrunk: vec4f = opaque(x * TINY);
        return shrunk * shrunk;
    #end
}

// What normalises an eighth of a centred value, given both means of the squares of such eighths.
fn inverse_deviation(variance: vec4f, tiny_variance: vec4f, epsilon: f32) -> vec4f {
    let usual: vec4f = inverseSqrt(variance + epsilon * (EIGHTH * EIGHTH));
    #if NARROW
        return keep_nan(variance, usual);
    #else
        return keep_nan(tiny_variance, select(inverseSqrt(tiny_variance) * TINY, usual, is_finite(variance)));
    #end
}

// a is the mean of n elements, and b and c the sums of their squared distances from it (Chan, Golub and LeVeque).
fn merge_moments(s: State, t: State) -> State {
    let n: vec4f = s.n + t.n;
    let weight: vec4f = t.n / max(n, vec4f(1.0));
    // An empty state has no mean, and the square of the gap to it could overflow.
    let gap: vec4f = select(t.a - s.a, vec4f(0.0), eq_f(min(s.n, t.n), vec4f(0.0)));
    let mean: vec4f = select(s.a + gap * weight, t.a, eq_f(s.n, vec4f(0.0)));
    return State(mean, s.b + t.b + gap * gap * weight * s.n, s.c + t.c + tiny_square(gap) * weight * s.n, n);
}
