// What the forms of flash attention share. A workgroup has QUERIES queries of HEADS heads with the same keys, and runs
// along the keys that they see with an online softmax: it keeps a running maximum of the scores, and its sums scaled
// to that.
#include kernels/tensor/sink
#include kernels/attention/softmax
#param blocks: divisor
#param queries, keys: u32
// The f32 forms multiply q by query_scale as they load it, so that a product which the scale keeps finite stays so.
#param scale, query_scale: f32

#for i in 0..3 + BIASED
    #let NAME = i == 0 ? "q" : i == 1 ? "k" : i == 2 ? "v" : "bias"
    #include kernels/tensor/input NAME = NAME
    #param ${NAME}_stride${BATCH_AXES}: u32
    var<private> ${NAME}_head: u32 = 0u;
    fn ${NAME}_row(row: u32) -> u32 { return ${NAME}_head + row * p.${NAME}_stride${BATCH_AXES}; }
#end
#if COUNTED
    #include kernels/tensor/input NAME = "count"
#end

struct Work {
    query: u32,     // The first.
    row: u32,       // The sink's, for query 0 of the first head.
    first_key: u32, // A multiple of 4. No query sees a key before it, nor one from end_key on.
    end_key: u32,
}

#if RULED
    #param first_seen, end_seen: i32
    var<private> key_count: u32 = 0u;
    // The first key that a query sees, and the end of those that it sees.
    fn seen(query: u32, valid: u32) -> vec2u {
        let end: i32 = clamp(i32(valid + query) + p.end_seen, 0i, i32(valid));
        return vec2u(u32(clamp(i32(valid + query) + p.first_seen, 0i, end)), u32(end));
    }
    fn visible(query: u32, key: u32) -> vec4<bool> {
        let range: vec2u = seen(query, key_count);
        return lt_u(key - range.x + vec4u(0u, 1u, 2u, 3u), vec4u(range.y - range.x));
    }
    // The keys that all the queries of a workgroup see, given its first.
    fn seen_by_all(query: u32) -> vec2u { return vec2u(seen(query + ${QUERIES - 1}u, key_count).x, seen(query, key_count).y); }
    fn valid_keys() -> u32 { return key_count; }
    fn last_key() -> u32 { return max(key_count, 1u) - 1u; }
#else
    fn visible(query: u32, key: u32) -> vec4<bool> { return lt_u(key + vec4u(0u, 1u, 2u, 3u), vec4u(p.keys)); }
    fn seen_by_all(query: u32) -> vec2u { return vec2u(0u, p.keys); }
    fn valid_keys() -> u32 { return p.keys; }
    fn last_key() -> u32 { return p.keys - 1u; }
#end

// Finds the workgroup's first head.
fn enter(group: u32) -> Work {
    let query: u32 = (group - div_blocks(group) * p.blocks) * ${QUERIES}u;
    let rest${BATCH_AXES}: u32 = div_blocks(group) * ${HEADS}u;
    var count_at: u32 = 0u;
    #for step in 0..BATCH_AXES
        #let axis = BATCH_AXES - 1 - step
        #param batch${axis}: divisor
        let rest${axis}: u32 = div_batch${axis}(rest${axis + 1});
        let index${axis}: u32 = rest${axis + 1} - rest${axis} * p.batch${axis};
        #for i in 0..3 + BIASED
            #let NAME = i == 0 ? "q" : i == 1 ? "k" : i == 2 ? "v" : "bias"
            #param ${NAME}_stride${axis}: u32
            ${NAME}_head += index${axis} * p.${NAME}_stride${axis};
        #end
        #if COUNTED
            #param count_stride${axis}: u32
            count_at += index${axis} * p.count_stride${axis};
        #end
    #end
    #if RULED
        let valid: u32 = ${COUNTED ? "min(u32(max(count_get(count_at), 0i)), p.keys)" : "p.keys"};
        key_count = valid;
        let end: u32 = seen(min(query + ${QUERIES}u, p.queries) - 1u, valid).y;
        return Work(query, rest${BATCH_AXES} * p.queries, seen(query, valid).x & 0xfffffffcu, end);
    #else
        return Work(query, rest${BATCH_AXES} * p.queries, 0u, p.keys);
    #end
}

// From the products with four keys to their scores. `head` counts from the workgroup's first.
fn unmasked_scores(products: vec4f, head: u32, query: u32, key: u32) -> vec4f {
    var s: vec4f = products * p.scale;
    #if CAPPED
        #param softcap: f32
        s = p.softcap * tanh_f32(s / p.softcap);
    #end
    #if BIASED
        var at: u32 = bias_row(query);
        #if HEADS > 1
            at += head * p.bias_stride${BATCH_AXES - 1};
        #end
        let added: vec4f = bias_load(at, min(key, (p.keys - 1u) & 0xfffffffcu));
        #if MASK_REPLACES
            s = select(s + added, added, lt_f(added, vec4f(-1.0e30))); // As WGNN_ATTENTION_MASK.
        #else
            s += added;
        #end
    #end
    return s;
}

fn scores(products: vec4f, head: u32, query: u32, key: u32) -> vec4f {
    return select(vec4f(LOWEST), unmasked_scores(products, head, query, key), visible(query, key));
}

// A loop's bound that a compiler cannot see, and so cannot unroll by.
fn rolled(bound: u32) -> u32 { return bound + u32(opaque(vec4f(0.0)).x); }

fn largest(s: vec4f) -> f32 { return max(max(s.x, s.y), max(s.z, s.w)); }
fn weights(s: vec4f, top: f32, query: u32, key: u32) -> vec4f {
    return select(vec4f(0.0), exp_f32(s - top), visible(query, key));
}
