// What the forms of flash attention share. A workgroup has QUERIES queries of one head, and runs along all its keys
// with an online softmax: it keeps a running maximum of the scores, and its sums scaled to that.
#include kernels/tensor/sink
#param blocks: divisor
#param queries, keys, zero_if_masked: u32
// The f32 forms multiply q by query_scale as they load it, so that a product which the scale keeps finite stays so.
#param scale, query_scale: f32
const LOWEST: f32 = -3.4028234e38;

#for i in 0..3 + BIASED
    #let NAME = i == 0 ? "q" : i == 1 ? "k" : i == 2 ? "v" : "bias"
    #include kernels/tensor/input NAME = NAME
    #param ${NAME}_stride${BATCH_AXES}: u32
    var<private> ${NAME}_head: u32 = 0u;
    fn ${NAME}_row(row: u32) -> u32 { return ${NAME}_head + row * p.${NAME}_stride${BATCH_AXES}; }
#end

// Finds the workgroup's head. Gives its first query, and the sink's row for query 0.
fn enter(group: u32) -> vec2u {
    let batch: u32 = div_blocks(group);
    let rest${BATCH_AXES}: u32 = batch;
    #for step in 0..BATCH_AXES
        #let axis = BATCH_AXES - 1 - step
        #param batch${axis}: divisor
        let rest${axis}: u32 = div_batch${axis}(rest${axis + 1});
        #for i in 0..3 + BIASED
            #let NAME = i == 0 ? "q" : i == 1 ? "k" : i == 2 ? "v" : "bias"
            #param ${NAME}_stride${axis}: u32
            ${NAME}_head += (rest${axis + 1} - rest${axis} * p.batch${axis}) * p.${NAME}_stride${axis};
        #end
    #end
    return vec2u((group - batch * p.blocks) * ${QUERIES}u, batch * p.queries);
}

fn real_keys(key: u32) -> vec4<bool> { return lt_u(key + vec4u(0u, 1u, 2u, 3u), vec4u(p.keys)); }

// From the products with four keys to their scores.
fn scores(products: vec4f, query: u32, key: u32) -> vec4f {
    var s: vec4f = products * p.scale;
    #if BIASED
        let added: vec4f = bias_load(bias_row(query), min(key, (p.keys - 1u) & 0xfffffffcu));
        #if MASK_REPLACES
            s = select(s + added, added, lt_f(added, vec4f(-1.0e30))); // As WGNN_ATTENTION_MASK.
        #else
            s += added;
        #end
    #end
    return select(vec4f(LOWEST), s, real_keys(key));
}

fn largest(s: vec4f) -> f32 { return max(max(s.x, s.y), max(s.z, s.w)); }
fn weights(s: vec4f, top: f32, key: u32) -> vec4f { return select(vec4f(0.0), exp_f32(s - top), real_keys(key)); }

fn normalised(sum: vec4f, total: f32) -> vec4f {
    let undefined: bool = total == 0.0 || is_nan(vec4f(total)).x;
    return select(sum * (1.0 / total), vec4f(select(not_a_number(), 0.0, p.zero_if_masked != 0u)), undefined);
}
