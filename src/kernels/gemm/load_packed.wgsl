// B is a packed matrix. Rows past the end of K repeat the last one, and meet zeros in A.
#include kernels/quantized/packed NAME = "b"

fn fetch_b_quad(t: Tile, tap: u32, k: u32, lane: u32) -> vec4f {
    return b_quad(t.b + b_panel(lane), min(k, p.k - 1u), lane / 4u % 2u);
}
