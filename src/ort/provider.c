// ONNX Runtime offers the innermost graphs first. Claiming anything inside a branch or a body keeps its If or Loop from
// being claimed, so a subgraph that can run whole is passed over, and then taken with its node. Where that node could
// not be taken, a heavy subgraph is claimed by itself. An If around it is then run by ONNX Runtime's own kernel, but
// on this device, so that a merged decoder's caches do not pass through the host.
#include "ort/provider.h"
#include "gpu/device.h"
#include "ort/fused.h"
#include "ort/memory.h"
#include "ort/partition.h"

typedef struct provider {
    OrtEp ep;
    wgnn_device *dev;
    wgnn_precision precision;
    const OrtLogger *logger;
    OrtKernelRegistry *kernels; // May be NULL.
    bool whole;                 // One fused node is the session's whole graph.
    WGNN_LIST(OrtNodeComputeInfo *) fused;
} provider;

static bool is_subgraph(const OrtGraph *graph, const OrtNode **parent) {
    // A release that cannot give the node fails only where there is one.
    return wgnn_ort_check(wgnn_ort->Graph_GetParentNode(graph, parent), NULL) || *parent;
}

static bool runs_whole(const OrtGraph *theirs) {
    wgnn_ort_graph graph = {0};
    wgnn_ort_partition partition;
    wgnn_error err;
    const bool whole = !wgnn_ort_import(theirs, false, &graph, &err) &&
                       !wgnn_ort_partition_graph(&graph, &partition, &err) && partition.whole;
    wgnn_network_free(&graph.network);
    return whole;
}

static bool can_be_taken_later(const OrtNode *parent) {
    const OrtGraph *branches[2];
    size_t captures = 0, count = 0;
    if (!parent || wgnn_ort_check(wgnn_ort->Node_GetNumImplicitInputs(parent, &captures), NULL) ||
        wgnn_ort_check(wgnn_ort->Node_GetNumSubgraphs(parent, &count), NULL) ||
        wgnn_ort_check(wgnn_ort->Node_GetSubgraphs(parent, branches, WGNN_COUNT(branches), NULL), NULL))
        return false;
    if (captures && wgnn_ort_version < WGNN_ORT_CAPTURES) return false;
    return count == 1 || (count == 2 && runs_whole(branches[0]) && runs_whole(branches[1]));
}

static bool is_if_around_ours(const wgnn_ort_graph *graph, const wgnn_ort_node *n) {
    if (strcmp(n->node->type, "If") != 0) return false;
    for (size_t i = 0; i < n->read_count; i++)
        if (n->reads[i] && !n->reads[i]->declared) return false;
    for (size_t i = 0; i < n->node->out_count; i++)
        if (n->node->out[i] && !n->node->out[i]->declared) return false;
    for (uint32_t id = n->first; id < n->node->id; id++)
        if (!strncmp(graph->network.nodes.at[id]->type, WGNN_ORT_PROVIDER, strlen(WGNN_ORT_PROVIDER))) return true;
    return false;
}

static wgnn_status claim_rest(const provider *p, const wgnn_ort_graph *graph, const wgnn_ort_node *n,
                              OrtEpGraphSupportInfo *support, wgnn_error *err) {
    const OrtKernelDef *kernel = NULL;
    if (p->kernels && is_if_around_ours(graph, n))
        WGNN_TRY(wgnn_ort_check(wgnn_ort_ep->EpGraphSupportInfo_LookUpKernel(support, n->theirs, &kernel), err));
    if (kernel) return wgnn_ort_check(wgnn_ort_ep->EpGraphSupportInfo_AddSingleNode(support, n->theirs), err);
    wgnn_ort_log(p->logger, ORT_LOGGING_LEVEL_INFO, "wgnn leaves %s '%s': %s", n->node->type, n->node->name,
                 n->node->unsupported);
    return WGNN_OK;
}

static wgnn_status claim_groups(const provider *p, wgnn_ort_graph *graph, const wgnn_ort_partition *partition,
                                OrtEpGraphSupportInfo *support, wgnn_error *err) {
    const OrtNodeFusionOptions options = {WGNN_ORT_PLUGINS, .drop_constant_initializers = true};
    const OrtNode **nodes = (const OrtNode **)wgnn_arena_alloc(&graph->network.arena, graph->count, sizeof *nodes);
    if (!nodes) return wgnn_fail_memory(err);
    for (uint32_t group = 1; group <= partition->group_count; group++) {
        size_t count = 0;
        for (size_t i = 0; i < graph->count; i++)
            if (partition->groups[i] == group) nodes[count++] = graph->nodes[i].theirs;
        WGNN_TRY(wgnn_ort_check(wgnn_ort_ep->EpGraphSupportInfo_AddNodesToFuse(support, nodes, count, &options), err));
        wgnn_ort_log(p->logger, ORT_LOGGING_LEVEL_INFO, "wgnn runs a group of %zu of the graph's %zu nodes on %s",
                     count, graph->count, wgnn_device_adapter(p->dev)->name);
    }
    for (size_t i = 0; i < graph->count; i++)
        if (!partition->groups[i]) WGNN_TRY(claim_rest(p, graph, &graph->nodes[i], support, err));
    return WGNN_OK;
}

static wgnn_status claim(provider *p, const OrtGraph *theirs, wgnn_ort_graph *graph, OrtEpGraphSupportInfo *support,
                         wgnn_error *err) {
    wgnn_ort_partition partition;
    const OrtNode *parent = NULL;
    const bool inner = is_subgraph(theirs, &parent);
    if (wgnn_ort_version < WGNN_ORT_SUBGRAPHS && (inner || p->fused.count)) return WGNN_OK;
    WGNN_TRY(wgnn_ort_import(theirs, false, graph, err));
    WGNN_TRY(wgnn_ort_partition_graph(graph, &partition, err));
    if (!inner) {
        p->whole = partition.whole && partition.group_count;
    } else if (partition.whole && (!partition.heavy || can_be_taken_later(parent))) {
        return WGNN_OK;
    }
    return claim_groups(p, graph, &partition, support, err);
}

static OrtStatus *ORT_API_CALL get_capability(OrtEp *ep, const OrtGraph *theirs, OrtEpGraphSupportInfo *support) {
    provider *p = (provider *)ep;
    wgnn_ort_graph graph = {0};
    wgnn_error err;
    p->whole = false;
    if (p->dev && claim(p, theirs, &graph, support, &err))
        wgnn_ort_log(p->logger, ORT_LOGGING_LEVEL_WARNING, "wgnn leaves a graph to the CPU: %s", err.message);
    wgnn_network_free(&graph.network);
    return NULL;
}

static OrtStatus *ORT_API_CALL compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **nodes, size_t count,
                                       OrtNodeComputeInfo **infos, OrtNode **context_nodes) {
    (void)context_nodes;
    provider *p = (provider *)ep;
    wgnn_error err;
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; i < count && !st; i++) {
        st = wgnn_ort_fused_create(p->dev, p->precision, graphs[i], nodes[i], &infos[i], &err);
        if (!st && !WGNN_LIST_PUSH(p->fused, infos[i])) st = wgnn_fail_memory(&err);
    }
    return wgnn_ort_status(st, &err);
}

static void ORT_API_CALL release_infos(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count) {
    ((provider *)ep)->fused.count = 0;
    for (size_t i = 0; i < count; i++) wgnn_ort_fused_free(infos[i]);
}

// With no other node, all that comes to the device before the fused one runs is the application's inputs, and they last
// until the run ends.
static OrtStatus *ORT_API_CALL start_run(OrtEp *ep, const OrtRunOptions *options) {
    (void)options;
    wgnn_ort_memory_borrow(((provider *)ep)->whole);
    return NULL;
}

static OrtStatus *ORT_API_CALL end_run(OrtEp *ep, const OrtRunOptions *options, bool synchronise) {
    (void)options, (void)synchronise;
    const provider *p = (provider *)ep;
    wgnn_ort_memory_settle();
    for (size_t i = 0; i < p->fused.count; i++) wgnn_ort_fused_review(p->fused.at[i]);
    return NULL;
}

static OrtStatus *ORT_API_CALL create_if(void *state, const OrtKernelInfo *info, OrtKernelImpl **out) {
    (void)state;
    return wgnn_ort_ep->CreateIfKernel(info, out);
}

static OrtStatus *register_if(provider *p) {
    const OrtEpApi *api = wgnn_ort_ep;
    OrtKernelDefBuilder *builder = NULL;
    OrtKernelDef *kernel = NULL;
    OrtStatus *status = api->CreateKernelRegistry(&p->kernels);
    if (!status) status = api->CreateKernelDefBuilder(&builder);
    if (!status) status = api->KernelDefBuilder_SetOperatorType(builder, "If");
    if (!status) status = api->KernelDefBuilder_SetDomain(builder, "");
    if (!status) status = api->KernelDefBuilder_SetSinceVersion(builder, 1, 25);
    if (!status) status = api->KernelDefBuilder_SetExecutionProvider(builder, WGNN_ORT_PROVIDER);
    if (!status) status = api->KernelDefBuilder_SetInputMemType(builder, 0, OrtMemTypeCPUInput);
    if (!status) status = api->KernelDefBuilder_Build(builder, &kernel);
    if (!status) status = api->KernelRegistry_AddKernel(p->kernels, kernel, create_if, NULL);
    api->ReleaseKernelDef(kernel);
    api->ReleaseKernelDefBuilder(builder);
    return status;
}

static OrtStatus *ORT_API_CALL get_kernels(OrtEp *ep, const OrtKernelRegistry **out) {
    *out = ((provider *)ep)->kernels;
    return NULL;
}

static const char *ORT_API_CALL get_name(const OrtEp *ep) {
    (void)ep;
    return WGNN_ORT_PROVIDER;
}

wgnn_status wgnn_ort_provider_create(wgnn_device *dev, wgnn_precision precision, const OrtLogger *logger, OrtEp **out,
                                     wgnn_error *err) {
    provider *p = wgnn_alloc(1, sizeof *p);
    if (!p) return wgnn_fail_memory(err);
    *p = (provider){.dev = dev ? wgnn_device_retain(dev) : NULL, .precision = precision, .logger = logger};
    p->ep = (OrtEp){.ort_version_supported = (uint32_t)wgnn_min(wgnn_ort_version, WGNN_ORT_KERNELS),
                    .GetName = get_name,
                    .GetCapability = get_capability,
                    .Compile = compile,
                    .ReleaseNodeComputeInfos = release_infos,
                    .OnRunStart = start_run,
                    .OnRunEnd = end_run,
                    .GetKernelRegistry = get_kernels};
    const wgnn_status st = wgnn_ort_version >= WGNN_ORT_KERNELS ? wgnn_ort_check(register_if(p), err) : WGNN_OK;
    if (st) wgnn_ort_provider_free(&p->ep);
    *out = st ? NULL : &p->ep;
    return st;
}

void wgnn_ort_provider_free(OrtEp *ep) {
    provider *p = (provider *)ep;
    if (p->kernels) wgnn_ort_ep->ReleaseKernelRegistry(p->kernels);
    wgnn_device_close(p->dev);
    wgnn_free((void *)p->fused.at);
    wgnn_free(p);
}
