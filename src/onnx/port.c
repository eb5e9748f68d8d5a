// The types and shapes that a graph declares for its inputs and outputs.
#include "graph/lazy.h"
#include "onnx/reader.h"

enum {
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    INFO_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
    DIM_NAME = 2,
};

static wgnn_status read_port_shape(wgnn_reader *r, wgnn_field shape, wgnn_port *port) {
    port->rank = shape.found && wgnn_wire_count(shape.bytes, SHAPE_DIM) <= WGNN_MAX_RANK ? 0 : -1;
    if (port->rank < 0) return WGNN_OK;
    WGNN_EACH_FIELD(f, shape.bytes, SHAPE_DIM) {
        const wgnn_field size = wgnn_wire_last(f.bytes, DIM_VALUE), name = wgnn_wire_last(f.bytes, DIM_NAME);
        port->dim[port->rank] = size.found ? wgnn_max((int64_t)size.value, -1) : -1;
        if (name.bytes.size) WGNN_TRY(wgnn_reader_string(r, name.bytes, &port->dim_name[port->rank]));
        port->rank++;
    }
    return WGNN_OK;
}

static wgnn_dtype element_type(wgnn_wire tensor) {
    return (wgnn_dtype)(wgnn_wire_last(tensor, TYPE_ELEMENT).value & INT32_MAX);
}

static wgnn_status read_tensor_type(wgnn_reader *r, wgnn_wire tensor, wgnn_port *port) {
    port->type = wgnn_dtype_size(element_type(tensor)) ? element_type(tensor) : WGNN_DTYPE_NONE;
    return read_port_shape(r, wgnn_wire_last(tensor, TYPE_SHAPE), port);
}

wgnn_status wgnn_read_declaration(wgnn_reader *r, wgnn_wire info, wgnn_value *value) {
    const wgnn_wire tensor = wgnn_wire_last(wgnn_wire_last(info, INFO_TYPE).bytes, TYPE_TENSOR).bytes;
    if (value->declared || !wgnn_dtype_size(element_type(tensor))) return WGNN_OK;
    WGNN_BUILDER_NEW(&r->build, value->declared, 1);
    return read_tensor_type(r, tensor, value->declared);
}

static wgnn_status read_port(wgnn_reader *r, wgnn_wire info, const char *role, const char *name, wgnn_port *port) {
    const wgnn_wire type = wgnn_wire_last(info, INFO_TYPE).bytes;
    const wgnn_field tensor = wgnn_wire_last(type, TYPE_TENSOR);
    const wgnn_dtype element = element_type(tensor.bytes);
    port->name = name;
    WGNN_TRY(read_tensor_type(r, tensor.bytes, port));
    if (r->build.net->unsupported || !type.size) return WGNN_OK;
    if (!tensor.found)
        return wgnn_builder_format(&r->build, &r->build.net->unsupported,
                                   "%s '%s' is a sequence, map or optional, not a tensor", role, name);
    if (element && !wgnn_dtype_size(element))
        return wgnn_builder_format(&r->build, &r->build.net->unsupported, "%s '%s' has the unsupported type %s", role,
                                   name, wgnn_onnx_type_name(element));
    return WGNN_OK;
}

wgnn_status wgnn_read_ports(wgnn_reader *r, wgnn_wire message) {
    wgnn_network *net = r->build.net;
    wgnn_value **sorted = NULL;
    WGNN_BUILDER_NEW(&r->build, sorted, net->graph.in_count);
    WGNN_BUILDER_NEW(&r->build, net->inputs, net->graph.in_count);
    WGNN_BUILDER_NEW(&r->build, net->outputs, net->graph.out_count);
    size_t count = 0;
    for (uint32_t optional = 0; optional < 2; optional++) {
        wgnn_value **value = net->graph.in;
        WGNN_EACH_FIELD(f, message, GRAPH_INPUT) {
            if (((*value)->constant != NULL) == optional) {
                WGNN_TRY(read_port(r, f.bytes, "input", (*value)->name, &net->inputs[count]));
                net->inputs[count].optional = optional;
                sorted[count++] = *value;
            }
            value++;
        }
    }
    net->graph.in = sorted;
    if (!wgnn_network_index_inputs(net)) return wgnn_fail_memory(r->build.err);
    count = 0;
    WGNN_EACH_FIELD(f, message, GRAPH_OUTPUT) {
        WGNN_TRY(read_port(r, f.bytes, "output", net->graph.out[count]->name, &net->outputs[count]));
        count++;
    }
    return count ? WGNN_OK : wgnn_fail(r->build.err, WGNN_INVALID, "the graph has no outputs");
}
