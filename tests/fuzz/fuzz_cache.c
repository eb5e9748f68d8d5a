// Puts the input in the place of a stored tuning result, and plans the operations that look for one.
//
// The first byte chooses how the rest is stored: as the whole file, as its contents behind a valid
// header, or as changes to a valid file.
#include "base/memory.h"
#include "gpu/cache.h"
#include "kernels/conv/conv.h"
#include "kernels/gemm/gemm.h"
#include "support/fuzz.h"
#include "support/idle_backend.h"
#include <dirent.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_ENTRIES = 16, HEADER_BYTES = 24, MOST_CONTENTS = 256 };

typedef struct entry {
    char name[64];
    wgnn_key key;
} entry;

static wgnn_view tensor(wgnn_plan *plan, wgnn_dtype type, wgnn_shape shape) {
    wgnn_view view;
    REQUIRE(!wgnn_view_temporary(plan, type, &shape, WGNN_CHANNELS_LAST, &view, NULL));
    return view;
}

// A bad entry may cost speed, but never makes planning fail.
static void plan_operations(wgnn_device *dev) {
    wgnn_plan *plan = NULL;
    REQUIRE(!wgnn_plan_create(dev, &plan, NULL));
    const wgnn_gemm_op gemm = {tensor(plan, WGNN_F16, WGNN_SHAPE(64, 96)),
                               tensor(plan, WGNN_F16, WGNN_SHAPE(96, 32)),
                               {tensor(plan, WGNN_F16, WGNN_SHAPE(64, 32))}};
    REQUIRE(!wgnn_plan_gemm(plan, &gemm, NULL));
    for (int64_t groups = 1; groups <= 8; groups += 7) {
        const wgnn_conv_op conv = {tensor(plan, WGNN_F32, WGNN_SHAPE(1, 8, 12, 12)),
                                   tensor(plan, WGNN_F32, WGNN_SHAPE(8, 8 / groups, 3, 3)),
                                   {tensor(plan, WGNN_F32, WGNN_SHAPE(1, 8, 10, 10))},
                                   {2, {{3, 1, 1}, {3, 1, 1}}},
                                   groups};
        REQUIRE(!wgnn_plan_conv(plan, &conv, NULL));
    }
    wgnn_plan_destroy(plan);
}

// A file is named by the key that its checksum starts from.
static size_t list_entries(const char *kind, entry *entries) {
    char path[2048];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), kind);
    struct dirent **names = NULL;
    const int found = scandir(path, &names, NULL, alphasort);
    size_t count = 0;
    for (int i = 0; i < found; free(names[i++])) {
        if (names[i]->d_name[0] == '.' || count == MOST_ENTRIES) continue;
        char high[17] = "";
        memcpy(high, names[i]->d_name, 16);
        snprintf(entries[count].name, sizeof entries->name, "%s/%.32s", kind, names[i]->d_name);
        entries[count++].key = (wgnn_key){strtoull(names[i]->d_name + 16, NULL, 16), strtoull(high, NULL, 16)};
    }
    free((void *)names);
    REQUIRE(count);
    return count;
}

// The format that docs/architecture.md gives.
static size_t wrap(wgnn_key key, const void *contents, size_t size, uint8_t *file) {
    wgnn_key_add(&key, contents, size);
    memcpy(file, "wgnn\1\0\0", 8);
    memcpy(file + 8, &key, sizeof key);
    memcpy(file + HEADER_BYTES, contents, size);
    return HEADER_BYTES + size;
}

// True if the file that it writes is valid.
static bool store(const entry *e, int how, const uint8_t *data, size_t size) {
    uint8_t file[HEADER_BYTES + MOST_CONTENTS], valid[sizeof file];
    size_t length = size;
    if (how == 0) memcpy(file, data, size);
    if (how == 1) length = wrap(e->key, data, size, file);
    if (how == 2) length = wrap(e->key, "winograd_2x2", 12, file);
    for (size_t i = 0; how == 2 && i < size && i < length; i++) file[i] ^= data[i];
    fuzz_file(e->name, file, length);
    if (length < HEADER_BYTES) return false;
    wrap(e->key, file + HEADER_BYTES, length - HEADER_BYTES, valid);
    return !memcmp(file, valid, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static wgnn_device *dev;
    static entry tuned[MOST_ENTRIES], plain[MOST_ENTRIES];
    static size_t count;
    if (!dev) {
        dev = idle_device_open(0, fuzz_folder());
        REQUIRE(!wgnn_device_set_tuning(dev, WGNN_TUNING_MEASURE, NULL));
        plan_operations(dev);
        REQUIRE(wgnn_cache_store(dev, "plain", (wgnn_key){0}, "", 0));
        wgnn_device_close(dev); // It would remember the winners.
        dev = idle_device_open(0, fuzz_folder());
        REQUIRE(!wgnn_device_set_tuning(dev, WGNN_TUNING_STORED, NULL));
        count = list_entries("tuning", tuned);
        list_entries("plain", plain);
    }
    if (!size || size > MOST_CONTENTS) return 0;
    const int how = data[0] % 3;
    for (size_t i = 0; i < count; i++) store(&tuned[i], how, data + 1, size - 1);
    plan_operations(dev);

    const bool valid = store(plain, how, data + 1, size - 1);
    size_t bytes = 0;
    void *contents = wgnn_cache_load(dev, "plain", (wgnn_key){0}, &bytes);
    REQUIRE(valid == (contents != NULL));
    if (how == 1) REQUIRE(contents && bytes == size - 1 && !memcmp(contents, data + 1, bytes));
    ++*(valid ? &fuzz_successes : &fuzz_refusals);
    wgnn_free(contents);
    return 0;
}
