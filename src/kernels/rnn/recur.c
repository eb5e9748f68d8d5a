// Choosing and launching the kernel of the recurrence: resident.wgsl, one dispatch that keeps the weights in registers
// from the first step to the last, or step.wgsl, one dispatch for each step. Both read weights that pack.wgsl has laid
// out.
#include "kernels/rnn/recur.h"
#include "base/memory.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"
#include <inttypes.h>
#include <string.h>

struct wgnn_recur_variant {
    const char *name;
    int threads;
    int units, bands, rows, unroll; // See step.wgsl. The resident kernel has no units.
};

// On an H100, more threads and weights in workgroup memory gained the resident kernel nothing, and larger tiles lost.
static const wgnn_recur_variant variants[] = {
    {.name = "resident", .threads = 256},
    {.name = "step-8x16", .threads = 256, .units = 8, .bands = 4, .rows = 4, .unroll = 4},
    {.name = "step-8x8", .threads = 256, .units = 8, .bands = 2, .rows = 4, .unroll = 4},
    {.name = "step-8x4", .threads = 256, .units = 8, .bands = 1, .rows = 4, .unroll = 2},
    {.name = "step-4x1", .threads = 128, .units = 4, .bands = 1, .rows = 1, .unroll = 4},
    {.name = "step-plain", .threads = 32, .units = 32, .bands = 1, .rows = 4, .unroll = 1},
};

enum { MOST_HELD = 48 }; // Vectors of weights in a thread's registers, of which it has at most 255.
// Past this, what one workgroup has to fetch at every step takes longer than a dispatch does.
enum { MOST_RESIDENT_BYTES = 420 * 1024 };

const char *wgnn_rnn_variant(size_t index) { return index < WGNN_COUNT(variants) ? variants[index].name : NULL; }

// How the recurrent weights are cut up and padded.
typedef struct layout {
    int64_t units, quads, threads;
    int64_t depth; // Resident only.
} layout;

static layout layout_of(const wgnn_recur_variant *v, const wgnn_recursion *r) {
    layout l = {.units = wgnn_round_up(r->size, v->units ? v->units : 32), .quads = wgnn_ceil_div(r->size, 4)};
    l.threads = v->threads;
    if (v->units) return l;
    const int64_t slices = wgnn_max(wgnn_min(v->threads / l.units, l.units / 16), 1);
    l.depth = wgnn_ceil_div(l.units / 4, slices);
    l.quads = slices * l.depth;
    l.threads = slices * l.units;
    return l;
}

// Every variant keeps to WebGPU's default limits, so only the size matters.
static bool suits(const wgnn_recur_variant *v, const wgnn_recursion *r) {
    return v->units || (r->size <= v->threads && r->gates * r->size * r->size * 4 <= MOST_RESIDENT_BYTES);
}

static const wgnn_recur_variant *find(const char *name) {
    for (size_t i = 0; i < WGNN_COUNT(variants); i++)
        if (strcmp(variants[i].name, name) == 0) return &variants[i];
    return NULL;
}

static int64_t groups_of(const wgnn_recur_variant *v, const wgnn_recursion *r) {
    if (!v->units) return r->op->directions * r->batch;
    return r->op->directions * wgnn_ceil_div(r->size, v->units) * wgnn_ceil_div(r->batch, (int64_t)v->bands * v->rows);
}

static const wgnn_recur_variant *fastest(const wgnn_caps *caps, const wgnn_recursion *r) {
    if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE) return find("step-plain");
    const wgnn_recur_variant *v = find("resident");
    // A resident workgroup shares no weights between sequences, so many rounds of them lose to a tiled GEMM.
    if (r->steps > 1 && suits(v, r) &&
        groups_of(v, r) * r->gates * r->size * r->size <= (int64_t)caps->compute_units << 19)
        return v;
    // The largest tile that the batch fills and that gives most compute units a second workgroup to hide latency with.
    static const char *const tiles[] = {"step-8x16", "step-8x8"};
    for (size_t i = 0; i < WGNN_COUNT(tiles); i++) {
        v = find(tiles[i]);
        if (r->batch * 2 > (int64_t)v->bands * v->rows && groups_of(v, r) * 2 >= (int64_t)caps->compute_units * 3)
            return v;
    }
    return find(r->batch > 1 ? "step-8x4" : "step-4x1");
}

wgnn_status wgnn_recur_choose(const wgnn_caps *caps, const wgnn_recursion *r, const wgnn_recur_variant **out,
                              wgnn_error *err) {
    const char *name = r->op->variant;
    *out = name ? find(name) : fastest(caps, r);
    if (!*out) return wgnn_fail(err, WGNN_INVALID, "there is no recurrent kernel named '%s'", name);
    if (suits(*out, r)) return WGNN_OK;
    return wgnn_fail(err, WGNN_UNSUPPORTED, "the kernel '%s' cannot run a hidden size of %" PRId64, (*out)->name,
                     r->size);
}

// Where the caller keeps each gate.
static void set_blocks(wgnn_launch *l, const wgnn_recursion *r) {
    static const int lstm[] = {0, 2, 3, 1}, gru[] = {1, 0, 2, 3};
    const int *onnx = r->gates == 4 ? lstm : gru;
    for (int g = 0; g < 4; g++)
        wgnn_launch_param(l, wgnn_launch_text(l, "block%d", g),
                          (r->op->onnx_order && r->gates > 1 ? onnx[g] : g) * r->size);
    wgnn_launch_param(l, "size", r->size);
}

static void bind_whole(wgnn_launch *l, const char *name, const wgnn_view *v) {
    if (v->buffer) wgnn_launch_buffer(l, name, v->buffer, 0, (uint64_t)wgnn_view_bytes(v));
}

static wgnn_status pack(wgnn_plan *plan, const wgnn_recursion *r, const layout *shape, wgnn_view *out,
                        wgnn_error *err) {
    enum { THREADS = 128 };
    const int64_t items = shape->quads * r->gates * shape->units;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &WGNN_SHAPE(r->op->directions, items, 4), WGNN_ROW_MAJOR, out, err));
    for (int d = 0; d < r->op->directions; d++) {
        wgnn_launch l;
        wgnn_launch_begin(&l, "kernels/rnn/pack");
        wgnn_launch_label(&l, "rnn pack");
        wgnn_launch_view(&l, "w", &r->op->passes[d].hidden, 1);
        bind_whole(&l, "packed", out);
        set_blocks(&l, r);
        wgnn_launch_param(&l, "units", shape->units);
        wgnn_launch_param(&l, "gates", r->gates);
        wgnn_launch_param(&l, "items", items);
        wgnn_launch_param(&l, "start", d * items);
        l.bytes += (double)items * 16;
        WGNN_TRY(wgnn_launch_add(&l, plan, wgnn_ceil_div(items, THREADS), THREADS, err));
    }
    return WGNN_OK;
}

static int phases_of(const wgnn_recursion *r) { return r->op->cell == WGNN_RECUR_GRU_RESET_FIRST ? 2 : 1; }

void wgnn_launch_sequences(wgnn_launch *l, const wgnn_recursion *r) {
    static const char *const cells[] = {"lstm", "gru", "gru_reset_first", "tanh", "relu"};
    const wgnn_rnn_op *op = r->op;
    wgnn_launch_define_text(l, "CELL", cells[op->cell]);
    wgnn_launch_define(l, "GATES", r->gates);
    wgnn_launch_define(l, "LENGTHS", op->lengths.buffer != NULL);
    if (op->lengths.buffer) wgnn_launch_view(l, "lengths", &op->lengths, WGNN_NO_LANES);
    set_blocks(l, r);
    wgnn_launch_param(l, "pitch", wgnn_round_up(r->size, 4));
    wgnn_launch_param(l, "steps", r->steps);
    wgnn_launch_param(l, "batch", r->batch);
    wgnn_launch_param(l, "directions", op->directions);
    wgnn_launch_param(l, "reversed", op->passes[0].reverse + 2 * op->passes[1].reverse);
}

// Everything that cell.wgsl declares, and the cost of one step.
static void describe_cell(wgnn_launch *l, const wgnn_recursion *r, const wgnn_view *weights) {
    const wgnn_rnn_op *op = r->op;
    wgnn_launch_sequences(l, r);
    for (int i = 0; i < 3; i++) {
        const wgnn_activation_call *f = &op->activations[i];
        const char *usual = i ? "tanh" : "sigmoid";
        wgnn_launch_define_text(l, wgnn_launch_text(l, "FUNCTION%d", i), f->function ? f->function : usual);
        wgnn_launch_define(l, wgnn_launch_text(l, "NUMBERS%d", i), f->count);
        for (int n = 0; n < f->count; n++)
            wgnn_launch_param_float(l, wgnn_launch_text(l, "number%d_%d", i, n), (float)f->numbers[n]);
    }
    wgnn_launch_define(l, "PHASES", phases_of(r));
    wgnn_launch_define(l, "CLIP", op->clip > 0);
    wgnn_launch_define(l, "EXTRAS", r->extras.buffer ? r->extras.shape.dim[1] / r->size : 0);
    wgnn_launch_define(l, "OUTPUTS", r->y.buffer != NULL);
    if (r->y.buffer) wgnn_launch_view(l, "y", &r->y, WGNN_NO_LANES);
    bind_whole(l, "projected", &r->projected);
    bind_whole(l, "weights", weights);
    bind_whole(l, "extras", &r->extras);
    bind_whole(l, "memory", &r->c);
    bind_whole(l, "tape", &op->tape);
    wgnn_launch_define(l, "TAPE", op->tape.buffer != NULL);
    wgnn_launch_param(l, "coupled", op->coupled);
    wgnn_launch_param_float(l, "clip", op->clip);
    l->flops = 2 * (double)wgnn_view_count(&r->projected) * (double)r->size;
    l->bytes += wgnn_view_bytes(&r->projected);
}

static wgnn_status plan_resident(wgnn_plan *plan, const wgnn_recur_variant *v, const wgnn_recursion *r,
                                 const wgnn_view *weights, wgnn_error *err) {
    const layout shape = layout_of(v, r);
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/rnn/resident");
    wgnn_launch_label(&l, "rnn %s", v->name);
    describe_cell(&l, r, weights);
    bind_whole(&l, "state", &r->h);
    wgnn_launch_define(&l, "UNITS", shape.units);
    wgnn_launch_define(&l, "DEPTH", shape.depth);
    wgnn_launch_define(&l, "HELD", wgnn_min(MOST_HELD, shape.depth * r->gates));
    l.bytes += wgnn_view_bytes(weights);
    l.iterations = (double)(shape.depth * r->gates + 16); // The product, and the gates.
    return wgnn_launch_add_serial(&l, plan, groups_of(v, r), (int)shape.threads, r->steps, err);
}

static wgnn_status plan_steps(wgnn_plan *plan, const wgnn_recur_variant *v, wgnn_recursion *r, const wgnn_view *weights,
                              wgnn_error *err) {
    const int phases = phases_of(r);
    WGNN_TRY(wgnn_plan_expect(plan, r->steps * phases, err));
    wgnn_sink other = {0}; // Every unit reads all of h, so a dispatch writes the new one elsewhere.
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &r->h.shape, WGNN_ROW_MAJOR, &other.view, err));
    if (r->size % 4) WGNN_TRY(wgnn_plan_elementwise(plan, &other, err));
    if (phases == 2) WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &r->h.shape, WGNN_ROW_MAJOR, &r->c, err));

    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/rnn/step");
    wgnn_launch_label(&l, "rnn %s", v->name);
    describe_cell(&l, r, weights);
    wgnn_launch_define(&l, "UNITS", v->units);
    wgnn_launch_define(&l, "BANDS", v->bands);
    wgnn_launch_define(&l, "ROWS", v->rows);
    wgnn_launch_define(&l, "UNROLL", v->unroll);
    wgnn_launch_param(&l, "units", wgnn_round_up(r->size, v->units));
    wgnn_launch_param(&l, "tiles", wgnn_ceil_div(r->size, v->units));
    wgnn_launch_param(&l, "bands", wgnn_ceil_div(r->batch, (int64_t)v->bands * v->rows));
    l.flops /= (double)(r->steps * phases);
    l.bytes = (l.bytes / (double)r->steps + wgnn_view_bytes(weights)) / phases;
    size_t lengths[3] = {wgnn_plan_length(plan)}; // Around the first two launches, which the others repeat.
    for (int64_t i = 0; i < r->steps * phases; i++) {
        const wgnn_change turn = {"turn", i / phases};
        if (i < 2) {
            wgnn_launch_define(&l, "PHASE", i % phases);
            wgnn_launch_param(&l, turn.name, turn.value);
            bind_whole(&l, "source", &r->h);
            bind_whole(&l, "state", &other.view);
            WGNN_TRY(wgnn_launch_add(&l, plan, groups_of(v, r), v->threads, err));
            lengths[i + 1] = wgnn_plan_length(plan);
        } else {
            WGNN_TRY(wgnn_launch_repeat(plan, lengths[i % 2], lengths[i % 2 + 1], &turn, 1, err));
        }
        wgnn_buffer *written = other.view.buffer;
        other.view.buffer = r->h.buffer;
        r->h.buffer = written;
    }
    return WGNN_OK;
}

wgnn_status wgnn_recur_plan(wgnn_plan *plan, const wgnn_recur_variant *variant, wgnn_recursion *r, wgnn_error *err) {
    const layout shape = layout_of(variant, r);
    wgnn_view weights;
    WGNN_TRY(pack(plan, r, &shape, &weights, err));
    return variant->units ? plan_steps(plan, variant, r, &weights, err)
                          : plan_resident(plan, variant, r, &weights, err);
}
