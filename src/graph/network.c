#include "graph/network.h"
#include <string.h>

const wgnn_attribute *wgnn_node_attribute(const wgnn_node *node, const char *name) {
    const wgnn_attribute *a = node->attributes;
    while (a && strcmp(a->name, name) != 0) a = a->next;
    return a;
}

static wgnn_key key_of(const char *name) {
    wgnn_key key = {0};
    wgnn_key_add_string(&key, name);
    return key;
}

size_t wgnn_network_input(const wgnn_network *network, const char *name) {
    const wgnn_port *port = wgnn_map_get(&network->inputs_by_name, key_of(name));
    return port ? (size_t)(port - network->inputs) : network->graph.in_count;
}

bool wgnn_network_index_inputs(wgnn_network *network) {
    for (size_t i = network->graph.in_count; i-- > 0;)
        if (!wgnn_map_put(&network->inputs_by_name, key_of(network->inputs[i].name), &network->inputs[i])) return false;
    return true;
}

void wgnn_network_free(wgnn_network *network) {
    wgnn_map_free(&network->inputs_by_name);
    for (size_t i = 0; i < network->files.count; i++) wgnn_file_free(&network->files.at[i]);
    wgnn_free(network->files.at);
    wgnn_free(network->properties.at);
    wgnn_free((void *)network->nodes.at);
    wgnn_arena_free(&network->arena);
    *network = (wgnn_network){0};
}

const wgnn_sub_byte_type *wgnn_sub_byte_type_of(wgnn_dtype type) {
    static const wgnn_sub_byte_type types[] = {
        {21, "uint4", 4, false}, {22, "int4", 4, true}, {25, "uint2", 2, false}, {26, "int2", 2, true}};
    for (size_t i = 0; i < WGNN_COUNT(types); i++)
        if (types[i].number == (int)type) return &types[i];
    return NULL;
}
