#include "support/jobs.h"
#include "base/error.h"
#include <math.h>
#include <string.h>

#define E (&job->error)
// Makes the call unless an earlier one has failed.
#define STEP(call) (st = st ? st : (st = (call)) == WGNN_OUT_OF_MEMORY && job->retries ? (call) : st)

static wgnn_status expect(test_job *job, const char *what, float got, float wanted) {
    if (fabsf(got - wanted) <= 1e-5F * fabsf(wanted)) return WGNN_OK;
    return wgnn_fail(E, WGNN_INTERNAL, "%s is %g, expected %g", what, got, wanted);
}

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

// Each letter names a tensor. `node` may have attributes already.
static void put_node_like(message node, message *graph, const char *type, const char *inputs, const char *output) {
    for (; *inputs; inputs++) put_bytes(&node, 1, inputs, 1);
    put_bytes(&node, 2, output, 1);
    put_bytes(&node, 4, type, strlen(type));
    put_bytes(graph, 1, node.data, node.size);
}

static void put_node(message *graph, const char *type, const char *inputs, const char *output) {
    put_node_like((message){0}, graph, type, inputs, output);
}

static void put_port(message *graph, int field, const char *name) {
    message port = {0};
    put_bytes(&port, 1, name, 1);
    put_bytes(graph, field, port.data, port.size);
}

static message model_of(const message *graph) {
    message opset = {0}, model = {0};
    put_int(&opset, 2, 17);
    put_bytes(&model, 7, graph->data, graph->size);
    put_bytes(&model, 8, opset.data, opset.size);
    return model;
}

// p = relu(x w), and y = the positive elements of p. That needs weights, a question to the GPU and checked indices.
static message make_model(void) {
    static const float weights[] = {1, -1, 2, 1};
    message tensor = {0}, graph = {0};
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
    return model_of(&graph);
}

wgnn_status test_job_load_model(test_job *job, wgnn_model **out) {
    const message file = make_model();
    return wgnn_model_load(job->dev, WGNN_MODEL_DESC(.data = file.data, .size = file.size), out, E);
}

// Both x = [3 s, s] and the p that follows from it, [5 s, 0], give y = [5 s].
static wgnn_status run_model(test_job *job, wgnn_model *model, float s, size_t input_count) {
    const wgnn_array x = {.data = (float[]){3 * s, s}, .type = WGNN_F32, .rank = 2, .dim = {1, 2}};
    wgnn_arrays *outputs = NULL;
    wgnn_status st = wgnn_model_run(model, &x, input_count, &outputs, E);
    if (st && outputs) return wgnn_fail(E, WGNN_INTERNAL, "a run that failed gave outputs");
    if (!st) st = expect(job, "the length of y", (float)wgnn_arrays_get(outputs, 0)->dim[0], 1);
    if (!st) st = expect(job, "y", *(const float *)wgnn_arrays_get(outputs, 0)->data, 5 * s);
    wgnn_arrays_free(outputs);
    return st;
}

static wgnn_status model_job(test_job *job) {
    wgnn_model *model = job->shared;
    wgnn_status st = WGNN_OK;
    if (!model) STEP(test_job_load_model(job, &model));
    for (int i = 0; i < job->runs || !i; i++) STEP(run_model(job, model, job->seed + (float)(i % 3), 1));
    if (job->shared) return st;
    STEP(wgnn_model_bind_state(model, "x", "p", E));
    STEP(run_model(job, model, job->seed, 1));
    STEP(run_model(job, model, job->seed, 0));
    wgnn_model_free(model);
    return st;
}

// y = x + x + ..., for as long as its largest element is below that of l. The loop's condition comes from the GPU.
static message make_loop_model(void) {
    message body = {0}, attribute = {0}, loop = {0}, graph = {0};
    put_node(&body, "Add", "vx", "w");
    put_node(&body, "ReduceMax", "w", "m");
    put_node(&body, "Less", "ml", "d");
    for (const char *name = "icv"; *name; name++) put_port(&body, 11, name);
    put_port(&body, 12, "d");
    put_port(&body, 12, "w");
    put_bytes(&attribute, 1, "body", 4);
    put_bytes(&attribute, 6, body.data, body.size);
    put_bytes(&loop, 5, attribute.data, attribute.size);
    put_bytes(&loop, 1, "", 0);
    put_bytes(&loop, 1, "", 0);
    put_node_like(loop, &graph, "Loop", "x", "y");
    put_node(&graph, "Neg", "x", "n");
    put_port(&graph, 11, "x");
    put_port(&graph, 11, "l");
    put_port(&graph, 12, "y");
    put_port(&graph, 12, "n");
    return model_of(&graph);
}

// Three runs in flight: n = -x stays on the device and feeds a second run, into a tensor that has to be copied to, and
// the third loops. A run that has failed stays failed, so this is a single step.
static wgnn_status overlap_runs(test_job *job, wgnn_model *model, wgnn_tensor *part, float s) {
    const wgnn_array arrays[] = {{.name = "l", .data = (float[]){3.5F * s}, .type = WGNN_F32, .rank = 1, .dim = {1}},
                                 {.name = "x", .data = (float[]){s, 1}, .type = WGNN_F32, .rank = 1, .dim = {2}}};
    const wgnn_run_output kept = {.name = "n", .on_device = 1}, bound = {.name = "n", .tensor = part}, read = {"y"};
    wgnn_run *runs[3] = {0};
    wgnn_run_input x = {.name = "x"};
    wgnn_tensor *negated = NULL;
    wgnn_arrays *outputs = NULL;
    float twice_negated[2] = {NAN, NAN};
    wgnn_run_desc *desc = WGNN_RUN_DESC(.arrays = arrays, .array_count = 2, .outputs = &kept, .output_count = 1);
    wgnn_status st = wgnn_model_submit(model, desc, &runs[0], E);
    if (!st) st = wgnn_run_tensor(runs[0], 0, &negated, E);
    desc = WGNN_RUN_DESC(.arrays = arrays, .array_count = 1, .tensors = &x, .tensor_count = 1, .outputs = &bound,
                         .output_count = 1, .cancellable = 1);
    x.tensor = negated;
    if (!st) st = wgnn_model_submit(model, desc, &runs[1], E);
    wgnn_tensor_free(negated);
    x.tensor = part;
    desc->outputs = &read;
    if (!st) st = wgnn_model_submit(model, desc, &runs[2], E);
    for (size_t i = 0; i < 3 && !st; i++) st = wgnn_run_wait(runs[i], E);
    if (!st) st = wgnn_run_arrays(runs[2], &outputs, E);
    if (!st) st = wgnn_tensor_download(part, twice_negated, sizeof twice_negated, E);
    if (!st) st = expect(job, "x, negated twice", twice_negated[0], s);
    if (!st) st = expect(job, "the loop's sum", *(const float *)wgnn_arrays_get(outputs, 0)->data, 4 * s);
    // A submission may be refused for the sake of an earlier run, which then has the cause.
    for (size_t i = 0; st == WGNN_INVALID && i < 3 && runs[i]; i++)
        if (wgnn_run_wait(runs[i], E)) st = job->error.status;
    wgnn_arrays_free(outputs);
    for (size_t i = 0; i < 3; i++) wgnn_run_free(runs[i]);
    return st;
}

static wgnn_status runs_job(test_job *job) {
    const message file = make_loop_model();
    wgnn_model *model = NULL;
    wgnn_tensor *whole = NULL, *part = NULL;
    wgnn_status st = WGNN_OK;
    STEP(wgnn_model_load(job->dev, WGNN_MODEL_DESC(.data = file.data, .size = file.size), &model, E));
    STEP(wgnn_tensor_create(job->dev, WGNN_TENSOR_DESC(.rank = 1, .dim = {4}), &whole, E));
    STEP(
        wgnn_tensor_create(job->dev, WGNN_TENSOR_DESC(.storage = whole, .offset = 8, .rank = 1, .dim = {2}), &part, E));
    for (int i = 0; i < job->runs || !i; i++) STEP(overlap_runs(job, model, part, job->seed + (float)(i % 3)));
    wgnn_tensor_free(part);
    wgnn_tensor_free(whole);
    wgnn_model_free(model);
    return st;
}

// A recording that could not be finished is of no further use, so this is a single step.
static wgnn_status record_relu(test_job *job, wgnn_tensor *y, wgnn_recording **r) {
    wgnn_recording_free(*r);
    WGNN_TRY(wgnn_recording_create(job->dev, r, E));
    WGNN_TRY(wgnn_activate(job->dev,
                           WGNN_ACTIVATE_DESC(.recording = *r, .x = y, .y = y, .activation = WGNN_ACTIVATION_RELU), E));
    return wgnn_recording_finish(*r, E);
}

// y = relu(x w'), with packed weights.
static wgnn_status kernel_job(test_job *job) {
    static const float weights[] = {1, 2, 3, 4, -1, -1, -1, -1};
    wgnn_device *dev = job->dev;
    wgnn_tensor *x = NULL, *raw = NULL, *w = NULL, *y = NULL;
    wgnn_recording *r = NULL;
    wgnn_status st = WGNN_OK;
    STEP(wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {1, 4}), &x, E));
    STEP(wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {2, 4}, .data = weights), &raw, E));
    STEP(wgnn_tensor_pack(raw, &w, E));
    STEP(wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {1, 2}), &y, E));
    STEP(record_relu(job, y, &r));
    for (int i = 0; i < job->runs || !i; i++) {
        const float s = job->seed + (float)(i % 3), input[] = {s, 1, 1, 2 * s};
        float got[2] = {NAN, NAN};
        STEP(wgnn_tensor_upload(x, input, sizeof input, E));
        STEP(wgnn_gemm(dev, WGNN_GEMM_DESC(.a = x, .b = w, .y = y, .transpose_b = 1), E));
        STEP(wgnn_recording_replay(r, E));
        STEP(wgnn_tensor_download(y, got, sizeof got, E));
        STEP(expect(job, "y[0]", got[0], 9 * s + 5));
        STEP(expect(job, "y[1]", got[1], 0));
    }
    wgnn_recording_free(r);
    wgnn_tensor_free(x);
    wgnn_tensor_free(raw);
    wgnn_tensor_free(w);
    wgnn_tensor_free(y);
    return st;
}

// A chain of three numbers, 0, m and 4 s. With the ends pinned, m settles halfway.
static wgnn_status sheaf_job(test_job *job) {
    static const uint32_t nodes[] = {0, 1, 2};
    static const uint8_t ends[] = {1, 0, 1};
    const float s = job->seed, states[] = {0, 0, 4 * s};
    const wgnn_sheaf_desc *chain = WGNN_SHEAF_DESC(.node_count = 3, .dimension = 1, .states = states, .edge_count = 2,
                                                   .sources = nodes, .targets = nodes + 1);
    wgnn_sheaf *sheaf = NULL;
    wgnn_status st = WGNN_OK;
    float got = NAN;
    STEP(wgnn_sheaf_create(job->dev, chain, &sheaf, E));
    for (int i = 0; i < job->runs || !i; i++) {
        const float m = (float)(1 + 2 * (i % 3));
        STEP(wgnn_sheaf_write(sheaf, WGNN_SHEAF_STATES, 1, &m, 1, E));
        STEP(wgnn_sheaf_read(sheaf, WGNN_SHEAF_ENERGY, 0, &got, 1, E));
        STEP(expect(job, "the energy", got, m * m + (4 * s - m) * (4 * s - m)));
    }
    STEP(wgnn_sheaf_extend(sheaf, WGNN_SHEAF_SOLVE_DESC(.pinned = ends, .max_iterations = 1), NULL, E));
    STEP(wgnn_sheaf_read(sheaf, WGNN_SHEAF_STATES, 1, &got, 1, E));
    STEP(expect(job, "the middle state", got, 2 * s));
    wgnn_sheaf_free(sheaf);
    return st;
}

enum { SCENE_ROWS = 20, SCENE_COLUMNS = 27, SCENE_BANDS = 3 };

typedef struct scene {
    int seed;
    int64_t right; // Elements that came back as they should.
} scene;

static int16_t scene_pixel(const scene *s, int64_t row, int64_t column, int64_t band) {
    return (int16_t)(s->seed + 100 * row - 7 * column + 1000 * band);
}

static bool scene_has(int64_t row, int64_t column) { return row != column && (row < 12 || column < 12); }

static int read_scene(void *context, uint32_t reader, const wgnn_rect *rect, void *pixels, uint8_t *mask) {
    int16_t *next = pixels;
    for (int64_t row = rect->start[0]; row < rect->start[0] + rect->size[0]; row++)
        for (int64_t column = rect->start[1]; column < rect->start[1] + rect->size[1]; column++) {
            *mask++ = scene_has(row, column);
            for (int64_t band = 0; band < SCENE_BANDS; band++) *next++ = scene_pixel(context, row, column, band);
        }
    return reader > 1;
}

static int check_scene(void *context, const wgnn_rect *rect, const void *pixels) {
    scene *s = context;
    const int16_t *next = pixels;
    for (int64_t row = rect->start[0]; row < rect->start[0] + rect->size[0]; row++)
        for (int64_t column = rect->start[1]; column < rect->start[1] + rect->size[1]; column++)
            for (int64_t band = 0; band < SCENE_BANDS; band++) {
                const int wanted = scene_has(row, column) ? scene_pixel(s, row, column, band) : INT16_MIN;
                s->right += (next ? *next++ : INT16_MIN) == wanted;
            }
    return 0;
}

static wgnn_status run_tiler(test_job *job, wgnn_tiler *tiler, int seed) {
    scene s = {seed};
    WGNN_TRY(wgnn_tiler_run(
        tiler, WGNN_TILER_RUN_DESC(.read = read_scene, .write = check_scene, .context = &s, .readers = 2), E));
    return expect(job, "the number of right elements", (float)s.right, SCENE_ROWS * SCENE_COLUMNS * SCENE_BANDS);
}

// The model gives back its input, but by way of the largest pixel, so that windows are blended.
static wgnn_status tiler_job(test_job *job) {
    message graph = {0};
    put_node(&graph, "GlobalMaxPool", "x", "m");
    put_node(&graph, "Min", "xm", "y");
    put_port(&graph, 11, "x");
    put_port(&graph, 12, "y");
    const message file = model_of(&graph);
    const wgnn_tiler_desc *desc =
        WGNN_TILER_DESC(.size = {SCENE_ROWS, SCENE_COLUMNS}, .bands = SCENE_BANDS, .type = WGNN_I16,
                        .scale = (float[]){1, 1, 1}, .masked = 1, .interleaved = 1, .output_type = WGNN_I16,
                        .output_nodata = INT16_MIN, .tile = 16, .batch = 2);
    wgnn_model *model = NULL;
    wgnn_tiler *tiler = NULL;
    wgnn_status st = WGNN_OK;
    STEP(wgnn_model_load(job->dev, WGNN_MODEL_DESC(.data = file.data, .size = file.size), &model, E));
    STEP(wgnn_tiler_create(model, desc, &tiler, E));
    for (int i = 0; i < job->runs || !i; i++) STEP(run_tiler(job, tiler, (int)job->seed + i % 3));
    wgnn_tiler_free(tiler);
    wgnn_model_free(model);
    return st;
}

const test_job_kind test_jobs[] = {
    {"model", model_job}, {"kernels", kernel_job}, {"sheaf", sheaf_job}, {"tiler", tiler_job}, {"runs", runs_job}};
