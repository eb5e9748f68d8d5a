#include "graph/network.h"
#include <string.h>

const wgnn_attribute *wgnn_node_attribute(const wgnn_node *node, const char *name) {
    const wgnn_attribute *a = node->attributes;
    while (a && strcmp(a->name, name) != 0) a = a->next;
    return a;
}

void wgnn_network_free(wgnn_network *network) {
    for (size_t i = 0; i < network->files.count; i++) wgnn_file_close(&network->files.at[i]);
    wgnn_free(network->files.at);
    wgnn_free(network->properties.at);
    wgnn_free((void *)network->nodes.at);
    wgnn_arena_free(&network->arena);
    *network = (wgnn_network){0};
}
