// What the two steps of sampling share. A token's entry holds its key, the weight of its block up to and including it,
// and its number. Weights are integers, so their sums are exact, never fall, and are the same in any order.
#include kernels/tensor/input NAME = "settings"
#param blocks: divisor
#param vocabulary, settings_stride0: u32

// The places are those in sample.h.
fn setting(index: u32) -> u32 { return bitcast<u32>(settings_get(index * p.settings_stride0)); }
fn temperature() -> f32 { return bitcast<f32>(setting(0u)); }
fn top_k() -> u32 { return setting(1u); }
fn top_p() -> f32 { return bitcast<f32>(setting(2u)); }
fn is_greedy() -> bool { return !(temperature() > 1.0e-30); }

// Keys are in the order of their logits. 0 is below them all.
const SIGN: u32 = 0x80000000u;
fn key_of(logit: f32) -> u32 {
    let bits: u32 = bitcast<u32>(logit);
    return select(SIGN + bits, SIGN - (bits - SIGN), bits >= SIGN);
}
fn logit_of(key: u32) -> f32 { return bitcast<f32>(select(SIGN + (SIGN - key), key - SIGN, key >= SIGN)); }

// A token's probability over that of a likelier one.
fn odds(key: u32, top: u32) -> f32 {
    let exponent: f32 = max((logit_of(key) - logit_of(top)) / temperature(), -80.0);
    return select(select(exp(exponent), 1.0, key == top), 0.0, key == 0u);
}
const WHOLE: f32 = 16777216.0; // The weight of a block's likeliest token.
