// The residual of each edge, or of each in a list, stored as it is, times the weight, or reduced to the energy.
// With RESULT "pulled", a dense sheaf goes on to apply both transposes, while the maps are still in the cache.
// LANES threads share an edge. An item is one element, or in a WIDE plain sheaf four.
#include kernels/sheaf/maps
#let ITEM = WIDE ? "vec4f" : "f32", EACH = FORM == "plain" ? 2 : 1, EDGES = THREADS / LANES
#input edges: vec4u
#input weights: f32
#input list: u32
#input x: ${FORM == "dense" ? "vec4f" : ITEM}
#output out: ${RESULT == "energy" ? "f32" : RESULT == "pulled" ? "vec4f" : ITEM}
#param count, listed, biased: u32
#if RESULT == "energy" && LANES > 1
    #shared partial: f32[${EDGES * (LANES + 1)}]
#elif RESULT == "pulled"
    #shared weighted: f32[${EDGES * QUADS * 4}]
#end
#if FORM == "general"
    #include kernels/sheaf/apply VECTOR = "x", TRANSPOSED = 0
#end

// NONE past the end. A list runs through the same code as the whole graph does, so that both give the same bits.
fn edge_at(index: u32) -> u32 {
    if (index >= p.count) { return NONE; }
    if (p.listed != 0u) { return list[index]; }
    return index;
}

fn residual(source: vec2u, target_span: vec2u, left: vec4u, right: vec4u, item: u32) -> ${ITEM} {
    #if FORM == "plain"
        #let SHIFT = WIDE ? 2 : 0
        return x[((source.x * p.channels) >> ${SHIFT}u) + item] - x[((target_span.x * p.channels) >> ${SHIFT}u) + item];
    #else
        #if FORM == "dense"
            let row: u32 = item;
            #for q in 0..QUADS
                let left${q}: vec4f = stored((left.y >> 2u) + row * ${QUADS}u + ${q}u);
                let right${q}: vec4f = stored((right.y >> 2u) + row * ${QUADS}u + ${q}u);
                let source${q}: vec4f = x[(source.x >> 2u) + ${q}u];
                let target${q}: vec4f = x[(target_span.x >> 2u) + ${q}u];
            #end
            var images: vec2f = vec2f(0.0);
            #for q in 0..QUADS
                images += vec2f(dot(left${q}, source${q}), dot(right${q}, target${q}));
            #end
            var r: f32 = images.x - images.y;
        #else
            let row: u32 = div_channels(item);
            let channel: u32 = item - row * p.channels;
            var r: f32 = apply(left, source, row, channel) - apply(right, target_span, row, channel);
        #end
        if (p.biased != 0u) { r += bias_of(left, row) - bias_of(right, row); }
        return r;
    #end
}

// This thread's part of the energy.
fn visit(number: u32, lane: u32) -> f32 {
    let edge: vec4u = edges[number];
    let weight: f32 = weights[number];
    let place: vec2u = edge_span(number) * p.channels / ${WIDE ? 4 : 1}u;
    let source: vec2u = node_span(edge.x);
    let target_span: vec2u = node_span(edge.y);
    let left: vec4u = ${FORM == "plain" ? "edge" : "map_of(edge.z)"};
    let right: vec4u = ${FORM == "plain" ? "edge" : "map_of(edge.w)"};
    var sum: ${ITEM} = ${ITEM}(0.0);
    for (var item: u32 = lane; item < place.y; item += ${LANES * EACH}u) {
        #for e in 0..EACH
            var r${e}: ${ITEM} = residual(source, target_span, left, right, min(item + ${e * LANES}u, place.y - 1u));
            #if RESULT != "residual"
                r${e} = select(r${e}, ${ITEM}(0.0), weight == 0.0); // Multiplying would let a NaN through.
            #end
        #end
        #for e in 0..EACH
            #if RESULT == "energy"
                // The weight comes first, so that the square of a large residual need not fit by itself.
                sum += select(${ITEM}(0.0), opaque(vec4f(weight * r${e}))${WIDE ? "" : ".x"} * r${e}, item + ${e * LANES}u < place.y);
            #elif RESULT == "pulled"
                weighted[number % ${EDGES}u * ${QUADS * 4}u + item] = weight * r${e};
            #else
                if (item + ${e * LANES}u < place.y) {
                    out[place.x + item + ${e * LANES}u] = ${RESULT == "weighted" ? "weight * " : ""}r${e};
                }
            #end
        #end
    }
    return ${WIDE ? "(sum.x + sum.y) + (sum.z + sum.w)" : "sum"};
}

#if RESULT == "pulled"
    // Four elements of one end's transpose times the weighted residual.
    fn pulled(number: u32, side: u32, quad: u32) -> vec4f {
        let edge: vec4u = edges[number];
        let first: u32 = (map_of(select(edge.z, edge.w, side == 1u)).y >> 2u) + quad;
        var sum: vec4f = vec4f(0.0);
        for (var band: u32 = 0u; band < ${QUADS * 4}u; band += 4u) {
            #for i in 0..4
                let row${i}: vec4f = stored(first + (band + ${i}u) * ${QUADS}u);
            #end
            #for i in 0..4
                sum += row${i} * weighted[number % ${EDGES}u * ${QUADS * 4}u + band + ${i}u];
            #end
        }
        return sum;
    }
#end

fn run(group: u32, thread: u32) {
    let number: u32 = edge_at(group * ${EDGES}u + thread / ${LANES}u);
    var sum: f32 = 0.0;
    if (number != NONE) { sum = visit(number, thread % ${LANES}u); }
    #if RESULT == "energy"
        let mine: u32 = edge_at(group * ${EDGES}u + thread);
        #if LANES > 1
            partial[thread + thread / ${LANES}u] = sum;
            workgroupBarrier();
        #end
        if (thread < ${EDGES}u && mine != NONE) {
            #if LANES > 1
                sum = 0.0;
                #for lane in 0..LANES
                    sum += partial[thread * ${LANES + 1}u + ${lane}u];
                #end
            #end
            out[mine] = sum;
        }
    #elif RESULT == "pulled"
        workgroupBarrier();
        for (var i: u32 = thread; i < ${EDGES * QUADS * 2}u; i += ${THREADS}u) {
            let slot: u32 = i / ${QUADS * 2}u;
            if (group * ${EDGES}u + slot < p.count) {
                out[group * ${EDGES * QUADS * 2}u + i] = pulled(group * ${EDGES}u + slot, i / ${QUADS}u % 2u, i % ${QUADS}u);
            }
        }
    #end
}
