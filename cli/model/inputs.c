#include "model/inputs.h"
#include "array.h"
#include "formats/npy.h"
#include "model/photo.h"
#include "output.h"
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static words files;

const command_option input_options[] = {
    {"input", "[NAME=]FILE...", parse_words, &files, ".npy, .pb, PNG or JPEG; unnamed ones go in graph order",
     .letter = 'i'},
    {0},
};

wgnn_status inputs_create(const wgnn_model *model, inputs *out, wgnn_error *err) {
    size_t ports = 0;
    while (wgnn_model_input(model, ports)) ports++;
    *out = (inputs){.array = calloc(ports + 1, sizeof *out->array)};
    return out->array ? WGNN_OK : FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
}

void inputs_free(inputs *in) {
    for (size_t i = 0; i < in->count; i++) array_free(&in->array[i]);
    free(in->array);
    *in = (inputs){0};
}

static bool is_given(const inputs *in, const wgnn_port *port) {
    for (size_t i = 0; i < in->count; i++)
        if (in->array[i].name == port->name) return true;
    return false;
}

static const wgnn_port *first_missing(const wgnn_model *model, const inputs *in) {
    const wgnn_port *port;
    for (size_t i = 0; (port = wgnn_model_input(model, i)) && !port->optional; i++)
        if (!is_given(in, port)) return port;
    return NULL;
}

wgnn_status inputs_claim(const wgnn_model *model, inputs *in, const wgnn_port **port, const char *source,
                         wgnn_error *err) {
    if (!*port) *port = first_missing(model, in);
    if (!*port) return FAIL(err, WGNN_INVALID, "too many inputs: the model has none left for '%s'", source);
    if (is_given(in, *port)) return FAIL(err, WGNN_INVALID, "input '%s' is given twice", (*port)->name);
    in->array[in->count++] = (wgnn_array){.name = (*port)->name};
    return WGNN_OK;
}

// The input whose name is the first length bytes of name, or NULL.
static const wgnn_port *find_input(const wgnn_model *model, const char *name, size_t length) {
    const wgnn_port *port;
    for (size_t i = 0; (port = wgnn_model_input(model, i)); i++)
        if (strlen(port->name) == length && !memcmp(port->name, name, length)) break;
    return port;
}

// Names and paths may both hold '=', so the model's own names decide where one ends.
static const wgnn_port *named_port(const wgnn_model *model, const char *word) {
    const wgnn_port *port = NULL;
    for (const char *sign = strchr(word, '='); sign && !port; sign = strchr(sign + 1, '='))
        port = find_input(model, word, sign - word);
    return port;
}

static wgnn_status no_such_input(const wgnn_model *model, const char *word, wgnn_error *err) {
    char names[512] = "";
    const wgnn_port *port;
    for (size_t i = 0; (port = wgnn_model_input(model, i)) && !port->optional; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s'%s'", i ? ", " : "", port->name);
    return FAIL(err, WGNN_INVALID, "the model has no input '%.*s'; it takes %s", (int)strcspn(word, "="), word,
                *names ? names : "none");
}

typedef wgnn_status array_maker(const char *value, const wgnn_port *port, wgnn_array *out, wgnn_error *err);

// Handles the words of the list that are NAME=VALUE, or else those that are a bare VALUE.
static wgnn_status add_some(const wgnn_model *model, words list, bool named, array_maker *make, inputs *in,
                            wgnn_error *err) {
    for (size_t i = 0; i < list.count; i++) {
        const char *word = list.item[i];
        const wgnn_port *port = named_port(model, word);
        const bool has_name = port != NULL;
        if (!has_name && strchr(word, '=') && !path_exists(word)) return no_such_input(model, word, err);
        if (has_name != named) continue;
        const char *value = has_name ? word + strlen(port->name) + 1 : word;
        TRY(inputs_claim(model, in, &port, value, err));
        TRY(make(value, port, &in->array[in->count - 1], err));
        in->array[in->count - 1].name = port->name;
    }
    return WGNN_OK;
}

// Those with names go first, so that the others take what is left.
static wgnn_status add_each(const wgnn_model *model, words list, array_maker *make, inputs *in, wgnn_error *err) {
    TRY(add_some(model, list, true, make, in, err));
    return add_some(model, list, false, make, in, err);
}

static wgnn_status refuse_file(const file_bytes *file, wgnn_error *err) {
    const char *what = file->size ? wgnn_identify_file(file->data, file->size) : "empty";
    return FAIL(err, WGNN_INVALID, "'%s' is not a .npy, .pb, PNG or JPEG file%s%s", file->path, what ? ": it is " : "",
                what ? what : "");
}

static wgnn_status decode_file(const char *path, const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    if (has_extension(path, ".pb")) return array_read_pb(path, out, err);
    file_bytes file;
    TRY(read_file(path, &file, err));
    const wgnn_status st = is_npy(&file)     ? npy_decode(&file, out, err)
                           : is_photo(&file) ? photo_decode(&file, port, out, err)
                                             : refuse_file(&file, err);
    free(file.data);
    return st;
}

static size_t count_finite(const wgnn_array *array) {
    size_t finite = 0;
    for (size_t i = 0, count = array_count(array); i < count; i++) finite += isfinite(array_value(array, i)) != 0;
    return finite;
}

static wgnn_status read_input(const char *path, const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    TRY(protect_file(path, err));
    TRY(decode_file(path, port, out, err));
    if (out->type == port->type || !is_float(out->type) || !is_float(port->type)) return WGNN_OK;
    note("'%s' is %s and was converted to %s", path, wgnn_dtype_name(out->type), wgnn_dtype_name(port->type));
    const size_t finite = count_finite(out);
    TRY(array_convert(out, port->type, err));
    if (count_finite(out) == finite) return WGNN_OK;
    return FAIL(err, WGNN_INVALID, "'%s' holds values that are too large for %s, the type of input '%s'", path,
                wgnn_dtype_name(port->type), port->name);
}

wgnn_status inputs_read(const wgnn_model *model, inputs *out, wgnn_error *err) {
    TRY(inputs_create(model, out, err));
    return add_each(model, files, read_input, out, err);
}

// Floats lie in [-1, 1). Integers are 0, the one value that is safe as an index.
static wgnn_status fill_randomly(const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    static uint64_t state = 1;
    out->type = is_float(port->type) ? WGNN_F32 : port->type;
    TRY(array_allocate(out, port->name, err));
    for (size_t i = 0, count = is_float(port->type) ? array_count(out) : 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        ((float *)out->data)[i] = (float)(state >> 40) / (1 << 23) - 1;
    }
    return array_convert(out, port->type, err);
}

// Reads what follows the last '='. False if it is no shape.
static bool read_sizes(const char *word, wgnn_array *out) {
    const char *sign = strrchr(word, '='), *at = sign ? sign + 1 : word;
    while (isdigit((unsigned char)*at) && out->rank < WGNN_MAX_RANK) {
        char *end;
        out->dim[out->rank++] = strtoll(at, &end, 10);
        if (!*end) return true;
        if (*end != 'x' && *end != ',') return false;
        at = end + 1;
    }
    return false;
}

const char *parse_shapes(const char *text, void *to) {
    _Static_assert(WGNN_MAX_RANK == 8, "the message names it");
    return read_sizes(text, &(wgnn_array){0}) ? parse_words(text, to) : "up to 8 sizes as in 1x3x224x224";
}

static wgnn_status invent_shaped(const char *shape, const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    read_sizes(shape, out);
    return fill_randomly(port, out, err);
}

// An open first size is taken for the batch.
static wgnn_status invent_declared(const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    bool known = port->rank >= 0;
    for (int32_t i = 0; i < port->rank; i++) {
        out->dim[out->rank++] = i == 0 && port->dim[i] < 0 ? 1 : port->dim[i];
        known = known && out->dim[i] >= 0;
    }
    if (known) return fill_randomly(port, out, err);
    return FAIL(err, WGNN_INVALID, "input '%s' is %s: give its sizes with --shape", port->name, port_shape(port).text);
}

wgnn_status inputs_invent(const wgnn_model *model, words shapes, inputs *in, wgnn_error *err) {
    TRY(add_each(model, shapes, invent_shaped, in, err));
    for (const wgnn_port *port; (port = first_missing(model, in));) {
        TRY(inputs_claim(model, in, &port, port->name, err));
        TRY(invent_declared(port, &in->array[in->count - 1], err));
    }
    return WGNN_OK;
}
