// Moving data between the host and the device, and the threads that share its copies.
#include "base/copier.h"
#include "support/harness.h"
#include <string.h>

enum { HELPERS = 3 };

static uint8_t *zeros(size_t bytes) { return (uint8_t *)test_doubles((int64_t)bytes / 8 + 1); }

// No byte is zero.
static uint8_t *pattern(size_t bytes) {
    uint8_t *data = zeros(bytes);
    for (size_t i = 0; i < bytes; i++) data[i] = (uint8_t)(i * 2654435761U >> 24 | 1U);
    return data;
}

// More than all the staging memory, a ragged end, many small pieces, and writes that overlap.
static void transfers_keep_every_byte_and_their_order(void **state) {
    (void)state;
    enum { SIZE = (19 << 20) + 3, PIECES = 300 };
    uint8_t *sent = pattern(SIZE), *back = zeros(SIZE + 1);
    wgnn_buffer *buffer = NULL;
    ASSERT_OK(wgnn_buffer_create(test_device(), SIZE, &buffer, &test_error));
    ASSERT_OK(wgnn_buffer_write(buffer, 0, sent, SIZE, &test_error));
    wgnn_read reads[PIECES + 1];
    for (size_t i = 0; i < PIECES; i++) {
        memset(sent + 8 * i, (int)i, 12);
        ASSERT_OK(wgnn_buffer_write(buffer, 8 * i, sent + 8 * i, 12, &test_error));
        reads[i] = (wgnn_read){buffer, 8 * i, back + 8 * i, 8};
    }
    reads[PIECES] = (wgnn_read){buffer, 8 * PIECES, back + 8 * PIECES, SIZE - 8 * PIECES};
    ASSERT_OK(wgnn_buffers_read(test_device(), reads, PIECES + 1, &test_error));
    assert_true(memcmp(sent, back, SIZE) == 0 && back[SIZE] == 0);
    ASSERT_FAILS(wgnn_buffer_write(buffer, 32, sent, SIZE, &test_error), WGNN_INVALID, "do not fit");
    wgnn_buffer_release(buffer);
    test_reset();
}

// Sizes on both sides of a cache line and of a thread's block.
static void a_shared_copy_fills_its_range_and_no_more_at_any_alignment(void **state) {
    (void)state;
    enum { LINE = 64, BLOCK = 128 << 10, ROOM = 6 * BLOCK };
    static const size_t sizes[] = {0, 1, LINE - 1, LINE, 2 * LINE - 1, BLOCK - 1, BLOCK, BLOCK + 1, 5 * BLOCK + 77};
    const uint8_t *from = pattern(ROOM), *blank = zeros(ROOM);
    uint8_t *to = zeros(ROOM);
    wgnn_copier *copier = wgnn_copier_start(HELPERS);
    assert_non_null(copier);
    for (size_t shift = 0; shift < LINE; shift++) {
        for (size_t i = 0; i < WGNN_COUNT(sizes); i++) {
            wgnn_copier_copy(copier, to + shift, from + shift * 7 % LINE, sizes[i]);
            assert_true(memcmp(to + shift, from + shift * 7 % LINE, sizes[i]) == 0);
            memset(to + shift, 0, sizes[i]);
            assert_true(memcmp(to, blank, ROOM) == 0);
        }
    }
    wgnn_copier_stop(copier);
    test_reset();
}

static void a_copy_is_whole_when_its_threads_cannot_be_had(void **state) {
    (void)state;
    enum { SIZE = 1 << 20 };
    const uint8_t *from = pattern(SIZE);
    uint8_t *to = zeros(SIZE);
    const int64_t live = wgnn_alloc_live();
    int64_t failures = 0;
    for (bool failed = true; failed; failures += failed) {
        memset(to, 0, SIZE);
        wgnn_alloc_fail_after(failures + 1);
        wgnn_copier *copier = wgnn_copier_start(HELPERS);
        failed = wgnn_alloc_fail_after(0) == 0;
        wgnn_copier_copy(copier, to, from, SIZE);
        wgnn_copier_stop(copier);
        assert_true(memcmp(to, from, SIZE) == 0);
        assert_int_equal(wgnn_alloc_live(), live);
    }
    assert_int_equal(failures, 2 + HELPERS); // The copier, its monitor and each thread.
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_keep_every_byte_and_their_order),
        cmocka_unit_test(a_shared_copy_fills_its_range_and_no_more_at_any_alignment),
        cmocka_unit_test(a_copy_is_whole_when_its_threads_cannot_be_had),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
