// The end of an online softmax.
#param zero_if_masked, zero_if_nan: u32
const LOWEST: f32 = -3.4028234e38;

fn normalised(sum: vec4f, total: f32) -> vec4f {
    let undefined: bool = total == 0.0 || is_nan(vec4f(total)).x;
    let zeroed: u32 = select(p.zero_if_masked, p.zero_if_nan, is_nan(vec4f(total)).x);
    return select(sum * (1.0 / total), vec4f(select(not_a_number(), 0.0, zeroed != 0u)), undefined);
}
