// What a model asks of the operator table: how often it uses each row, where, and what it lacks.
#include "model/model.h"
#include "ops/op.h"
#include <stdlib.h>

static int by_name(const void *a, const void *b) {
    const wgnn_operator_use *x = a, *y = b;
    const int order = strcmp(x->name, y->name);
    return order ? order : strcmp(x->unsupported ? x->unsupported : "", y->unsupported ? y->unsupported : "");
}

// `known` marks the values that follow from constants and shapes alone.
static wgnn_operator_use classify(const wgnn_node *node, bool *known) {
    wgnn_operator_use use = {node->type, node->unsupported, 1, node->op != NULL};
    for (size_t i = 0; i < node->in_count; i++) {
        if (!node->in[i] || node->in[i]->constant || known[node->in[i]->id]) continue;
        use.planned &= wgnn_word_index("Shape Size SequenceLength", node->type) >= 0;
        use.steered |= node->op && wgnn_op_reads_on_host(node->op, i);
    }
    if (wgnn_op_is_random(node)) use.planned = false;
    const bool has_subgraph = wgnn_node_has_subgraph(node);
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i]) known[node->out[i]->id] = use.planned && !has_subgraph;
    return use;
}

wgnn_status wgnn_model_count_operators(wgnn_model *model, wgnn_error *err) {
    wgnn_network *net = &model->network;
    bool *known = wgnn_arena_alloc(&net->arena, net->value_count, sizeof *known);
    wgnn_operator_use *uses = wgnn_arena_alloc(&net->arena, net->nodes.count, sizeof *uses);
    if (!known || !uses) return wgnn_fail_memory(err);
    for (size_t i = 0; i < net->nodes.count; i++) uses[i] = classify(net->nodes.at[i], known);
    qsort(uses, net->nodes.count, sizeof *uses, by_name);
    size_t kept = 0;
    for (size_t i = 0; i < net->nodes.count; i++) {
        if (!kept || by_name(&uses[kept - 1], &uses[i])) {
            uses[kept++] = uses[i];
            continue;
        }
        uses[kept - 1].count++;
        uses[kept - 1].planned += uses[i].planned;
        uses[kept - 1].steered += uses[i].steered;
    }
    model->operators = uses;
    model->operator_count = kept;
    return WGNN_OK;
}

wgnn_status wgnn_model_refuse_unsupported(const wgnn_model *model, wgnn_error *err) {
    wgnn_text list = {0};
    for (const wgnn_operator_use *use = model->operators; use < model->operators + model->operator_count; use++) {
        if (!use->unsupported) continue;
        wgnn_text_format(&list, "%s%s", list.length ? ", " : "unsupported operators: ", use->name);
        if (wgnn_op_find(use->name)) wgnn_text_format(&list, " (%s)", use->unsupported);
    }
    if (model->network.unsupported)
        wgnn_text_format(&list, "%s%s", list.length ? "; " : "", model->network.unsupported);
    wgnn_status st = list.failed ? wgnn_fail_memory(err) : WGNN_OK;
    if (!st && list.length) st = wgnn_fail(err, WGNN_UNSUPPORTED, "%s", list.data);
    wgnn_text_free(&list);
    return st;
}

const wgnn_operator_use *wgnn_model_operator(const wgnn_model *model, size_t index) {
    return model && index < model->operator_count ? &model->operators[index] : NULL;
}

const char *wgnn_operator_name(size_t index) {
    const wgnn_op *op = wgnn_op_at(index);
    return op ? op->name : NULL;
}
