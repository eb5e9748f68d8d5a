// A group becomes one node of ONNX Runtime's graph, so no path may leave a group and come back to it. Nodes are given
// stages that take turns, odd for wgnn and even for the CPU, and never decrease along a path. Each odd stage is a
// group.
//
//     conv - relu - [custom] - conv - add        stages 1 1 2 3 3: two groups
//              \______________________/
//
// Every node first takes the earliest stage that it can, which gives the fewest. Then each of wgnn's moves to the
// stage of its first reader, so that dequantising a weight or making a mask is done in the group that needs it.
//
// A group costs a round trip to the GPU. So unless it is the whole graph it needs a heavy layer, and where there are
// many groups, enough work as well.
#include "ort/partition.h"
#include "ops/dry_run.h"
#include <math.h>

enum {
    FEW_GROUPS = 8,
    LEAST_PRODUCTS = 1 << 22, // About what a core multiplies and adds during a round trip.
    OPEN_SIZE = 32,           // Assumed for a size that is not fixed,
    OPEN_COUNT = 1 << 16,     // and for the elements of a tensor of unknown rank.
    CAREFUL_ROUNDS = 4,
};

typedef struct staging {
    wgnn_ort_graph *graph;
    uint32_t *stages; // For each node, by its id.
    uint32_t *marks;  // For each value.
} staging;

static void refuse_for_subgraphs(const wgnn_network *net, const wgnn_ort_node *n) {
    for (uint32_t id = n->first; id < n->node->id && !n->node->unsupported; id++)
        if (net->nodes.at[id]->unsupported) n->node->unsupported = "a node of its subgraphs cannot run";
}

static void assign_stages(const staging *s) {
    const wgnn_ort_graph *g = s->graph;
    for (const wgnn_ort_node *n = g->nodes; n < g->nodes + g->count; n++) {
        uint32_t stage = 0;
        for (size_t i = 0; i < n->read_count; i++)
            if (n->reads[i] && n->reads[i]->producer)
                stage = (uint32_t)wgnn_max(stage, s->stages[n->reads[i]->producer->id]);
        const bool ours = !n->node->unsupported;
        s->stages[n->node->id] = stage + (stage % 2 != ours);
    }
    memset(s->marks, 0xff, g->network.value_count * sizeof *s->marks); // The stage of each value's first reader.
    for (size_t at = g->count; at-- > 0;) {
        const wgnn_ort_node *n = &g->nodes[at];
        uint32_t *stage = &s->stages[n->node->id], needed = UINT32_MAX;
        for (size_t i = 0; i < n->node->out_count; i++)
            if (n->node->out[i]) needed = (uint32_t)wgnn_min(needed, s->marks[n->node->out[i]->id]);
        if (*stage % 2 && needed != UINT32_MAX) *stage = needed - (needed % 2 == 0);
        for (size_t i = 0; i < n->read_count; i++)
            if (n->reads[i]) s->marks[n->reads[i]->id] = (uint32_t)wgnn_min(s->marks[n->reads[i]->id], *stage);
    }
}

static bool comes_from_outside(const staging *s, const wgnn_value *value, uint32_t stage) {
    return value && !value->constant && !(value->producer && s->stages[value->producer->id] == stage);
}

static bool leave_node(const staging *s, const wgnn_node *node, const char *why) {
    if (!node || node->unsupported) return false;
    s->graph->network.nodes.at[node->id]->unsupported = why;
    return true;
}

// Lists, text and the like may pass between wgnn's nodes, but not into or out of a group.
static bool leave_other_values(const staging *s, bool all) {
    static const char why[] = "it would have to take or give something other than a tensor of wgnn's types";
    const wgnn_ort_graph *g = s->graph;
    bool changed = false;
    for (const wgnn_ort_node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (size_t i = 0; i < n->read_count; i++) {
            const wgnn_value *value = n->reads[i];
            if (!comes_from_outside(s, value, all ? UINT32_MAX : s->stages[n->node->id]) || value->declared) continue;
            changed |= leave_node(s, n->node, why);
            changed |= leave_node(s, value->producer, why);
        }
    }
    for (size_t i = 0; i < g->network.graph.out_count; i++)
        if (!g->network.graph.out[i]->declared) changed |= leave_node(s, g->network.graph.out[i]->producer, why);
    return changed;
}

// Before 1.27, a fused node gets what a subgraph captures only if that is an input of another node of the group. Only
// the first group that reads a value is given the benefit of that.
static bool leave_hidden_captures(const staging *s, bool all) {
    const wgnn_ort_graph *g = s->graph;
    if (wgnn_ort_version >= WGNN_ORT_CAPTURES) return false;
    memset(s->marks, 0, g->network.value_count * sizeof *s->marks);
    for (const wgnn_ort_node *n = g->nodes; n < g->nodes + g->count; n++)
        for (size_t i = 0; i < n->node->in_count && !n->node->unsupported; i++)
            if (n->reads[i] && !s->marks[n->reads[i]->id]) s->marks[n->reads[i]->id] = s->stages[n->node->id];
    bool changed = false;
    for (const wgnn_ort_node *n = g->nodes; n < g->nodes + g->count; n++) {
        const uint32_t stage = all ? UINT32_MAX : s->stages[n->node->id];
        for (size_t i = n->node->in_count; i < n->read_count; i++)
            if (comes_from_outside(s, n->reads[i], stage) && s->marks[n->reads[i]->id] != stage)
                changed |= leave_node(s, n->node, "ONNX Runtime before 1.27 would not pass what its subgraphs capture");
    }
    return changed;
}

static double elements(const wgnn_value *value) {
    if (value && value->constant) return (double)wgnn_shape_count(&value->constant->shape);
    if (!value || !value->declared || value->declared->rank < 0) return OPEN_COUNT;
    double count = 1;
    for (int i = 0; i < value->declared->rank; i++)
        count *= (double)(value->declared->dim[i] < 0 ? OPEN_SIZE : value->declared->dim[i]);
    return count;
}

// Roughly, and 0 unless the layer is heavy. The sizes of a matmul's three matrices multiply to the square of M N K.
static double products(const wgnn_node *node) {
    static const char *const heavy[] = {"Conv", "Gemm", "MatMul", "Einsum", "Attention", "RNN", "GRU", "LSTM", "FT"};
    size_t kind = 0;
    while (kind < WGNN_COUNT(heavy) && !strstr(node->type, heavy[kind])) kind++;
    if (kind == WGNN_COUNT(heavy) || !node->in_count || !node->out_count) return 0;
    double second = 1;
    for (size_t i = 1; i < node->in_count; i++) second = node->in[i] ? fmax(second, elements(node->in[i])) : second;
    return fmax(1, sqrt(elements(node->in[0]) * second * elements(node->out[0])));
}

static wgnn_status choose_groups(const staging *s, wgnn_ort_partition *out, wgnn_error *err) {
    wgnn_ort_graph *g = s->graph;
    struct {
        double products;
        uint32_t group;
    } *stages = wgnn_arena_alloc(&g->network.arena, g->count + 2, sizeof *stages);
    out->groups = wgnn_arena_alloc(&g->network.arena, g->count, sizeof *out->groups);
    if (!stages || !out->groups) return wgnn_fail_memory(err);
    out->whole = true;
    for (const wgnn_ort_node *n = g->nodes; n < g->nodes + g->count; n++) {
        out->whole &= !n->node->unsupported;
        for (uint32_t id = n->first; id <= n->node->id && !n->node->unsupported; id++)
            stages[s->stages[n->node->id]].products += products(g->network.nodes.at[id]);
    }
    size_t heavy = 0;
    for (size_t i = 0; i < g->count + 2; i++) heavy += stages[i].products > 0;
    out->heavy = heavy;
    for (size_t i = 0; i < g->count; i++) {
        const uint32_t stage = s->stages[g->nodes[i].node->id];
        const bool worthwhile = out->whole || stages[stage].products >= (heavy > FEW_GROUPS ? LEAST_PRODUCTS : 1);
        if (!worthwhile) leave_node(s, g->nodes[i].node, "too little work around it is wgnn's");
        if (worthwhile && !stages[stage].group) stages[stage].group = ++out->group_count;
        out->groups[i] = stages[stage].group;
    }
    return WGNN_OK;
}

wgnn_status wgnn_ort_partition_graph(wgnn_ort_graph *graph, wgnn_ort_partition *out, wgnn_error *err) {
    wgnn_network *net = &graph->network;
    *out = (wgnn_ort_partition){0};
    const staging s = {graph, wgnn_arena_alloc(&net->arena, net->nodes.count, sizeof *s.stages),
                       wgnn_arena_alloc(&net->arena, net->value_count, sizeof *s.marks)};
    if (!s.stages || !s.marks) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_dry_run(net, true, err));
    for (size_t i = 0; i < graph->count; i++) refuse_for_subgraphs(net, &graph->nodes[i]);
    // Leaving a node moves the borders, so this could take a round for each node. The last leaves all that could
    // matter.
    bool changed = true;
    for (int round = 0; changed; round++) {
        assign_stages(&s);
        changed = leave_other_values(&s, round >= CAREFUL_ROUNDS);
        changed |= leave_hidden_captures(&s, round >= CAREFUL_ROUNDS);
    }
    return choose_groups(&s, out, err);
}
