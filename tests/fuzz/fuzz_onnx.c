// Reads an ONNX file, and plans it on the idle back end for inputs of the shapes that it declares.
#include "onnx/wire.h"
#include "support/fuzz.h"
#include "support/idle_backend.h"
#include "support/protobuf.h"
#include <string.h>

enum { MOST_INPUTS = 32, MOST_ELEMENTS = 1 << 18, RUNS_ON_A_DEVICE = 20000 };

static wgnn_device *device(int adapter) {
    static wgnn_device *devices[IDLE_ADAPTERS];
    static size_t runs[IDLE_ADAPTERS];
    if (runs[adapter]++ % RUNS_ON_A_DEVICE == 0) { // It keeps every shader that it has seen.
        wgnn_device_close(devices[adapter]);
        devices[adapter] = idle_device_open(adapter, "");
    }
    return devices[adapter];
}

static void touch_text(const char *text) { fuzz_touch(text, text ? strlen(text) : 0); }

static void describe(const wgnn_model *model) {
    const wgnn_port *port;
    const wgnn_property *property;
    const wgnn_operator_use *use;
    for (size_t i = 0; (port = wgnn_model_output(model, i)); i++) {
        touch_text(port->name);
        for (int axis = 0; axis < port->rank; axis++) touch_text(port->dim_name[axis]);
    }
    for (size_t i = 0; (property = wgnn_model_property(model, i)); i++) touch_text(property->value);
    for (size_t i = 0; (use = wgnn_model_operator(model, i)); i++) touch_text(use->unsupported);
}

// Every element is 1. The data is NULL for a shape that is too large, which the library has to refuse.
static wgnn_array invent(const wgnn_port *port) {
    wgnn_array array = {.type = port->type ? port->type : WGNN_F32, .rank = port->rank < 0 ? 1 : (uint32_t)port->rank};
    double count = 1;
    for (uint32_t i = 0; i < array.rank; i++) {
        array.dim[i] = port->rank < 0 || port->dim[i] < 0 ? 2 : port->dim[i];
        count *= (double)array.dim[i];
    }
    if (count > MOST_ELEMENTS) return array;
    const size_t size = wgnn_dtype_size(array.type), bytes = (size_t)count * size;
    char *data = malloc(bytes ? bytes : 1);
    REQUIRE(data);
    if (bytes) wgnn_convert(data, array.type, &(float){1}, WGNN_F32, 1, NULL);
    for (size_t done = size; done < bytes; done *= 2)
        memcpy(data + done, data, done < bytes - done ? done : bytes - done);
    array.data = data;
    return array;
}

static void run(wgnn_model *model) {
    wgnn_array inputs[MOST_INPUTS];
    size_t count = 0;
    for (const wgnn_port *port; count < MOST_INPUTS && (port = wgnn_model_input(model, count)) && !port->optional;)
        inputs[count++] = invent(port);
    wgnn_error err = {0};
    wgnn_arrays *outputs = NULL;
    if (fuzz_accepted(wgnn_model_run(model, inputs, count, &outputs, &err), &err)) {
        wgnn_arrays_free(outputs);
        // The plan is replayed, after all that was needed to make it has gone.
        if (wgnn_model_run(model, inputs, count, &outputs, &err)) REQUIRE(strstr(err.message, "the idle device"));
        wgnn_arrays_free(outputs);
    }
    while (count) free((void *)inputs[--count].data);
}

// The options are taken from model_version, which wgnn ignores, so that every finding is a plain ONNX file.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MODEL_VERSION = 5 };
    const uint64_t options = wgnn_wire_last((wgnn_wire){data, size, &(bool){false}}, MODEL_VERSION).value;
    wgnn_model_desc desc = {sizeof desc, .precision = (wgnn_precision)(options / 3 % 3),
                            .no_rewrites = options % 5 == 4};
    if (options % 7 == 6) {
        static const float weights[64] = {1, 2, 3};
        fuzz_file("weights", weights, sizeof weights);
        desc.path = fuzz_file("model.onnx", data, size);
    } else {
        desc.data = data;
        desc.size = size;
    }
    wgnn_device *dev = device((int)(options % IDLE_ADAPTERS));
    wgnn_error err = {0};
    wgnn_model *model = NULL;
    const wgnn_status st = wgnn_model_load(dev, &desc, &model, &err);
    if (st) {
        fuzz_accepted(st, &err);
        return 0;
    }
    describe(model);
    run(model);
    wgnn_model_free(model);
    wgnn_device_wait(dev, NULL);
    REQUIRE(wgnn_device_counter(dev, WGNN_COUNTER_BYTES) == 0);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return protobuf_mutate(PROTOBUF_MODEL, data, size, room, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t room, unsigned seed) {
    return protobuf_cross(PROTOBUF_MODEL, first, first_size, second, second_size, out, room, seed);
}
