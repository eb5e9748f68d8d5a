// The Laplacian product, a block-sparse SpMV, gathered at each node. A plain sheaf reads its neighbours' states, a
// dense one the terms that edges.wgsl pulled back, and any other the weighted residuals, through its maps' transposes.
#include kernels/sheaf/maps
#let VALUE = WIDE ? "vec4f" : "f32"
#input source: ${VALUE}
#if FORM == "plain"
    #input weights: f32
#elif FORM == "general"
    #include kernels/sheaf/apply VECTOR = "source", TRANSPOSED = 1
#end

fn nothing() -> ${VALUE} { return ${VALUE}(0.0); }
fn combine(a: ${VALUE}, b: ${VALUE}) -> ${VALUE} { return a + b; }
fn place_of(node: u32) -> vec2u { return node_span(node) * p.channels / ${WIDE ? 4 : 1}u; }

fn term(end: vec2u, node: u32, item: u32) -> ${VALUE} {
    #if FORM == "plain"
        let weight: f32 = weights[edge_of(end)];
        let difference: ${VALUE} = source[place_of(node).x + item] - source[place_of(end.y).x + item];
        return select(weight * difference, nothing(), weight == 0.0); // Zero times NaN is NaN.
    #else
        #if FORM == "dense"
            let sum: vec4f = source[(2u * edge_of(end) + select(0u, 1u, is_target(end))) * ${QUADS}u + item];
        #else
            let column: u32 = div_channels(item);
            let sum: f32 = apply(map_of(end.y), edge_span(edge_of(end)), column, item - column * p.channels);
        #end
        return select(sum, -sum, is_target(end));
    #end
}

#include kernels/sheaf/segments UNROLL = FORM == "general" ? 1 : 4
