// Fails each host allocation of a model's load and runs in turn. Every failure has to be a status that leaks nothing.
#include "support/harness.h"
#include "wgnn/wgnn.h"
#include <string.h>

// A protobuf message. Every field here has a number below 16.
typedef struct message {
    uint8_t data[1024];
    size_t size;
} message;

static void put_int(message *m, int field, int value) {
    m->data[m->size++] = (uint8_t)(field << 3);
    m->data[m->size++] = (uint8_t)value;
}

static void put_bytes(message *m, int field, const void *data, size_t size) {
    m->data[m->size++] = (uint8_t)(field << 3 | 2);
    if (size > 127) m->data[m->size++] = (uint8_t)(size | 128);
    m->data[m->size++] = (uint8_t)(size > 127 ? size >> 7 : size);
    memcpy(m->data + m->size, data, size);
    m->size += size;
}

// Each letter names a tensor.
static void put_node(message *graph, const char *type, const char *inputs, const char *output) {
    message node = {0};
    for (; *inputs; inputs++) put_bytes(&node, 1, inputs, 1);
    put_bytes(&node, 2, output, 1);
    put_bytes(&node, 4, type, strlen(type));
    put_bytes(graph, 1, node.data, node.size);
}

static void put_port(message *graph, int field, const char *name) {
    message port = {0};
    put_bytes(&port, 1, name, 1);
    put_bytes(graph, field, port.data, port.size);
}

// p = relu(x w), and y = the positive elements of p. That needs weights, a question to the GPU and checked indices.
static message make_model(void) {
    static const float weights[] = {1, -1, 2, 1};
    message tensor = {0}, graph = {0}, opset = {0}, model = {0};
    put_int(&tensor, 1, 2);
    put_int(&tensor, 1, 2);
    put_int(&tensor, 2, WGNN_F32);
    put_bytes(&tensor, 8, "w", 1);
    put_bytes(&tensor, 9, weights, sizeof weights);
    put_bytes(&graph, 5, tensor.data, tensor.size);
    put_node(&graph, "MatMul", "xw", "m");
    put_node(&graph, "Relu", "m", "p");
    put_node(&graph, "NonZero", "p", "n");
    put_node(&graph, "Transpose", "n", "t");
    put_node(&graph, "GatherND", "pt", "y");
    put_port(&graph, 11, "x");
    put_port(&graph, 12, "y");
    put_port(&graph, 12, "p");
    put_int(&opset, 2, 17);
    put_bytes(&model, 7, graph.data, graph.size);
    put_bytes(&model, 8, opset.data, opset.size);
    return model;
}

static wgnn_status run(wgnn_model *model, size_t input_count, float wanted) {
    const wgnn_array x = {.data = (float[]){3, 1}, .type = WGNN_F32, .rank = 2, .dim = {1, 2}};
    wgnn_arrays *outputs = NULL;
    const wgnn_status st = wgnn_model_run(model, &x, input_count, &outputs, &test_error);
    if (st) assert_null(outputs);
    if (!st) assert_int_equal(wgnn_arrays_get(outputs, 0)->dim[0], 1);
    if (!st) assert_float_equal(*(const float *)wgnn_arrays_get(outputs, 0)->data, wanted, 0);
    wgnn_arrays_free(outputs);
    return st;
}

// True if an allocation failed. A run that fails is tried again, and has to work then.
static bool attempt(const message *file, int64_t failing) {
    wgnn_model *model = NULL;
    wgnn_alloc_fail_after(failing);
    wgnn_status st =
        wgnn_model_load(test_device(), WGNN_MODEL_DESC(.data = file->data, .size = file->size), &model, &test_error);
    if (!st) ASSERT_OK(wgnn_model_bind_state(model, "x", "p", &test_error));
    if (!st) st = run(model, 1, 5);
    if (!st) st = run(model, 0, 5);
    const bool failed = wgnn_alloc_fail_after(0) <= 0;
    if (st && (st != WGNN_OUT_OF_MEMORY || !failed)) fail_msg("allocation %d: %s", (int)failing, test_error.message);
    if (st && model) ASSERT_OK(run(model, 1, 5));
    wgnn_model_free(model);
    return failed;
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    const message file = make_model();
    assert_false(attempt(&file, INT32_MAX));
    const uint64_t before = wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES);
    int64_t failing = 1;
    while (attempt(&file, failing)) failing++;
    assert_true(failing > 50);
    assert_int_equal(wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES), before);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_may_fail)};
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
