// Stands in for libFuzzer under any compiler: runs each file, and then seeded mutations of them, without coverage.
#include "support/fuzz.h"
#include <string.h>

#pragma weak LLVMFuzzerCustomMutator
#pragma weak LLVMFuzzerCustomCrossOver

enum { MOST_BYTES = 1 << 16 };

typedef struct input {
    uint8_t *data;
    size_t size;
} input;

static uint64_t state = 1;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    static const char telling[] = "\0\1\x7f\x80\xff 0199-.,e\n()'";
    const size_t at = fuzz_random(&state, size + 1), length = fuzz_random(&state, (size - at) % 24 + 1);
    const size_t action = fuzz_random(&state, 16);
    if (action == 0) return at;
    if (action < 3) {
        memmove(data + at, data + at + length, size - at - length);
        return size - length;
    }
    if (action < 6 && size + length <= room) {
        memmove(data + at + length, data + at, size - at);
        return size + length;
    }
    if (at < size)
        data[at] = action < 10 ? (uint8_t)fuzz_random(&state, 256) : telling[fuzz_random(&state, sizeof telling)];
    return size;
}

static input copy_of(const uint8_t *data, size_t size) {
    const input copy = {malloc(size ? size : 1), size};
    REQUIRE(copy.data);
    memcpy(copy.data, data, size);
    return copy;
}

static size_t mutate(const input *files, size_t count, uint8_t *data) {
    const input *file = &files[fuzz_random(&state, count)], *other = &files[fuzz_random(&state, count)];
    size_t size = file->size;
    REQUIRE(file->data);
    memcpy(data, file->data, size);
    if (LLVMFuzzerCustomCrossOver && fuzz_random(&state, 4) == 0)
        return LLVMFuzzerCustomCrossOver(file->data, size, other->data, other->size, data, MOST_BYTES, (unsigned)state);
    for (size_t left = 1 + fuzz_random(&state, 3); left; left--)
        size = LLVMFuzzerCustomMutator
                   ? LLVMFuzzerCustomMutator(data, size, MOST_BYTES, (unsigned)fuzz_random(&state, INT32_MAX))
                   : LLVMFuzzerMutate(data, size, MOST_BYTES);
    return size;
}

// After a crash, the input is still in the temporary folder.
static void run(const uint8_t *data, size_t size) {
    const input exact = copy_of(data, size);
    fuzz_file("last-input", data, size);
    LLVMFuzzerTestOneInput(exact.data, size);
    free(exact.data);
}

int main(int argc, char **argv) {
    static uint8_t data[MOST_BYTES];
    if (argc < 3) return fprintf(stderr, "usage: %s MUTATIONS FILE...\n", argv[0]), 2;
    const size_t count = (size_t)argc - 2;
    input *files = calloc(count, sizeof *files);
    REQUIRE(files);
    for (size_t i = 0; i < count; i++) {
        FILE *file = fopen(argv[i + 2], "rb");
        REQUIRE(file);
        files[i] = copy_of(data, fread(data, 1, sizeof data, file));
        fclose(file);
        run(files[i].data, files[i].size);
    }
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) run(data, mutate(files, count, data));
    for (size_t i = 0; i < count; i++) free(files[i].data);
    free(files);
    printf("%zu accepted, %zu refused\n", fuzz_successes, fuzz_refusals);
    return 0;
}
