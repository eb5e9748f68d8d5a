// Activations.

// As integers, the negative floats down to minus infinity lie below every NaN.
fn relu_f32(x: vec4f) -> vec4f { return select(x, vec4f(0.0), le_i(bitcast<vec4i>(x), vec4i(-8388608i))); }
fn clip_f32(x: vec4f, low: vec4f, high: vec4f) -> vec4f { return keep_nan(x, min(max(x, low), high)); }
fn leaky_relu_f32(x: vec4f, alpha: vec4f) -> vec4f { return select(alpha * x, x, lt_f(vec4f(0.0), x)); }
fn hard_sigmoid_f32(x: vec4f, alpha: vec4f, beta: vec4f) -> vec4f {
    return clip_f32(fma(x, alpha, beta), vec4f(0.0), vec4f(1.0));
}
fn hard_swish_f32(x: vec4f) -> vec4f { return x * clamp(x * (1.0 / 6.0) + 0.5, vec4f(0.0), vec4f(1.0)); }

// Only a value that is not positive is exponentiated, so nothing overflows.
fn logistic(x: vec4f) -> vec4f {
    let e: vec4f = exp(-abs(x));
    return select(vec4f(1.0), e, lt_f(x, vec4f(0.0))) / (1.0 + e);
}
fn sigmoid_f32(x: vec4f) -> vec4f { return keep_nan(x, logistic(x)); }
fn silu_f32(x: vec4f) -> vec4f { return x * logistic(x); }

// Drivers' own tanh overflows for large arguments or loses small ones, for which this takes the Taylor series.
fn tanh_f32(x: vec4f) -> vec4f {
    let e: vec4f = exp(-2.0 * min(abs(x), vec4f(20.0)));
    let s: vec4f = x * x;
    let series: vec4f = 1.0 + s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return keep_nan(x, select(sign(x) * (1.0 - e) / (1.0 + e), x * series, lt_f(s, vec4f(0.09))));
}

fn gelu_tanh_f32(x: vec4f) -> vec4f {
    let c: vec4f = clamp(x, vec4f(-20.0), vec4f(20.0));
    return x * logistic(1.5957691216 * (c + 0.044715 * c * c * c));
}

// erfc(|x|) with a relative error of 1.2e-7, by the Chebyshev fit published in Numerical Recipes.
fn erfc_of_magnitude(x: vec4f) -> vec4f {
    let z: vec4f = min(abs(x), vec4f(20.0));
    let t: vec4f = 1.0 / (1.0 + 0.5 * z);
    let upper: vec4f = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    let fit: vec4f = 1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * upper)));
    return t * exp(t * fit - 1.26551223 - z * z);
}

fn erf_f32(x: vec4f) -> vec4f {
    let s: vec4f = x * x;
    let series: vec4f = 1.0 + s * (-1.0 / 3.0 + s * (0.1 + s * (-1.0 / 42.0 + s * (1.0 / 216.0 - s * (1.0 / 1320.0)))));
    return keep_nan(x, select(sign(x) * (1.0 - erfc_of_magnitude(x)), 1.1283791671 * x * series, lt_f(s, vec4f(0.25))));
}

fn gelu_f32(x: vec4f) -> vec4f {
    let tail: vec4f = 0.5 * erfc_of_magnitude(x * 0.70710678119);
    return x * select(1.0 - tail, tail, lt_f(x, vec4f(0.0)));
}

// For a result that is rounded to f16 next, in half the instructions. The fit is of the logarithm of the tail, whose
// relative error is 3e-6 for as long as the result is a normal f16. Beyond that it falls ever faster.
fn gelu_for_f16_f32(x: vec4f) -> vec4f {
    let z: vec4f = min(abs(x), vec4f(20.0));
    let upper: vec4f = 0.008376066 + z * (-0.00088936629 + z * (5.5253247e-5 - z * 1.4533883e-6));
    let tail: vec4f = exp2(z * (-1.1511938 + z * (-0.45863901 + z * (-0.053742658 + z * upper))) - 1.0);
    return x * select(1.0 - tail, tail, lt_f(x, vec4f(0.0)));
}

fn thresholded_relu_f32(x: vec4f, alpha: vec4f) -> vec4f { return select(vec4f(0.0), x, lt_f(alpha, x)); }
fn elu_f32(x: vec4f, alpha: vec4f) -> vec4f {
    return select(x, alpha * exp_less_one(min(x, vec4f(0.0))), lt_f(x, vec4f(0.0)));
}
fn celu_f32(x: vec4f, alpha: vec4f) -> vec4f { return select(x, alpha * exp_less_one(x / alpha), lt_f(x, vec4f(0.0))); }
fn selu_f32(x: vec4f, alpha: vec4f, gamma: vec4f) -> vec4f { return gamma * elu_f32(x, alpha); }
fn softplus_f32(x: vec4f) -> vec4f { return relu_f32(x) + log_of_one_plus(exp(-abs(x))); }
fn scaled_softplus_f32(x: vec4f, alpha: vec4f, beta: vec4f) -> vec4f { return alpha * softplus_f32(beta * x); }
fn scaled_tanh_f32(x: vec4f, alpha: vec4f, beta: vec4f) -> vec4f { return alpha * tanh_f32(beta * x); }
fn softsign_f32(x: vec4f) -> vec4f { return x / (1.0 + abs(x)); }
fn mish_f32(x: vec4f) -> vec4f { return x * tanh_f32(softplus_f32(x)); }
