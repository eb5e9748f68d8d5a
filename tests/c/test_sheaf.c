// What only C can do to a sheaf: wrong pointers and counts, and running out of memory. tests/sheaf checks the numbers.
#include "support/harness.h"
#include "wgnn/sheaf.h"
#include <math.h>

#define E (&test_error)

// The energies are (2 x0 - x1)^2 = 1 and (x1 - x2)^2 = 4.
static const wgnn_sheaf_desc chain = {
    .struct_size = sizeof chain,
    .node_count = 3,
    .dimension = 1,
    .states = (const float[]){1, 3, 5},
    .edge_count = 2,
    .sources = (const uint32_t[]){0, 1},
    .targets = (const uint32_t[]){1, 2},
    .source_maps = (const uint32_t[]){0, WGNN_SHEAF_NO_MAP},
    .map_count = 1,
    .maps = &(const wgnn_sheaf_map){WGNN_SHEAF_MAP_TRIPLES, 1, 1, 1},
    .value_count = 1,
    .values = (const float[]){2},
    .index_count = 2,
    .indices = (const uint32_t[]){0, 0},
};

static void wrong_descriptors_are_refused(void **state) {
    (void)state;
#define REFUSES(change, status, words)                                                                                 \
    do {                                                                                                               \
        wgnn_sheaf_desc d = chain;                                                                                     \
        wgnn_sheaf *made = NULL;                                                                                       \
        (change);                                                                                                      \
        ASSERT_FAILS(wgnn_sheaf_create(test_device(), &d, &made, E), status, words);                                   \
        assert_null(made);                                                                                             \
    } while (0)
    REFUSES(d.targets = NULL, WGNN_INVALID, "NULL");
    REFUSES(d.indices = NULL, WGNN_INVALID, "NULL");
    REFUSES(d.index_count = 1, WGNN_INVALID, "edge 0: map 0: it runs past");
    REFUSES((d.value_count = 2, d.values = chain.states), WGNN_INVALID, "but 2 and 2 are given");
    REFUSES((d.maps = &(wgnn_sheaf_map){9, 1, 1}), WGNN_INVALID, "unknown kind 9");
    REFUSES(d.edge_count = SIZE_MAX, WGNN_UNSUPPORTED, "limit");
    REFUSES(d.channels = UINT32_MAX, WGNN_UNSUPPORTED, "limit");
    assert_int_equal(wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES), 0);
}

static void ranges_and_capacities_are_respected(void **state) {
    (void)state;
    wgnn_sheaf_desc zeros = chain;
    wgnn_sheaf *s = NULL;
    float got[2] = {NAN, -1};
    zeros.states = NULL;
    ASSERT_OK(wgnn_sheaf_create(test_device(), &zeros, &s, E));
    ASSERT_OK(wgnn_sheaf_write(s, WGNN_SHEAF_STATES, 1, (float[]){3}, 1, E));
    ASSERT_OK(wgnn_sheaf_read(s, WGNN_SHEAF_LOCAL_ENERGY, 1, got, 1, E));
    assert_true(got[0] == 18 && got[1] == -1);
    uint32_t edges[2] = {7, 7};
    size_t count = 0;
    ASSERT_OK(wgnn_sheaf_above(s, 1, edges, 1, &count, E));
    assert_true(count == 2 && edges[0] == 0 && edges[1] == 7);

    ASSERT_FAILS(wgnn_sheaf_read(s, WGNN_SHEAF_STATES, SIZE_MAX, got, 2, E), WGNN_INVALID, "out of range");
    ASSERT_FAILS(wgnn_sheaf_read(s, WGNN_SHEAF_STATES, 0, NULL, 2, E), WGNN_INVALID, "NULL");
    ASSERT_FAILS(wgnn_sheaf_read(s, WGNN_SHEAF_STATES | WGNN_SHEAF_ENERGY, 0, got, 1, E), WGNN_INVALID,
                 "unknown field");
    ASSERT_FAILS(wgnn_sheaf_write(s, WGNN_SHEAF_ENERGY, 0, got, 1, E), WGNN_INVALID, "can be written");
    ASSERT_FAILS(wgnn_sheaf_evaluate(s, 1 << 24, E), WGNN_INVALID, "unknown fields");
    ASSERT_FAILS(wgnn_sheaf_top(NULL, NULL, 1, &count, E), WGNN_INVALID, "wgnn_sheaf_top: the sheaf is NULL");
    ASSERT_FAILS(wgnn_sheaf_mask(test_device(), WGNN_SHEAF_MASK_DESC(.batch = SIZE_MAX, .rows = 2, .columns = 2), E),
                 WGNN_UNSUPPORTED, "too many");
    wgnn_sheaf_free(s);
}

static const uint8_t ends[] = {1, 0, 1};
#define ONE_STEP WGNN_SHEAF_SOLVE_DESC(.pinned = ends, .max_iterations = 1)

enum { CALLS = 9 };
static wgnn_status call(wgnn_sheaf *s, int which) {
    float floats[3];
    switch (which) {
    case 0: return wgnn_sheaf_set_tokens(s, &(wgnn_sheaf_token){0}, 1, E);
    case 1: return wgnn_sheaf_evaluate(s, WGNN_SHEAF_ATTENTION | WGNN_SHEAF_LANES | WGNN_SHEAF_AUGMENTED, E);
    case 2: return wgnn_sheaf_top(s, &(wgnn_sheaf_rank){0}, 1, &(size_t){0}, E);
    case 3: return wgnn_sheaf_summarize(s, &(wgnn_sheaf_summary){0}, E);
    case 4: return wgnn_sheaf_scope_sums(s, chain.sources, floats, 2, E);
    case 5: return wgnn_sheaf_mask(test_device(), WGNN_SHEAF_MASK_DESC(.sheaf = s, .threshold = 2), E);
    case 6:
        return wgnn_sheaf_edit(
            s, (uint32_t[]){1}, 1,
            WGNN_SHEAF_DESC(.edge_count = 1, .sources = chain.sources + 1, .targets = chain.targets + 1), E);
    case 7: return wgnn_sheaf_diffuse(s, ONE_STEP, NULL, E);
    default: return wgnn_sheaf_extend_robustly(s, 100, ONE_STEP, NULL, E);
    }
}

// Whatever failed, the sheaf has its own weights and reports the energy of its states.
static void assert_sound(wgnn_sheaf *s) {
    float x[3] = {0}, energy = 0;
    ASSERT_OK(wgnn_sheaf_read(s, WGNN_SHEAF_STATES, 0, x, 3, E));
    ASSERT_OK(wgnn_sheaf_read(s, WGNN_SHEAF_ENERGY, 0, &energy, 1, E));
    assert_true(fabs(energy - pow(2 - x[1], 2) - pow(x[1] - 5, 2)) < 1e-5);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    for (int which = -1; which < CALLS; which++) {
        for (int64_t n = 0, to_go = 0; to_go <= 0; n++) { // With n = 0 nothing fails, and the shaders are compiled.
            wgnn_sheaf *s = NULL;
            if (which >= 0) ASSERT_OK(wgnn_sheaf_create(test_device(), &chain, &s, E));
            if (which == 6) assert_sound(s);
            wgnn_alloc_fail_after(n);
            const wgnn_status st = which < 0 ? wgnn_sheaf_create(test_device(), &chain, &s, E) : call(s, which);
            to_go = wgnn_alloc_fail_after(0);
            if (st && (!n || st != WGNN_OUT_OF_MEMORY))
                fail_msg("call %d, allocation %d: %s", which, (int)n, test_error.message);
            if (s) assert_sound(s);
            wgnn_sheaf_free(s);
            ASSERT_OK(wgnn_device_wait(test_device(), E));
            assert_int_equal(wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES), 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_descriptors_are_refused),
        cmocka_unit_test(ranges_and_capacities_are_respected),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
