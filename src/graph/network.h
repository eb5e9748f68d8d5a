// A model as its file describes it, in the newest operator set and with its functions inlined. It never changes.
#ifndef WGNN_GRAPH_NETWORK_H
#define WGNN_GRAPH_NETWORK_H

#include "base/map.h"
#include "base/memory.h"
#include "base/paged.h"
#include "base/platform.h"
#include "base/shape.h"
#include "wgnn/model.h"

// ONNX's integers of fewer than 8 bits. Only constants have these types, and only quantised operators read them.
typedef struct wgnn_sub_byte_type {
    int number; // ONNX's.
    const char *name;
    int bits;
    bool is_signed;
} wgnn_sub_byte_type;
const wgnn_sub_byte_type *wgnn_sub_byte_type_of(wgnn_dtype type); // NULL for any other.

typedef struct wgnn_constant {
    wgnn_dtype type; // May be an ONNX type that wgnn lacks; there is no data then, unless it is a sub-byte one.
    wgnn_shape shape;
    const void *data; // Not aligned. It may be paged if these are large floats or codes: see base/paged.h.
    wgnn_key key;
} wgnn_constant;

typedef struct wgnn_value {
    const char *name;
    uint32_t id; // Below the network's value_count.
    uint32_t uses;
    uint32_t shape_uses; // Those among them that look at its shape only.
    const struct wgnn_node *producer;
    const wgnn_constant *constant; // For an input, its default.
    wgnn_port *declared;           // NULL unless its type is given. Of a file's, only the outputs of subgraphs have it.
} wgnn_value;

typedef enum wgnn_attribute_kind {
    WGNN_ATTRIBUTE_OTHER,
    WGNN_ATTRIBUTE_INTS,
    WGNN_ATTRIBUTE_FLOATS,
    WGNN_ATTRIBUTE_STRINGS,
    WGNN_ATTRIBUTE_TENSOR,
    WGNN_ATTRIBUTE_GRAPH,
} wgnn_attribute_kind;

// A single number or string is a list of one.
typedef struct wgnn_attribute {
    struct wgnn_attribute *next;
    const char *name;
    wgnn_attribute_kind kind;
    size_t count;
    union {
        const int64_t *ints;
        const float *floats;
        const char **strings;
        const wgnn_constant *tensor;
        const struct wgnn_graph *graph;
    };
} wgnn_attribute;

typedef struct wgnn_node {
    const struct wgnn_node *next;
    const char *name; // That of its first output, if the file gives none.
    const char *type; // With its domain in front, unless that is ONNX's own.
    const struct wgnn_op *op;
    const char *unsupported; // NULL, or why it cannot run.
    uint32_t id;             // Its place in the network's list of nodes.
    size_t in_count, out_count;
    wgnn_value **in, **out; // One that is left out is NULL.
    wgnn_attribute *attributes;
} wgnn_node;

// A subgraph uses the values of the graphs around it directly. The nodes may be in any order.
typedef struct wgnn_graph {
    const wgnn_node *first;
    size_t in_count, out_count;
    wgnn_value **in, **out;
} wgnn_graph;

typedef struct wgnn_network {
    wgnn_arena arena;
    WGNN_LIST(wgnn_file) files; // Constants point into these.
    wgnn_graph graph;
    wgnn_port *inputs, *outputs; // One for each of the graph's. Required inputs come first.
    wgnn_map inputs_by_name;
    const char *unsupported; // NULL, or why an input or output cannot be used.
    WGNN_LIST(wgnn_property) properties;
    WGNN_LIST(wgnn_node *) nodes; // Those of subgraphs too.
    uint32_t value_count;
    bool is_random; // A node may draw random numbers.
} wgnn_network;

const wgnn_attribute *wgnn_node_attribute(const wgnn_node *node, const char *name); // NULL if absent.
// The index of the first input with that name, or the number of inputs.
size_t wgnn_network_input(const wgnn_network *network, const char *name);
bool wgnn_network_index_inputs(wgnn_network *network); // Prepares for that. False if there is no memory.
void wgnn_network_free(wgnn_network *network);

#endif
