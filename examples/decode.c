// Generates tokens with a language model as Optimum or onnxruntime-genai exports it. The KV cache stays on the GPU as
// the model's state, and each token is drawn there too, so a step reads back eight bytes.
//
//     decode model.onnx 20 504 3575 282     twenty tokens after a prompt of three
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wgnn/wgnn.h>

enum { MOST_TOKENS = 4096, MOST_INPUTS = 512 };
static const char PAST[] = "past_key_values";
static int64_t tokens[MOST_TOKENS], ones[MOST_TOKENS], positions[MOST_TOKENS];

static bool is_past(const wgnn_port *port) { return !strncmp(port->name, PAST, strlen(PAST)); }

// past_key_values.0.key follows from present.0.key, and so on.
static wgnn_status bind_cache(wgnn_model *model, wgnn_error *err) {
    wgnn_status st = WGNN_OK;
    const wgnn_port *port = NULL;
    for (size_t i = 0; !st && (port = wgnn_model_input(model, i)); i++) {
        if (!is_past(port)) continue;
        char present[256];
        snprintf(present, sizeof present, "present%s", port->name + strlen(PAST));
        st = wgnn_model_bind_state(model, port->name, present, err);
    }
    return st;
}

// The inputs for the tokens from `seen` to `total`. The first step also gives an empty cache.
static size_t list_inputs(const wgnn_model *model, int64_t seen, int64_t total, wgnn_array *inputs) {
    size_t count = 0;
    const wgnn_port *port = NULL;
    for (size_t i = 0; i < MOST_INPUTS && (port = wgnn_model_input(model, i)); i++) {
        const char *name = port->name;
        if (!strcmp(name, "input_ids"))
            inputs[count++] = (wgnn_array){name, tokens + seen, WGNN_I64, 2, {1, total - seen}};
        if (!strcmp(name, "position_ids"))
            inputs[count++] = (wgnn_array){name, positions + seen, WGNN_I64, 2, {1, total - seen}};
        if (!strcmp(name, "attention_mask")) inputs[count++] = (wgnn_array){name, ones, WGNN_I64, 2, {1, total}};
        if (is_past(port) && !seen)
            inputs[count++] = (wgnn_array){name, NULL, port->type, 4, {1, port->dim[1], 0, port->dim[3]}};
    }
    return count;
}

static wgnn_status step(wgnn_model *model, int64_t seen, int64_t total, wgnn_error *err) {
    static wgnn_array inputs[MOST_INPUTS];
    const wgnn_run_output logits = {.name = "logits"};
    const wgnn_sampling *greedy = WGNN_SAMPLING(.temperature = 0, .step = (uint32_t)total);
    wgnn_run *run = NULL;
    wgnn_arrays *drawn = NULL;
    wgnn_status st =
        wgnn_model_submit(model,
                          WGNN_RUN_DESC(.arrays = inputs, .array_count = list_inputs(model, seen, total, inputs),
                                        .outputs = &logits, .output_count = 1, .sampling = greedy),
                          &run, err);
    if (!st) st = wgnn_run_arrays(run, &drawn, err);
    if (!st) tokens[total] = *(const int64_t *)wgnn_arrays_get(drawn, 0)->data;
    wgnn_arrays_free(drawn);
    wgnn_run_free(run);
    return st;
}

int main(int argc, char **argv) {
    const int64_t prompt = argc - 3, wanted = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (prompt < 1 || wanted < 1 || wanted > MOST_TOKENS - prompt)
        return fputs("usage: decode MODEL COUNT TOKEN...\n", stderr), 2;
    for (int64_t i = 0; i < MOST_TOKENS; i++) {
        tokens[i] = i < prompt ? strtol(argv[3 + i], NULL, 10) : 0;
        ones[i] = 1;
        positions[i] = i;
    }
    wgnn_error err;
    wgnn_device *dev = NULL;
    wgnn_model *model = NULL;
    wgnn_status st = wgnn_device_open(NULL, &dev, &err);
    if (!st) st = wgnn_model_load(dev, WGNN_MODEL_DESC(.path = argv[1]), &model, &err);
    if (!st) st = bind_cache(model, &err);
    for (int64_t seen = 0, total = prompt; !st && total < prompt + wanted; seen = total++) {
        st = step(model, seen, total, &err);
        if (!st) printf("%lld\n", (long long)tokens[total]);
    }
    if (st) fprintf(stderr, "%s\n", err.message);
    wgnn_model_free(model);
    wgnn_device_close(dev);
    return st ? 1 : 0;
}
