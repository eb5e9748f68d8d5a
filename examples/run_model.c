// Runs an ONNX model of one input on zeros, and prints the start of each output.
#include <stdio.h>
#include <stdlib.h>
#include <wgnn/wgnn.h>

// An array of the declared type and shape, with 1 for each size that is open. Its data is NULL if memory has run out.
static wgnn_array zeros_for(const wgnn_port *port) {
    wgnn_array array = {.name = port->name, .type = port->type};
    size_t count = 1;
    for (int32_t i = 0; i < port->rank; i++) {
        array.dim[array.rank++] = port->dim[i] < 0 ? 1 : port->dim[i];
        count *= (size_t)array.dim[i];
    }
    array.data = calloc(count, wgnn_dtype_size(port->type));
    return array;
}

static void print_start(size_t index, const wgnn_array *output) {
    double values[4];
    size_t count = 1;
    for (uint32_t i = 0; i < output->rank; i++) count *= (size_t)output->dim[i];
    const size_t shown = count < 4 ? count : 4;
    wgnn_convert(values, WGNN_F64, output->data, output->type, shown, NULL);
    printf("output %zu has %zu of %s:", index, count, wgnn_dtype_name(output->type));
    for (size_t i = 0; i < shown; i++) printf(" %g", values[i]);
    puts(shown < count ? " ..." : "");
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: run_model MODEL\n", stderr);
        return 2;
    }
    wgnn_error err;
    wgnn_device *dev = NULL;
    wgnn_model *model = NULL;
    wgnn_arrays *outputs = NULL;
    wgnn_status st = wgnn_device_open(NULL, &dev, &err);
    if (!st) st = wgnn_model_load(dev, WGNN_MODEL_DESC(.path = argv[1]), &model, &err);

    const wgnn_port *port = st ? NULL : wgnn_model_input(model, 0);
    const wgnn_array input = port ? zeros_for(port) : (wgnn_array){0};
    if (!st) st = wgnn_model_run(model, &input, port ? 1 : 0, &outputs, &err);
    for (size_t i = 0; !st && i < wgnn_arrays_count(outputs); i++) print_start(i, wgnn_arrays_get(outputs, i));
    if (st) fprintf(stderr, "%s\n", err.message);

    free((void *)input.data);
    wgnn_arrays_free(outputs);
    wgnn_model_free(model);
    wgnn_device_close(dev);
    return st ? 1 : 0;
}
