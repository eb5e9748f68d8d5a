// Building a network out of ONNX's nodes and named tensors, whether they come from a file or from ONNX Runtime.
//
// Whoever has the graph enters a scope for it, defines its tensors by name, and for each node calls wgnn_builder_node,
// fills it in, and calls wgnn_builder_qualify and wgnn_builder_append. wgnn_builder_resolve then finds each operator.
#ifndef WGNN_ONNX_BUILDER_H
#define WGNN_ONNX_BUILDER_H

#include "graph/network.h"

// All zeros but for the first two fields. Free it with wgnn_builder_free.
typedef struct wgnn_builder {
    wgnn_network *net;
    wgnn_error *err;
    bool whole_size_resize; // Resize aligns corners to the output's whole size in every opset, as ONNX Runtime does.
    wgnn_map values;        // By scope and name.
    int scopes, depth;
    size_t nodes; // So far. Calls of functions count.
} wgnn_builder;

// The names that a graph or a function body can see.
typedef struct wgnn_scope {
    const struct wgnn_scope *outer; // NULL for the main graph and for a function body.
    int id;
    int64_t opset;
    const char *prefix;                         // For the names of nodes in a function.
    const wgnn_attribute *arguments, *defaults; // Of the function that is being inlined.
} wgnn_scope;

// Text that need not be terminated.
typedef struct wgnn_name {
    const char *text;
    size_t length;
} wgnn_name;

// Where the next node of a graph is linked in.
typedef const wgnn_node **wgnn_graph_end;

#define WGNN_BUILDER_NEW(b, pointer, count)                                                                            \
    do {                                                                                                               \
        (pointer) = wgnn_arena_alloc(&(b)->net->arena, count, sizeof *(pointer));                                      \
        if (!(pointer)) return wgnn_fail_memory((b)->err);                                                             \
    } while (0)

// The texts belong to the network.
wgnn_status wgnn_builder_string(wgnn_builder *b, wgnn_name text, const char **out);
wgnn_status wgnn_builder_format(wgnn_builder *b, const char **out, const char *format, ...) WGNN_PRINTF(3, 4);

wgnn_status wgnn_builder_enter(wgnn_builder *b, wgnn_scope *scope); // Gives the scope its id.
static inline void wgnn_builder_leave(wgnn_builder *b) { b->depth--; }

wgnn_status wgnn_builder_value(wgnn_builder *b, const char *name, wgnn_value **out); // One that no scope knows.
wgnn_status wgnn_builder_bind(wgnn_builder *b, const wgnn_scope *scope, wgnn_name name, wgnn_value *value);
wgnn_status wgnn_builder_define(wgnn_builder *b, const wgnn_scope *scope, wgnn_name name, wgnn_value **out); // Both.
// Both give NULL for an unknown name. The second also looks in the scopes around.
wgnn_value *wgnn_builder_find_here(const wgnn_builder *b, const wgnn_scope *scope, wgnn_name name);
wgnn_value *wgnn_builder_find(const wgnn_builder *b, const wgnn_scope *scope, wgnn_name name);

// A node's list of inputs has room for this many at least, so that attributes can become inputs.
enum { WGNN_UPGRADE_INPUTS = 4 };
wgnn_status wgnn_builder_node(wgnn_builder *b, wgnn_node **out);
// Puts a foreign domain in front of the node's type, or rewrites one of ONNX's own in the newest operator set.
wgnn_status wgnn_builder_qualify(wgnn_builder *b, wgnn_node *node, wgnn_name domain, int64_t opset);
wgnn_status wgnn_builder_append(wgnn_builder *b, wgnn_node *node, wgnn_graph_end *end);
// Finds the node's operator, or says in `unsupported` why it cannot run. Fails if its inputs do not fit the operator.
wgnn_status wgnn_builder_resolve(wgnn_builder *b, wgnn_node *node);
void wgnn_builder_free(wgnn_builder *b);

bool wgnn_onnx_is_standard(wgnn_name domain);
// Sets *unsupported, unless it is set, if wgnn has operators of this domain but not of so new a version.
wgnn_status wgnn_builder_check_opset(wgnn_builder *b, wgnn_name domain, int64_t version, const char **unsupported);
const char *wgnn_onnx_type_name(int64_t type);
wgnn_status wgnn_node_upgrade(wgnn_builder *b, wgnn_node *node, int64_t opset); // For wgnn_builder_qualify.

#endif
