// wgnn test: runs cases laid out as ONNX's backend tests are, CASE/model.onnx and CASE/test_data_set_K/*.pb.
#include "array.h"
#include "files.h"
#include "model/compare.h"
#include "model/inputs.h"
#include "runtime.h"
#include "system.h"
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static tolerance rule = {.relative = NAN, .absolute = 1e-5};

static const command_option options[] = {
    {"rtol", "R", parse_number, &rule.relative, "times the largest expected value (default 1e-3; 1e-2 in f16)"},
    {"atol", "A", parse_number, &rule.absolute, "added to that, to give the error allowed (default 1e-5)"},
    {"elementwise", NULL, parse_flag, &rule.elementwise, "scale --rtol by each expected value instead"},
    {0},
};

typedef struct session {
    wgnn_device *dev;
    wgnn_model *model; // Of the case that is running,
    size_t data_sets;  // the number that it has passed,
    double share;      // and its largest error as a part of what is allowed.
    size_t passed, failed;
} session;

typedef wgnn_status visitor(session *s, const char *path, wgnn_error *err);

static bool keep_name(void *names, const char *name) {
    char *copy = malloc(strlen(name) + 1);
    if (copy && !parse_words(memcpy(copy, name, strlen(name) + 1), names)) return true;
    free(copy);
    return false;
}

static int alphabetical(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// Visits the folders in a folder whose names begin with prefix, in order, until one fails.
static wgnn_status each_folder(session *s, const char *folder, const char *prefix, visitor *visit, wgnn_error *err) {
    words names = {0};
    wgnn_status st = WGNN_OK;
    if (!list_folder(folder, keep_name, &names))
        st = FAIL(err, WGNN_IO, "cannot open '%s': %s", folder, strerror(errno));
    if (names.count) qsort(names.item, names.count, sizeof *names.item, alphabetical);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.item[i];
        if (!st && name[0] != '.' && !strncmp(name, prefix, strlen(prefix))) {
            path_text path;
            st = make_path(&path, err, "%s%s%s", folder, *file_name_of(folder) ? "/" : "", name);
            if (!st && is_folder(path.text)) st = visit(s, path.text, err);
        }
        free((void *)name);
    }
    free(names.item);
    return st;
}

static wgnn_status read_inputs(const wgnn_model *model, const char *folder, inputs *in, wgnn_error *err) {
    TRY(inputs_create(model, in, err));
    for (;;) {
        path_text path;
        TRY(make_path(&path, err, "%s/input_%zu.pb", folder, in->count));
        if (!path_exists(path.text)) return WGNN_OK;
        wgnn_array array;
        TRY(array_read_pb(path.text, &array, err));
        const wgnn_port *port = wgnn_model_input(model, in->count);
        const wgnn_status st = inputs_claim(model, in, &port, path.text, err);
        if (st) {
            array_free(&array);
            return st;
        }
        array.name = port->name;
        in->array[in->count - 1] = array;
    }
}

static tolerance tolerance_for(const session *s, const wgnn_array *output) {
    const wgnn_precision precision = chosen_precision();
    const bool model_is_f16 = precision != WGNN_PRECISION_F32 && output->type == WGNN_F16;
    const bool in_f16 = (precision == WGNN_PRECISION_F16 || model_is_f16) && wgnn_device_adapter(s->dev)->has_f16;
    tolerance chosen = rule;
    if (isnan(rule.relative)) chosen.relative = in_f16 ? 1e-2 : 1e-3;
    return chosen;
}

static wgnn_status check_outputs(session *s, const char *folder, const wgnn_arrays *outputs, wgnn_error *err) {
    for (size_t i = 0;; i++) {
        path_text path;
        TRY(make_path(&path, err, "%s/output_%zu.pb", folder, i));
        const wgnn_array *got = wgnn_arrays_get(outputs, i);
        if (!got && !path_exists(path.text)) return WGNN_OK;
        if (!got) return FAIL(err, WGNN_INVALID, "the model has no output for output_%zu.pb", i);
        wgnn_arrays *want;
        TRY(wgnn_arrays_read_pb(path.text, &want, err));
        const wgnn_status st = compare_arrays(got, wgnn_arrays_get(want, 0), tolerance_for(s, got), &s->share, err);
        wgnn_arrays_free(want);
        TRY(st);
    }
}

static wgnn_status run_data_set(session *s, const char *folder, wgnn_error *err) {
    inputs in = {0};
    wgnn_arrays *outputs = NULL;
    wgnn_error cause;
    wgnn_status st = read_inputs(s->model, folder, &in, &cause);
    if (!st) st = wgnn_model_run(s->model, in.array, in.count, &outputs, &cause);
    if (!st) st = check_outputs(s, folder, outputs, &cause);
    wgnn_arrays_free(outputs);
    inputs_free(&in);
    s->data_sets++;
    return st ? FAIL(err, st, "%s: %s", file_name_of(folder), cause.message) : WGNN_OK;
}

static wgnn_status run_case(session *s, const char *folder, const char *model_path, wgnn_error *err) {
    s->data_sets = 0;
    s->share = 0;
    TRY(load_model(s->dev, model_path, &s->model, err));
    const wgnn_status st = each_folder(s, folder, "test_data_set_", run_data_set, err);
    wgnn_model_free(s->model);
    return st || s->data_sets ? st : FAIL(err, WGNN_INVALID, "there is no test_data_set_0 beside the model");
}

static void record(session *s, const char *folder, wgnn_status st, const wgnn_error *cause) {
    if (st) {
        s->failed++;
        print_line(stdout, "FAIL %s: %s", folder, cause->message);
    } else {
        s->passed++;
        print_line(stdout, "ok   %s (error at most %.2g%% of the tolerance)", folder, 100 * s->share);
    }
}

// A folder is a case, or holds cases at any depth. A case that fails is counted, and does not stop the others.
static wgnn_status run_cases_in(session *s, const char *folder, wgnn_error *err) {
    path_text model, data;
    TRY(make_path(&model, err, "%s/model.onnx", folder));
    TRY(make_path(&data, err, "%s/test_data_set_0", folder));
    if (!path_exists(model.text) && !path_exists(data.text)) return each_folder(s, folder, "", run_cases_in, err);
    wgnn_error cause;
    record(s, folder, run_case(s, folder, model.text, &cause), &cause);
    return WGNN_OK;
}

static wgnn_status run_tests(words operands, wgnn_error *err) {
    session s = {0};
    TRY(open_device(&s.dev, err));
    for (size_t i = 0; i < operands.count; i++) {
        const char *path = operands.item[i];
        if (operands.count > 1 && path_exists(path) && !is_folder(path)) { // The README that "cases/*" picks up.
            note("'%s' is not a folder and was passed over", path);
            continue;
        }
        const size_t before = s.passed + s.failed;
        wgnn_status st = *path ? run_cases_in(&s, path, err) : WGNN_OK;
        if (!st && s.passed + s.failed == before) st = FAIL(err, WGNN_INVALID, "there is no model.onnx in it");
        if (st) record(&s, path, st, err);
    }
    wgnn_device_close(s.dev);
    print_line(stdout, "%zu passed, %zu failed", s.passed, s.failed);
    if (s.failed) return FAIL(err, WGNN_INVALID, "%zu of %zu cases failed", s.failed, s.passed + s.failed);
    return s.passed ? WGNN_OK : FAIL(err, WGNN_INVALID, "none of the arguments is a folder");
}

const command test_command = {
    .name = "test",
    .operands = "CASE_DIR...",
    .summary = "Check models against expected outputs in the layout of ONNX's backend tests",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .is_operand = path_exists,
    .options = {options, runtime_options, model_options},
    .run = run_tests,
};
