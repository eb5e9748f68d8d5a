// What the parts of the ONNX reader share.
#ifndef WGNN_ONNX_READER_H
#define WGNN_ONNX_READER_H

#include "base/identify.h"
#include "onnx/builder.h"
#include "onnx/wire.h"

typedef struct wgnn_reader {
    wgnn_builder build;
    const char *path; // NULL for a model in memory.
    bool damaged;
    wgnn_map functions; // By domain, name and overload: the message of each.
    wgnn_map external;  // By location: the bytes of each data file.
    size_t file_bytes, inlined_bytes;
    size_t attributes; // So far.
} wgnn_reader;

static inline wgnn_name wgnn_wire_name(wgnn_wire text) { return (wgnn_name){(const char *)text.data, text.size}; }
static inline wgnn_status wgnn_reader_string(wgnn_reader *r, wgnn_wire text, const char **out) {
    return wgnn_builder_string(&r->build, wgnn_wire_name(text), out);
}
wgnn_status wgnn_reader_load(wgnn_reader *r, const char *path, wgnn_wire *out);
// Sets *opset if a message imports ONNX's own operators. An import that is too new makes the network unsupported.
wgnn_status wgnn_read_opsets(wgnn_reader *r, wgnn_wire message, uint32_t number, int64_t *opset);
wgnn_key wgnn_reader_function_key(wgnn_wire domain, wgnn_wire name, wgnn_wire overload);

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

#endif
