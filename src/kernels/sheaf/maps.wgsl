// Reading the tables of kernels/sheaf/sheaf.h: where things lie, and the entries of restriction maps.
#input tables: u32
#param dimension, edge_starts: u32
#param channels: divisor
const NONE: u32 = 0xffffffffu;

// The first row and the number of rows, of a state and of a residual.
fn span_at(index: u32, table: u32) -> vec2u {
    #if FORM == "general"
        if (p.dimension == 0u) {
            let start: u32 = tables[table + index];
            return vec2u(start, tables[table + index + 1u] - start);
        }
    #end
    return vec2u(index * p.dimension, p.dimension);
}
fn node_span(node: u32) -> vec2u { return span_at(node, 0u); }
fn edge_span(edge: u32) -> vec2u { return span_at(edge, p.edge_starts); }

#if FORM != "plain"
    #input maps: vec4u
    #let STORED = FORM == "dense" ? "vec4f" : "f32", SHIFT = BANK_SHIFT - (FORM == "dense" ? 2 : 0)
    #for b in 0..BANKS
        #input values${b}: ${STORED}
    #end
    fn stored(at: u32) -> ${STORED} {
        #for b in 1..BANKS
            if (at >> ${SHIFT}u == ${b}u) { return values${b}[at - (${b}u << ${SHIFT}u)]; }
        #end
        return values0[at];
    }
    #if FORM == "dense"
        fn value(at: u32) -> f32 { return stored(at >> 2u)[at & 3u]; }
    #else
        fn value(at: u32) -> f32 { return stored(at); }
    #end

    const IDENTITY: u32 = 0u;
    const DIAGONAL: u32 = 1u;
    const PROJECTION: u32 = 2u;
    const DENSE: u32 = 3u;
    fn map_of(number: u32) -> vec4u {
        var map: vec4u = vec4u(IDENTITY, 0u, NONE, 0u);
        if (number != NONE) { map = maps[number]; }
        return map;
    }
    fn kind_of(map: vec4u) -> u32 { return map.x & 7u; }
    fn columns_of(map: vec4u) -> u32 { return map.x >> 3u; }

    fn bias_of(map: vec4u, row: u32) -> f32 {
        if (map.z == NONE) { return 0.0; }
        return value(map.z + row);
    }

    // The factor of an identity or diagonal map.
    fn scale_of(map: vec4u, row: u32) -> f32 {
        if (kind_of(map) == IDENTITY) { return 1.0; }
        return value(map.y + row);
    }

    // Where in `tables` the entries of one row, or one column, of a projection or a sparse map begin, and where all of
    // them end. An entry is three words, and belongs to the line for as long as its first word is `line`.
    fn entries_of(map: vec4u, line: u32, by_column: bool) -> vec2u {
        let count: u32 = tables[map.w];
        let list: u32 = map.w + 1u + select(0u, 3u * count, by_column);
        var low: u32 = 0u;
        var high: u32 = count;
        while (low < high) {
            let middle: u32 = (low + high) >> 1u;
            if (tables[list + 3u * middle] < line) { low = middle + 1u; } else { high = middle; }
        }
        return vec2u(list + 3u * low, list + 3u * count);
    }
    fn entry_value(map: vec4u, at: u32) -> f32 {
        if (kind_of(map) == PROJECTION) { return 1.0; }
        return value(map.y + tables[at + 2u]);
    }
#end
