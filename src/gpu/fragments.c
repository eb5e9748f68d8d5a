#include "gpu/fragments.h"
#include "gpu/backend.h"
#include "gpu/fast_paths.h"
#include "gpu/launch.h"

enum { MOST_LANES = 32, EACH = WGNN_FRAGMENT_SLOTS };
enum { IN_A, IN_B, IN_SUM, PRODUCT, KEEPS_NAN, WORDS };

typedef struct findings {
    uint32_t at[MOST_LANES][EACH][WORDS];
} findings;

static wgnn_status add_probe(wgnn_plan *plan, wgnn_buffer *result, wgnn_error *err) {
    const wgnn_adapter *a = &wgnn_plan_caps(plan)->adapter;
    wgnn_launch l;
    wgnn_launch_begin(&l, "gpu/fragment_probe");
    wgnn_launch_define(&l, "SIDE", a->matrix_m);
    wgnn_launch_buffer(&l, "result", result, 0, sizeof(findings));
    return wgnn_launch_add(&l, plan, 1, (int)a->subgroup_size, err);
}

// The device keeps the pipelines. One that fails here is compiled again, and reported, by the plan that runs it.
static void compile_with_probe(wgnn_plan *plan, wgnn_buffer *result) {
    const size_t length = wgnn_plan_length(plan);
    if (!add_probe(plan, result, NULL)) wgnn_plan_compile(plan, NULL);
    wgnn_plan_truncate(plan, length);
}

static wgnn_status run_probe(wgnn_device *dev, wgnn_plan *next, findings *out, wgnn_error *err) {
    const size_t bytes = dev->self.caps.adapter.subgroup_size * sizeof *out->at;
    wgnn_plan *plan = NULL;
    wgnn_buffer *result = NULL;
    WGNN_TRY(wgnn_buffer_create(dev, sizeof *out, &result, err));
    if (next) compile_with_probe(next, result);
    wgnn_status st = wgnn_plan_create(dev, &plan, err);
    if (!st) st = wgnn_plan_run_once(plan, add_probe(plan, result, err), err);
    if (!st) st = wgnn_buffers_read(dev, &(wgnn_read){result, 0, out, bytes}, 1, err);
    wgnn_buffer_release(result);
    return st;
}

static bool product_is_right(const findings *f, uint32_t side, uint32_t lanes) {
    for (uint32_t i = 0; i < lanes * EACH; i++) {
        const uint32_t *words = f->at[i / EACH][i % EACH], row = words[IN_SUM] / side, column = words[IN_SUM] % side;
        uint32_t sum = 2 * words[IN_SUM];
        for (uint32_t k = 0; k < side; k++) sum += (row * side + k) % 13 * ((k * side + column) % 11);
        if (words[PRODUCT] != sum || !words[KEEPS_NAN]) return false;
    }
    return true;
}

// Finds the element that is each slot of one operand, which has to be the same in every lane.
static bool find_slots(const findings *f, uint32_t side, uint32_t lanes, int operand, wgnn_fragment_layout *layout) {
    const uint32_t sharing = layout->sharing, run = 8 / sharing, across = side / sharing;
    uint8_t *elements = layout->elements[operand];
    for (uint32_t slot = 0; slot < EACH; slot++) {
        for (uint32_t lane = 0; lane < lanes; lane++) {
            const uint32_t row = (slot / across * lanes + lane) / sharing;
            const uint32_t column = slot % across / run * 8 + lane % sharing * run + slot % run;
            const uint32_t index = operand == IN_B ? column * side + row : row * side + column;
            for (uint8_t e = 0; e < EACH && !lane; e++)
                if (f->at[0][e][operand] == index) elements[slot] = e;
            if (f->at[lane][elements[slot]][operand] != index) return false;
        }
    }
    return true;
}

static wgnn_fragment_layout interpret(const findings *f, const wgnn_caps *caps) {
    const uint32_t side = caps->adapter.matrix_m, lanes = caps->adapter.subgroup_size;
    wgnn_fragment_layout layout = {.sharing = caps->fragments.sharing};
    bool fits = product_is_right(f, side, lanes);
    for (int operand = IN_A; operand <= IN_SUM; operand++) fits &= find_slots(f, side, lanes, operand, &layout);
    return fits ? layout : (wgnn_fragment_layout){0};
}

// Kernels are written for strips that a subgroup covers eight rows at a time, as NVIDIA's does, or one, as lavapipe's.
// AMD's fragments have NVIDIA's shape, but there a lane holds a row or a column.
void wgnn_fragments_guess(wgnn_device *dev) {
    wgnn_caps *caps = &dev->self.caps;
    const uint32_t side = caps->adapter.matrix_m, lanes = caps->adapter.subgroup_size;
    const bool square = caps->adapter.matrix_n == side && caps->adapter.matrix_k == side;
    const bool fits = square && ((side == 16 && lanes == 32) || (side == 8 && lanes == 8));
    if (!fits || caps->adapter.vendor_id == WGNN_VENDOR_AMD) return;
    caps->fragments.sharing = lanes == 8 ? 8 : 4;
    for (int operand = IN_A; operand <= IN_SUM; operand++)
        for (int slot = 0; slot < EACH; slot++) caps->fragments.elements[operand][slot] = (uint8_t)slot;
    // Integer sums are taken to lie as the floats do, which is proved before they are used.
    caps->int8_matrix_k = dev->self.int8_matrix_k;
}

void wgnn_fragments_set(wgnn_device *dev, wgnn_fragment_layout layout) {
    dev->self.caps.fragments = layout;
    if (!layout.sharing) dev->self.caps.int8_matrix_k = 0;
}

wgnn_status wgnn_fragments_probe(wgnn_device *dev, wgnn_plan *next, wgnn_error *err) {
    if (!dev->self.caps.fragments.sharing) return WGNN_OK;
    findings f = {0};
    wgnn_error why;
    const wgnn_status st = run_probe(dev, next, &f, &why);
    if (wgnn_is_no_verdict(st)) return wgnn_fail(err, st, "%s", why.message);
    wgnn_fragments_set(dev, st ? (wgnn_fragment_layout){0} : interpret(&f, &dev->self.caps));
    return WGNN_OK;
}
