// Reading the attributes of a node or a function.
#include "onnx/reader.h"

enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_TYPE = 20, // Each of its values is one less than the number of the field that it stands for.
    ATTRIBUTE_REFERENCE = 21,
};

enum { MOST_IN_NODE = 256, MOST_IN_MODEL = 1000000 };

static uint32_t field_in_use(wgnn_wire message) {
    const uint64_t type = wgnn_wire_last(message, ATTRIBUTE_TYPE).value;
    if (type) return type < ATTRIBUTE_STRINGS ? (uint32_t)type + 1 : 0;
    for (uint32_t number = ATTRIBUTE_FLOAT; number <= ATTRIBUTE_STRINGS; number++)
        if (wgnn_wire_first(message, number).found) return number;
    return 0;
}

static wgnn_status read_numbers(wgnn_reader *r, wgnn_wire message, uint32_t number, wgnn_attribute *a) {
    const bool real = number == ATTRIBUTE_FLOAT || number == ATTRIBUTE_FLOATS;
    const wgnn_wire_type type = real ? WGNN_WIRE_FIXED32 : WGNN_WIRE_VARINT;
    // A writer may leave out a single number that is zero.
    a->count = number < ATTRIBUTE_FLOATS ? 1 : wgnn_wire_numbers(message, number, type, NULL, 0, 0);
    a->kind = real ? WGNN_ATTRIBUTE_FLOATS : WGNN_ATTRIBUTE_INTS;
    const size_t size = real ? sizeof(float) : sizeof(int64_t);
    void *numbers = wgnn_arena_alloc(&r->build.net->arena, a->count, size);
    if (!numbers) return wgnn_fail_memory(r->build.err);
    wgnn_wire_numbers(message, number, type, numbers, size, a->count);
    a->ints = numbers;
    return WGNN_OK;
}

static wgnn_status read_strings(wgnn_reader *r, wgnn_wire message, uint32_t number, wgnn_attribute *a) {
    a->kind = WGNN_ATTRIBUTE_STRINGS;
    WGNN_BUILDER_NEW(&r->build, a->strings, wgnn_wire_count(message, number) + 1);
    a->strings[0] = "";
    WGNN_EACH_FIELD(f, message, number) WGNN_TRY(wgnn_reader_string(r, f.bytes, &a->strings[a->count++]));
    if (number == ATTRIBUTE_STRING) a->count = 1;
    return WGNN_OK;
}

static wgnn_status read_value(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, wgnn_attribute *a) {
    const uint32_t number = field_in_use(message);
    if (!number) return WGNN_OK;
    if (number == ATTRIBUTE_STRING || number == ATTRIBUTE_STRINGS) return read_strings(r, message, number, a);
    if (number != ATTRIBUTE_TENSOR && number != ATTRIBUTE_GRAPH) return read_numbers(r, message, number, a);
    const wgnn_wire inner = wgnn_wire_last(message, number).bytes;
    a->count = 1;
    if (number == ATTRIBUTE_TENSOR) {
        const char *name = NULL;
        a->kind = WGNN_ATTRIBUTE_TENSOR;
        return wgnn_read_tensor(r, inner, &name, &a->tensor);
    }
    wgnn_graph *graph = NULL;
    WGNN_BUILDER_NEW(&r->build, graph, 1);
    a->kind = WGNN_ATTRIBUTE_GRAPH;
    a->graph = graph;
    return wgnn_read_graph(r, scope, inner, graph);
}

static const wgnn_attribute *find(const wgnn_attribute *a, wgnn_wire name) {
    while (a && !wgnn_wire_is(name, a->name)) a = a->next;
    return a;
}

wgnn_status wgnn_read_attributes(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, uint32_t number,
                                 wgnn_attribute **out) {
    const size_t count = wgnn_wire_count(message, number);
    r->attributes += count;
    if (count > MOST_IN_NODE)
        return wgnn_fail(r->build.err, WGNN_UNSUPPORTED, "a node is over the limit of %d attributes", MOST_IN_NODE);
    if (r->attributes > MOST_IN_MODEL)
        return wgnn_fail(r->build.err, WGNN_UNSUPPORTED, "the model is over the limit of %d attributes", MOST_IN_MODEL);
    WGNN_EACH_FIELD(f, message, number) {
        wgnn_attribute *a = NULL;
        WGNN_BUILDER_NEW(&r->build, a, 1);
        const wgnn_wire reference = wgnn_wire_last(f.bytes, ATTRIBUTE_REFERENCE).bytes;
        if (reference.size) {
            const wgnn_attribute *given = find(scope->arguments, reference);
            if (!given) given = find(scope->defaults, reference);
            if (!given) continue;
            *a = *given;
        } else {
            WGNN_TRY(read_value(r, scope, f.bytes, a));
        }
        WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(f.bytes, ATTRIBUTE_NAME).bytes, &a->name));
        a->next = *out;
        *out = a;
    }
    return WGNN_OK;
}
