// The diagonal of the Laplacian, or with BLOCKS its diagonal blocks, each of which starts a slot of `block_size`.
#include kernels/sheaf/maps
#input weights: f32
#param block_size: u32

fn nothing() -> f32 { return 0.0; }
fn combine(a: f32, b: f32) -> f32 { return a + b; }
fn place_of(node: u32) -> vec2u {
    let span: vec2u = node_span(node);
    return ${BLOCKS ? "vec2u(node * p.block_size, span.y * span.y)" : "span"};
}

#if FORM == "plain"
    fn term(end: vec2u, node: u32, item: u32) -> f32 { return select(weights[edge_of(end)], 0.0, is_loop(end)); }
#else
    #input edges: vec4u

    fn entry(map: vec4u, row: u32, column: u32) -> f32 {
        if (kind_of(map) <= DIAGONAL) { return select(0.0, scale_of(map, row), row == column); }
        if (kind_of(map) == DENSE) { return value(map.y + row * columns_of(map) + column); }
        var sum: f32 = 0.0;
        #if SPARSE
            let found: vec2u = entries_of(map, row, false);
            for (var at: u32 = found.x; at < found.y; at += 3u) {
                if (tables[at] != row) { break; }
                if (tables[at + 1u] == column) { sum += entry_value(map, at); }
            }
        #end
        return sum;
    }

    // The inner product of two columns of a map.
    fn gram(map: vec4u, rows: u32, a: u32, b: u32) -> f32 {
        if (kind_of(map) <= DIAGONAL) { return select(0.0, scale_of(map, a) * scale_of(map, a), a == b); }
        var sum: f32 = 0.0;
        if (kind_of(map) == DENSE) {
            let columns: u32 = columns_of(map);
            for (var at: u32 = map.y; at < map.y + rows * columns; at += columns) { sum += value(at + a) * value(at + b); }
        } else {
            #if SPARSE
                let found: vec2u = entries_of(map, a, true);
                for (var at: u32 = found.x; at < found.y; at += 3u) {
                    if (tables[at] != a) { break; }
                    sum += entry_value(map, at) * entry(map, tables[at + 1u], b);
                }
            #end
        }
        return sum;
    }

    fn term(end: vec2u, node: u32, item: u32) -> f32 {
        let a: u32 = ${BLOCKS ? "item / node_span(node).y" : "item"};
        let b: u32 = ${BLOCKS ? "item - a * node_span(node).y" : "item"};
        let rows: u32 = edge_span(edge_of(end)).y;
        let map: vec4u = map_of(end.y);
        var sum: f32 = 0.0;
        if (!is_loop(end)) {
            sum = gram(map, rows, a, b);
        } else if (!is_target(end)) {
            // A self loop has one map in effect, the difference of its two.
            let other: vec4u = map_of(edges[edge_of(end)].w);
            let diagonal: bool = max(kind_of(map), kind_of(other)) <= DIAGONAL;
            for (var row: u32 = select(0u, a, diagonal); row < select(rows, a + 1u, diagonal); row++) {
                sum += (entry(map, row, a) - entry(other, row, a)) * (entry(map, row, b) - entry(other, row, b));
            }
        }
        let weight: f32 = weights[edge_of(end)];
        return select(weight * sum, 0.0, weight == 0.0); // The sum may have overflowed.
    }
#end

#include kernels/sheaf/segments VALUE = "f32", UNROLL = 1
