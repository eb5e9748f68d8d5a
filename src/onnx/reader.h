// What the parts of the ONNX reader share.
#ifndef WGNN_ONNX_READER_H
#define WGNN_ONNX_READER_H

#include "base/identify.h"
#include "graph/network.h"
#include "onnx/wire.h"

typedef struct wgnn_reader {
    wgnn_network *net;
    wgnn_error *err;
    const char *path; // NULL for a model in memory.
    bool damaged, from_pytorch;
    wgnn_map values;    // By scope and name.
    wgnn_map functions; // By domain, name and overload: the message of each.
    wgnn_map external;  // By location: the bytes of each data file.
    int scopes, depth;
    size_t file_bytes, inlined_bytes;
    size_t nodes, attributes; // So far. Calls of functions count.
} wgnn_reader;

// The names that a graph or a function body can see.
typedef struct wgnn_scope {
    const struct wgnn_scope *outer; // NULL for the main graph and for a function body.
    int id;
    int64_t opset;
    const char *prefix;                         // For the names of nodes in a function.
    const wgnn_attribute *arguments, *defaults; // Of the function that is being inlined.
} wgnn_scope;

#define WGNN_READER_NEW(r, pointer, count)                                                                             \
    do {                                                                                                               \
        (pointer) = wgnn_arena_alloc(&(r)->net->arena, count, sizeof *(pointer));                                      \
        if (!(pointer)) return wgnn_fail_memory((r)->err);                                                             \
    } while (0)

// The texts belong to the network.
wgnn_status wgnn_reader_string(wgnn_reader *r, wgnn_wire text, const char **out);
wgnn_status wgnn_reader_format(wgnn_reader *r, const char **out, const char *format, ...) WGNN_PRINTF(3, 4);
wgnn_status wgnn_reader_load(wgnn_reader *r, const char *path, wgnn_wire *out);
wgnn_status wgnn_reader_value(wgnn_reader *r, const char *name, wgnn_value **out);
// Sets *opset if a message imports ONNX's own operators. An import that is too new makes the network unsupported.
wgnn_status wgnn_read_opsets(wgnn_reader *r, wgnn_wire message, uint32_t number, int64_t *opset);
wgnn_key wgnn_reader_function_key(wgnn_wire domain, wgnn_wire name, wgnn_wire overload);

const char *wgnn_onnx_type_name(int64_t type);
// What a file that is no ONNX model seems to be, or NULL.
const char *wgnn_onnx_mistaken_for(wgnn_wire file);

wgnn_status wgnn_read_tensor(wgnn_reader *r, wgnn_wire message, const char **name, const wgnn_constant **out);
wgnn_status wgnn_read_attributes(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, uint32_t number,
                                 wgnn_attribute **out);
// `around` has no id for the main graph.
wgnn_status wgnn_read_graph(wgnn_reader *r, const wgnn_scope *around, wgnn_wire message, wgnn_graph *out);
// Fills in the network's inputs and outputs from its main graph's message.
wgnn_status wgnn_read_ports(wgnn_reader *r, wgnn_wire message);
wgnn_status wgnn_read_declaration(wgnn_reader *r, wgnn_wire info, wgnn_value *value);

// A node has room for this many inputs at least, so that attributes can become inputs.
enum { WGNN_UPGRADE_INPUTS = 4 };
// Rewrites a node of an older operator set in the form that the newest one gives it.
wgnn_status wgnn_node_upgrade(wgnn_reader *r, wgnn_node *node, int64_t opset);

#endif
