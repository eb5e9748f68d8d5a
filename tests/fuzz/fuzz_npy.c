// Reads a .npy file. What is accepted has to come back the same after it is written.
#include "array.h"
#include "formats/npy.h"
#include "support/fuzz.h"
#include <string.h>

static bool read_array(const char *path, wgnn_array *array) {
    wgnn_error err = {0};
    file_bytes file;
    REQUIRE(!read_file(path, &file, &err));
    void *exact = realloc(file.data, file.size + 1); // So that a sanitizer sees its end.
    REQUIRE(exact);
    file.data = exact;
    const bool accepted = is_npy(&file) && fuzz_accepted(npy_decode(&file, array, &err), &err);
    free(file.data);
    return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    wgnn_array first = {0}, second = {0};
    const char *path = fuzz_file("array.npy", data, size);
    if (read_array(path, &first)) {
        wgnn_error err;
        REQUIRE(array_bytes(&first) < size && !remove(path) && !npy_write(path, &first, &err));
        REQUIRE(read_array(path, &second) && first.type == second.type && first.rank == second.rank);
        REQUIRE(!memcmp(first.dim, second.dim, sizeof first.dim));
        REQUIRE(first.data && second.data && !memcmp(first.data, second.data, array_bytes(&first)));
        REQUIRE(!array_convert(&first, WGNN_F32, &err));
    }
    array_free(&first);
    array_free(&second);
    return 0;
}
