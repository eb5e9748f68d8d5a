// The table of operators.
#include "ops/op.h"

// Each ends in {0}.
extern const wgnn_op wgnn_ops_attention[], wgnn_ops_bert[], wgnn_ops_col2im[], wgnn_ops_control[], wgnn_ops_conv[],
    wgnn_ops_create[], wgnn_ops_detect[], wgnn_ops_einsum[], wgnn_ops_elementwise[], wgnn_ops_fourier[],
    wgnn_ops_fused[], wgnn_ops_grid[], wgnn_ops_index[], wgnn_ops_linear[], wgnn_ops_loss[], wgnn_ops_normalize[],
    wgnn_ops_pad[], wgnn_ops_pool[], wgnn_ops_quantize[], wgnn_ops_quantized_blocks[], wgnn_ops_quantized_float[],
    wgnn_ops_quantized_integer[], wgnn_ops_random[], wgnn_ops_recurrent[], wgnn_ops_reduce[], wgnn_ops_resize[],
    wgnn_ops_rotary[], wgnn_ops_sample[], wgnn_ops_sequence[], wgnn_ops_shape[], wgnn_ops_unique[];

static const wgnn_op *const tables[] = {wgnn_ops_elementwise,
                                        wgnn_ops_shape,
                                        wgnn_ops_attention,
                                        wgnn_ops_bert,
                                        wgnn_ops_col2im,
                                        wgnn_ops_control,
                                        wgnn_ops_conv,
                                        wgnn_ops_create,
                                        wgnn_ops_detect,
                                        wgnn_ops_einsum,
                                        wgnn_ops_fourier,
                                        wgnn_ops_fused,
                                        wgnn_ops_grid,
                                        wgnn_ops_index,
                                        wgnn_ops_linear,
                                        wgnn_ops_loss,
                                        wgnn_ops_normalize,
                                        wgnn_ops_pad,
                                        wgnn_ops_pool,
                                        wgnn_ops_quantize,
                                        wgnn_ops_quantized_blocks,
                                        wgnn_ops_quantized_float,
                                        wgnn_ops_quantized_integer,
                                        wgnn_ops_random,
                                        wgnn_ops_recurrent,
                                        wgnn_ops_reduce,
                                        wgnn_ops_resize,
                                        wgnn_ops_rotary,
                                        wgnn_ops_sample,
                                        wgnn_ops_sequence,
                                        wgnn_ops_unique};

const wgnn_op *wgnn_op_at(size_t index) {
    for (size_t i = 0; i < WGNN_COUNT(tables); i++)
        for (const wgnn_op *op = tables[i]; op->name; op++)
            if (index-- == 0) return op;
    return NULL;
}

const wgnn_op *wgnn_op_find(const char *name) {
    for (size_t i = 0; i < WGNN_COUNT(tables); i++)
        for (const wgnn_op *op = tables[i]; op->name; op++)
            if (op->name[0] == name[0] && !strcmp(op->name, name)) return op;
    return NULL;
}

int wgnn_word_index(const char *words, const char *word) {
    for (int index = 0; *words; index++) {
        const size_t length = strcspn(words, " ");
        if (!strncmp(words, word, length) && !word[length]) return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}

bool wgnn_op_reads(const wgnn_op *op, const char *attribute) { return wgnn_word_index(op->attributes, attribute) >= 0; }

bool wgnn_op_reads_on_host(const wgnn_op *op, size_t input) {
    return op->host_inputs && input < 10 && strchr(op->host_inputs, '0' + (int)input);
}

bool wgnn_op_is_elementwise(const wgnn_op *op) {
    for (const wgnn_op *row = wgnn_ops_elementwise; row->name; row++)
        if (row == op) return true;
    return false;
}

bool wgnn_node_has_subgraph(const wgnn_node *node) {
    for (const wgnn_attribute *a = node->attributes; a; a = a->next)
        if (a->kind == WGNN_ATTRIBUTE_GRAPH) return true;
    return false;
}

wgnn_status wgnn_op_check_inputs(const wgnn_node *node, wgnn_error *err) {
    const wgnn_op *op = node->op;
    if (node->in_count > (size_t)op->most_inputs)
        return wgnn_fail(err, WGNN_INVALID, "%s '%s' has %zu inputs but takes at most %d", node->type, node->name,
                         node->in_count, op->most_inputs);
    // Of a list of any length, no entry may be left out.
    const size_t needed = op->most_inputs == WGNN_ANY_COUNT && op->least_inputs
                              ? (size_t)wgnn_max((int64_t)node->in_count, op->least_inputs)
                              : (size_t)op->least_inputs;
    for (size_t i = 0; i < needed; i++)
        if (i >= node->in_count || !node->in[i])
            return wgnn_fail(err, WGNN_INVALID, "%s '%s' lacks its input %zu", node->type, node->name, i);
    return WGNN_OK;
}
