// The Laplacian product, gathered at each node. A plain sheaf reads its neighbours' states; any other reads the
// weighted residuals, through the transposes of its maps.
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
        return weights[edge_of(end)] * (source[place_of(node).x + item] - source[place_of(end.y).x + item]);
    #else
        let map: vec4u = map_of(end.y);
        #if FORM == "dense"
            var sum: vec4f = vec4f(0.0);
            for (var q: u32 = 0u; q < ${QUADS}u; q++) {
                let r: vec4f = source[edge_of(end) * ${QUADS}u + q];
                #for i in 0..4
                    let row${i}: vec4f = stored((map.y >> 2u) + (4u * q + ${i}u) * ${QUADS}u + item);
                #end
                sum += row0 * r.x + row1 * r.y + row2 * r.z + row3 * r.w;
            }
        #else
            let column: u32 = div_channels(item);
            let sum: f32 = apply(map, edge_span(edge_of(end)), column, item - column * p.channels);
        #end
        return select(sum, -sum, is_target(end));
    #end
}

#include kernels/sheaf/fold UNROLL = FORM == "plain" ? 4 : 1
