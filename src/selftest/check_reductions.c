// Known answers for the kernels that combine many elements into one.
#include "kernels/pool/pool.h"
#include "kernels/reduce/reduce.h"
#include "selftest/checks.h"
#include "wgnn/sheaf.h"
#include <math.h>

enum { ROWS = 3, LENGTH = 1000 };

wgnn_status wgnn_check_sum(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(ROWS, LENGTH));
    const wgnn_known y = wgnn_fixture_output(f, WGNN_F32, WGNN_SHAPE(ROWS, 1), 0);
    for (int i = 0; i < ROWS * LENGTH; i++) y.at[i / LENGTH] += x.at[i];
    return wgnn_plan_reduce(f->plan, WGNN_REDUCE_SUM, &x.view, &(wgnn_sink){.view = y.view}, err);
}

wgnn_status wgnn_check_normalization(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { LAST_AXIS = 1 << 1 };
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(ROWS, LENGTH));
    f->label = "the log-softmax";
    const wgnn_known soft = wgnn_fixture_output(f, WGNN_F32, x.view.shape, wgnn_check_tolerance(check));
    f->label = "the layer norm";
    const wgnn_known norm = wgnn_fixture_output(f, WGNN_F32, x.view.shape, wgnn_check_tolerance(check));
    for (int row = 0; row < ROWS * LENGTH; row += LENGTH) {
        double total = 0, mean = 0, squares = 0;
        for (int i = row; i < row + LENGTH; i++) {
            total += exp(x.at[i]);
            mean += x.at[i] / LENGTH;
            squares += x.at[i] * x.at[i] / LENGTH;
        }
        for (int i = row; i < row + LENGTH; i++) {
            soft.at[i] = x.at[i] - log(total);
            norm.at[i] = (x.at[i] - mean) / sqrt(squares - mean * mean);
        }
    }
    WGNN_TRY(wgnn_plan_softmax(f->plan, &x.view, LAST_AXIS, true, &(wgnn_sink){.view = soft.view}, err));
    return wgnn_plan_normalize(f->plan, &(wgnn_normalize_op){.x = x.view, .out.view = norm.view, .axes = LAST_AXIS},
                               err);
}

wgnn_status wgnn_check_pooling(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { CHANNELS = 4, SIDE = 10, HALF = SIDE / 2 };
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(1, CHANNELS, SIDE, SIDE));
    const wgnn_window_axis axis = {.size = 2, .stride = 2, .dilation = 1};
    for (int average = 0; average < 2; average++) {
        f->label = average ? "the average" : "the maximum";
        const wgnn_known y =
            wgnn_fixture_output(f, WGNN_F32, WGNN_SHAPE(1, CHANNELS, HALF, HALF), wgnn_check_tolerance(check));
        for (int i = 0; i < CHANNELS * HALF * HALF; i++) {
            const double *at = &x.at[i / HALF * 2 * SIDE + i % HALF * 2];
            y.at[i] = average ? (at[0] + at[1] + at[SIDE] + at[SIDE + 1]) / 4
                              : fmax(fmax(at[0], at[1]), fmax(at[SIDE], at[SIDE + 1]));
        }
        const wgnn_pool_op op = {.x = x.view, .out.view = y.view, .window = {2, {axis, axis}}, .average = average};
        WGNN_TRY(wgnn_plan_pool(f->plan, &op, err));
    }
    return WGNN_OK;
}

// A sheaf has plans of its own, so this compares by itself. Node i of a ring holds i: one edge spans the whole range.
wgnn_status wgnn_check_sheaf(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    enum { NODES = 300, ENERGY = NODES - 1 + (NODES - 1) * (NODES - 1) };
    float states[NODES], energy = 0;
    uint32_t sources[NODES], targets[NODES];
    for (uint32_t i = 0; i < NODES; i++) states[i] = (float)i, sources[i] = i, targets[i] = (i + 1) % NODES;
    wgnn_sheaf *sheaf = NULL;
    WGNN_TRY(wgnn_sheaf_create(f->dev,
                               WGNN_SHEAF_DESC(.node_count = NODES, .dimension = 1, .states = states,
                                               .edge_count = NODES, .sources = sources, .targets = targets),
                               &sheaf, err));
    const wgnn_status st = wgnn_sheaf_read(sheaf, WGNN_SHEAF_ENERGY, 0, &energy, 1, err);
    wgnn_sheaf_free(sheaf);
    if (st || energy == ENERGY) return st;
    return wgnn_fail(err, WGNN_INTERNAL, "the energy is %.9g, and should be %d", energy, ENERGY);
}
