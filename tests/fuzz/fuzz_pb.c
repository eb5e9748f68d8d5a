// Reads a .pb file, as the command does.
#include "array.h"
#include "support/fuzz.h"
#include "support/protobuf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const float weights[64] = {1, 2, 3};
    fuzz_file("weights", weights, sizeof weights);
    wgnn_error err = {0};
    wgnn_array array = {0};
    if (fuzz_accepted(array_read_pb(fuzz_file("tensor.pb", data, size), &array, &err), &err)) {
        REQUIRE(array.rank <= WGNN_MAX_RANK && array_bytes(&array) <= 8 * size + sizeof weights);
        fuzz_touch(array.data, array_bytes(&array));
        REQUIRE(!array_convert(&array, WGNN_F32, &err));
    }
    array_free(&array);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return protobuf_mutate(PROTOBUF_TENSOR, data, size, room, seed);
}
