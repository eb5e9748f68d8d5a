// The inputs of one run: read from the files of -i, or made up for a benchmark.
#ifndef WGNN_CLI_INPUTS_H
#define WGNN_CLI_INPUTS_H

#include "command.h"

typedef struct inputs {
    wgnn_array *array; // Each is named, and there is room for every input of the model.
    size_t count;
} inputs;

extern const command_option input_options[];

// Call inputs_free after a failure too.
wgnn_status inputs_create(const wgnn_model *model, inputs *out, wgnn_error *err);
wgnn_status inputs_read(const wgnn_model *model, inputs *out, wgnn_error *err); // Creates them, then reads -i.
const char *parse_shapes(const char *text, void *to); // As parse_words, for [NAME=]1x3x224x224.
// Adds random data for each [NAME=]1x3x224x224 in shapes, and for every required input still missing.
wgnn_status inputs_invent(const wgnn_model *model, words shapes, inputs *in, wgnn_error *err);
// Gives the next array to port, or if that is NULL to the first required input still missing. source is for errors.
wgnn_status inputs_claim(const wgnn_model *model, inputs *in, const wgnn_port **port, const char *source,
                         wgnn_error *err);
void inputs_free(inputs *in);

#endif
