// Mutating ONNX's messages field by field. Changing bytes blindly nearly always breaks the lengths around them, and
// gets no further than the wire reader.
#ifndef WGNN_FUZZ_PROTOBUF_H
#define WGNN_FUZZ_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

typedef enum protobuf_root { PROTOBUF_MODEL, PROTOBUF_TENSOR } protobuf_root;

// Both return the new size, which is at most `room`.
size_t protobuf_mutate(protobuf_root root, uint8_t *data, size_t size, size_t room, unsigned seed);
// Gives the first with a piece of the second in a place where such a piece belongs.
size_t protobuf_cross(protobuf_root root, const uint8_t *first, size_t first_size, const uint8_t *second,
                      size_t second_size, uint8_t *out, size_t room, unsigned seed);

#endif
