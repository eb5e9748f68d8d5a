// The derivatives of the activations in functions.wgsl, which includes this file.

fn leaky_relu_slope_f32(x: vec4f, alpha: vec4f) -> vec4f { return keep_nan(x, select(alpha, vec4f(1.0), lt_f(vec4f(0.0), x))); }

// ReLU selects its gradient, since dy may be infinite just where it is shut off, as under a square root or a logarithm.
fn relu_gradient_f32(x: vec4f, dy: vec4f) -> vec4f { return keep_nan(x, select(vec4f(0.0), dy, lt_f(vec4f(0.0), x))); }

// s (1 - s) for the logistic s, without the cancellation in 1 - s.
fn sigmoid_slope_f32(x: vec4f) -> vec4f {
    let e: vec4f = exp(-abs(x));
    return keep_nan(x, e / ((1.0 + e) * (1.0 + e)));
}
fn tanh_slope_f32(x: vec4f) -> vec4f { return 4.0 * sigmoid_slope_f32(2.0 * x); }
fn silu_slope_f32(x: vec4f) -> vec4f {
    return keep_nan(x, logistic(x) + clamp(x, vec4f(-200.0), vec4f(200.0)) * sigmoid_slope_f32(x));
}

fn gelu_tanh_slope_f32(x: vec4f) -> vec4f {
    let c: vec4f = clamp(x, vec4f(-20.0), vec4f(20.0));
    let u: vec4f = 1.5957691216 * (c + 0.044715 * c * c * c);
    return keep_nan(x, logistic(u) + c * sigmoid_slope_f32(u) * 1.5957691216 * (1.0 + 0.134145 * c * c));
}

fn gelu_slope_f32(x: vec4f) -> vec4f {
    let c: vec4f = clamp(x, vec4f(-20.0), vec4f(20.0));
    let tail: vec4f = 0.5 * erfc_of_magnitude(c * 0.70710678119);
    return keep_nan(x, select(1.0 - tail, tail, lt_f(c, vec4f(0.0))) + 0.3989422804 * c * exp(-0.5 * c * c));
}
