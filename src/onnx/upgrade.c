// The differences between operator sets. What comes after the builder knows only the newest.
#include "onnx/builder.h"
#include <string.h>

// Each row applies to the operators that it names, in the sets before `until`. A name ending in * is a prefix.
typedef struct change {
    const char *types;
    int64_t until;
    enum { DROP, TO_INPUT, DEFAULT_INT, DEFAULT_TEXT, SET_IF_MORE_OUTPUTS, SECOND_INPUT_TO, RENAME } action;
    const char *attribute;
    int64_t number;
    const char *text;
} change;

// Four attributes are ours, for old meanings that the newest set cannot express: `flatten` on the softmax family,
// `per_channel` on PRelu, and `legacy_nearest` and `whole_size` on Resize.
static const change changes[] = {
    {"*", 6, DROP, "consumed_inputs", 0, NULL},
    {"Add Sub Mul Div Pow And Or Xor Equal Less Greater Gemm", 7, DROP, "broadcast", 0, NULL},
    {"BatchNormalization Dropout", 7, DROP, "is_test", 0, NULL},
    {"BatchNormalization", 14, SET_IF_MORE_OUTPUTS, "training_mode", 1, NULL},
    {"Clip", 11, TO_INPUT, "min", 1, NULL},
    {"Clip", 11, TO_INPUT, "max", 2, NULL},
    {"DFT", 20, DEFAULT_INT, "axis", 1, NULL},
    {"DFT", 20, TO_INPUT, "axis", 2, NULL},
    {"Dropout", 12, DROP, "ratio", 0, NULL},
    {"DynamicSlice", INT64_MAX, RENAME, NULL, 10, "Slice"},
    {"GRU LSTM RNN", 7, DROP, "output_sequence", 0, NULL},
    {"Pad", 11, TO_INPUT, "pads", 1, NULL},
    {"Pad", 11, TO_INPUT, "value", 2, NULL},
    {"PRelu", 7, DEFAULT_INT, "per_channel", 1, NULL},
    {"Reduce*", 18, TO_INPUT, "axes", 1, NULL},
    {"Reshape", 5, TO_INPUT, "shape", 1, NULL},
    {"Upsample", 9, TO_INPUT, "scales", 1, NULL},
    {"Upsample", INT64_MAX, RENAME, NULL, 10, "Resize"},
    {"Resize", 11, SECOND_INPUT_TO, NULL, 2, NULL},
    {"Resize", 11, DEFAULT_TEXT, "coordinate_transformation_mode", 0, "asymmetric"},
    {"Resize", 11, DEFAULT_INT, "legacy_nearest", 1, NULL},
    {"Resize", 19, DEFAULT_INT, "whole_size", 1, NULL},
    {"RoiAlign", 16, DEFAULT_TEXT, "coordinate_transformation_mode", 0, "output_half_pixel"},
    {"Scatter", INT64_MAX, RENAME, NULL, 11, "ScatterElements"},
    {"Scan", 9, RENAME, NULL, 8, "Scan of opset 8"},
    {"Slice", 10, TO_INPUT, "starts", 1, NULL},
    {"Slice", 10, TO_INPUT, "ends", 2, NULL},
    {"Slice", 10, TO_INPUT, "axes", 3, NULL},
    {"Softmax LogSoftmax Hardmax", 13, DEFAULT_INT, "axis", 1, NULL},
    {"Softmax LogSoftmax Hardmax", 13, DEFAULT_INT, "flatten", 1, NULL},
    {"Split", 13, TO_INPUT, "split", 1, NULL},
    {"Squeeze Unsqueeze", 13, TO_INPUT, "axes", 1, NULL},
    {"TopK", 10, TO_INPUT, "k", 1, NULL},
};

static bool names(const char *types, const char *type) {
    for (size_t length = 0; *types; types += length + (types[length] == ' ')) {
        length = strcspn(types, " ");
        if (types[length - 1] == '*' ? strncmp(types, type, length - 1) == 0
                                     : strncmp(types, type, length) == 0 && !type[length])
            return true;
    }
    return false;
}

static const wgnn_attribute *detach(wgnn_node *node, const char *name) {
    wgnn_attribute **link = &node->attributes;
    while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
    const wgnn_attribute *found = *link;
    if (found) *link = found->next;
    return found;
}

static void set_input(wgnn_node *node, int64_t index, wgnn_value *value) {
    node->in[index] = value;
    node->in_count = (size_t)wgnn_max((int64_t)node->in_count, index + 1);
}

static wgnn_status to_input(wgnn_builder *b, wgnn_node *node, const change *c) {
    const wgnn_attribute *a = detach(node, c->attribute);
    if (!a) return WGNN_OK;
    if (a->kind != WGNN_ATTRIBUTE_INTS && a->kind != WGNN_ATTRIBUTE_FLOATS)
        return wgnn_fail(b->err, WGNN_INVALID, "%s '%s': the attribute %s has to hold numbers", node->type, node->name,
                         a->name);
    wgnn_constant *constant = NULL;
    WGNN_BUILDER_NEW(b, constant, 1);
    *constant = (wgnn_constant){a->kind == WGNN_ATTRIBUTE_INTS ? WGNN_I64 : WGNN_F32, WGNN_SHAPE((int64_t)a->count),
                                a->ints, wgnn_key_unique()};
    wgnn_value *value = NULL;
    WGNN_TRY(wgnn_builder_value(b, a->name, &value));
    value->constant = constant;
    set_input(node, c->number, value);
    return WGNN_OK;
}

static wgnn_status set_default(wgnn_builder *b, wgnn_node *node, const change *c) {
    if (wgnn_node_attribute(node, c->attribute)) return WGNN_OK;
    wgnn_attribute *a = NULL;
    WGNN_BUILDER_NEW(b, a, 1);
    *a = (wgnn_attribute){node->attributes, c->attribute, WGNN_ATTRIBUTE_INTS, 1, .ints = &c->number};
    if (c->action == DEFAULT_TEXT) {
        a->kind = WGNN_ATTRIBUTE_STRINGS;
        a->strings = (const char **)&c->text;
    }
    node->attributes = a;
    return WGNN_OK;
}

static bool has_more_outputs(const wgnn_node *node) {
    for (size_t i = 1; i < node->out_count; i++)
        if (node->out[i]) return true;
    return false;
}

wgnn_status wgnn_node_upgrade(wgnn_builder *b, wgnn_node *node, int64_t opset) {
    if (b->whole_size_resize && !strcmp(node->type, "Resize")) opset = wgnn_min(opset, 18);
    for (const change *c = changes; c < changes + WGNN_COUNT(changes); c++) {
        if (opset >= c->until || !names(c->types, node->type)) continue;
        switch (c->action) {
        case DROP: detach(node, c->attribute); break;
        case TO_INPUT: WGNN_TRY(to_input(b, node, c)); break;
        case DEFAULT_INT:
        case DEFAULT_TEXT: WGNN_TRY(set_default(b, node, c)); break;
        case SET_IF_MORE_OUTPUTS: WGNN_TRY(has_more_outputs(node) ? set_default(b, node, c) : WGNN_OK); break;
        case SECOND_INPUT_TO:
            set_input(node, c->number, node->in[1]);
            node->in[1] = NULL;
            break;
        case RENAME:
            node->type = c->text;
            opset = c->number;
            break;
        }
    }
    return WGNN_OK;
}
