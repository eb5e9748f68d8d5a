// Winograd's transforms along one axis, named after the outputs in a tile. With 1, the axis is not transformed.
//
// F(2, 3) interpolates at 0, 1, -1 and infinity, and F(4, 3) at 0, NEAR, -NEAR, FAR, -FAR and infinity. Those two
// amplify rounding errors least among multiples of 1/8, which keep the input and output transforms' factors exact.
const NEAR: f32 = 0.625;
const FAR: f32 = 1.5;
const NEAR2: f32 = NEAR * NEAR;
const FAR2: f32 = FAR * FAR;

struct Line { v0: vec4f, v1: vec4f, v2: vec4f, v3: vec4f, v4: vec4f, v5: vec4f }

fn line_of(v0: vec4f, v1: vec4f, v2: vec4f, v3: vec4f) -> Line { return Line(v0, v1, v2, v3, vec4f(0.0), vec4f(0.0)); }
fn empty_line() -> Line { return line_of(vec4f(0.0), vec4f(0.0), vec4f(0.0), vec4f(0.0)); }

fn filters_1(g: Line) -> Line { return g; }
fn inputs_1(d: Line) -> Line { return d; }
fn outputs_1(m: Line) -> Line { return m; }

fn filters_2(g: Line) -> Line { return line_of(g.v0, 0.5 * (g.v0 + g.v2 + g.v1), 0.5 * (g.v0 + g.v2 - g.v1), g.v2); }
fn inputs_2(d: Line) -> Line { return line_of(d.v0 - d.v2, d.v1 + d.v2, d.v2 - d.v1, d.v1 - d.v3); }
fn outputs_2(m: Line) -> Line { return line_of(m.v0 + m.v1 + m.v2, m.v1 - m.v2 - m.v3, vec4f(0.0), vec4f(0.0)); }

fn filters_4(g: Line) -> Line {
    let near_even: vec4f = g.v0 + NEAR2 * g.v2;
    let far_even: vec4f = g.v0 + FAR2 * g.v2;
    let near_scale: f32 = 0.5 / (NEAR2 * (NEAR2 - FAR2));
    let far_scale: f32 = 0.5 / (FAR2 * (FAR2 - NEAR2));
    return Line(g.v0 * (1.0 / (NEAR2 * FAR2)), near_scale * (near_even + NEAR * g.v1),
                near_scale * (near_even - NEAR * g.v1), far_scale * (far_even + FAR * g.v1),
                far_scale * (far_even - FAR * g.v1), g.v2);
}

fn inputs_4(d: Line) -> Line {
    let near_even: vec4f = d.v4 - FAR2 * d.v2;
    let near_odd: vec4f = d.v3 - FAR2 * d.v1;
    let far_even: vec4f = d.v4 - NEAR2 * d.v2;
    let far_odd: vec4f = d.v3 - NEAR2 * d.v1;
    return Line(near_even - NEAR2 * (d.v2 - FAR2 * d.v0), near_even + NEAR * near_odd, near_even - NEAR * near_odd,
                far_even + FAR * far_odd, far_even - FAR * far_odd, d.v5 - FAR2 * d.v3 - NEAR2 * near_odd);
}

fn outputs_4(m: Line) -> Line {
    let near_even: vec4f = m.v1 + m.v2;
    let near_odd: vec4f = m.v1 - m.v2;
    let far_even: vec4f = m.v3 + m.v4;
    let far_odd: vec4f = m.v3 - m.v4;
    return line_of(m.v0 + near_even + far_even, NEAR * near_odd + FAR * far_odd, NEAR2 * near_even + FAR2 * far_even,
                   m.v5 + (NEAR * NEAR2) * near_odd + (FAR * FAR2) * far_odd);
}
