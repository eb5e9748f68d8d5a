#include "gpu/fragments.h"
#include "gpu/backend.h"
#include "gpu/cache.h"
#include "gpu/sources.h"
#include <string.h>

enum { MOST_LANES = 32, EACH = WGNN_FRAGMENT_SLOTS };
enum { IN_A, IN_B, IN_SUM, PRODUCT, KEEPS_NAN, WORDS };
static const char shader[] = "gpu/fragment_probe";

typedef struct findings {
    uint32_t at[MOST_LANES][EACH][WORDS];
} findings;

static wgnn_status run_probe(wgnn_device *dev, findings *out, wgnn_error *err) {
    const wgnn_adapter *a = &dev->self.caps.adapter;
    wgnn_plan *plan = NULL;
    wgnn_buffer *result = NULL;
    wgnn_status st = wgnn_buffer_create(dev, sizeof *out, &result, err);
    if (!st) st = wgnn_plan_create(dev, &plan, err);
    if (!st) {
        wgnn_launch l;
        wgnn_launch_begin(&l, shader);
        wgnn_launch_define(&l, "SIDE", a->matrix_m);
        wgnn_launch_buffer(&l, "result", result, 0, sizeof *out);
        st = wgnn_plan_run_once(plan, wgnn_launch_add(&l, plan, 1, (int)a->subgroup_size, err), err);
    }
    if (!st) st = wgnn_buffers_read(dev, &(wgnn_read){result, 0, out, a->subgroup_size * sizeof *out->at}, 1, err);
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

// Kernels are written for strips that a subgroup covers eight rows at a time, as NVIDIA's does, or one, as lavapipe's.
static wgnn_fragment_layout interpret(const findings *f, uint32_t side, uint32_t lanes) {
    wgnn_fragment_layout layout = {.sharing = lanes == 8 ? 8 : 4};
    bool fits = product_is_right(f, side, lanes);
    for (int operand = IN_A; operand <= IN_SUM; operand++) fits &= find_slots(f, side, lanes, operand, &layout);
    return fits ? layout : (wgnn_fragment_layout){0};
}

wgnn_status wgnn_probe_fragments(wgnn_device *dev, wgnn_error *err) {
    wgnn_caps *caps = &dev->self.caps;
    const uint32_t side = caps->adapter.matrix_m, lanes = caps->adapter.subgroup_size;
    const bool square = side && caps->adapter.matrix_n == side && caps->adapter.matrix_k == side;
    if (!square || !((side == 16 && lanes == 32) || (side == 8 && lanes == 8))) return WGNN_OK;

    findings f = {0};
    wgnn_key key = {0};
    wgnn_key_add_string(&key, wgnn_source_find(shader, ".wgsl"));
    size_t bytes = 0;
    void *stored = wgnn_cache_load(dev, "pipelines", key, &bytes);
    const bool cached = stored && bytes == sizeof f;
    if (cached) memcpy(&f, stored, sizeof f);
    wgnn_free(stored);
    if (!cached) {
        WGNN_TRY(run_probe(dev, &f, err));
        wgnn_cache_store(dev, "pipelines", key, &f, sizeof f);
    }
    caps->fragments = interpret(&f, side, lanes);
    // Integer sums are taken to lie as the floats do, which is proved before they are used.
    if (caps->fragments.sharing) caps->int8_matrix_k = dev->self.int8_matrix_k;
    return WGNN_OK;
}
