// One element of a map, or with TRANSPOSED of its transpose, times a vector that the buffer VECTOR holds.
// `span` is the vector's first row and its number of rows. Only the entries that the map has are read.
fn apply(map: vec4u, span: vec2u, line: u32, channel: u32) -> f32 {
    let start: u32 = span.x * p.channels + channel;
    var sum: f32 = 0.0;
    if (kind_of(map) <= DIAGONAL) {
        sum = scale_of(map, line) * ${VECTOR}[start + line * p.channels];
    } else if (kind_of(map) == DENSE) {
        for (var i: u32 = 0u; i < span.y; i++) {
            let at: u32 = ${TRANSPOSED ? "i * columns_of(map) + line" : "line * span.y + i"};
            sum = fma(value(map.y + at), ${VECTOR}[start + i * p.channels], sum);
        }
    } else {
        #if SPARSE
            let found: vec2u = entries_of(map, line, ${TRANSPOSED ? "true" : "false"});
            for (var at: u32 = found.x; at < found.y; at += 3u) {
                if (tables[at] != line) { break; }
                sum = fma(entry_value(map, at), ${VECTOR}[start + tables[at + 1u] * p.channels], sum);
            }
        #end
    }
    return sum;
}
