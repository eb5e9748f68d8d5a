// B is a matrix of floats, or with INT8 of words that each hold four bytes along K.
#include kernels/tensor/input NAME = "b"
#param b_row: u32

#for wide in 0..2
    #let NAME = wide ? "f16x8" : "quad", TYPE = wide ? "vec4u" : "vec4f", LOAD = wide ? "f16x8" : "load"
    fn fetch_b_${NAME}(t: Tile, tap: u32, k: u32, lane: u32) -> ${TYPE} {
        var v: ${TYPE} = ${TYPE}(vec4u(0u));
        if (${K_TAIL ? "k < p.k" : "true"}) {
            v = b_${LOAD}(t.b + (tap * p.k + k) * p.b_row, lane);
        }
        return v;
    }
#end

fn fetch_b_words(t: Tile, tap: u32, row: u32, lane: u32) -> vec4u {
    var v: vec4u = vec4u(0u);
    if (${K_TAIL ? "4u * row < p.k" : "true"}) { v = bitcast<vec4u>(b_load(row * p.b_row, lane)); }
    return v;
}
