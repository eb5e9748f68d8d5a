// The protobuf wire format, read in place.
#ifndef WGNN_ONNX_WIRE_H
#define WGNN_ONNX_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A message, a string or a packed list. Reading never passes its end: a field that would sets *damaged, which all
// the pieces of one file share, and ends the message.
typedef struct wgnn_wire {
    const uint8_t *data;
    size_t size;
    bool *damaged;
} wgnn_wire;

typedef enum wgnn_wire_type {
    WGNN_WIRE_VARINT = 0,
    WGNN_WIRE_FIXED64 = 1,
    WGNN_WIRE_BYTES = 2,
    WGNN_WIRE_FIXED32 = 5,
} wgnn_wire_type;

typedef struct wgnn_field {
    bool found;
    wgnn_wire_type type;
    uint64_t value;  // Zero for WGNN_WIRE_BYTES.
    wgnn_wire bytes; // Empty for the other types.
    wgnn_wire rest;  // What follows it in the message.
} wgnn_field;

wgnn_field wgnn_wire_first(wgnn_wire message, uint32_t number);
wgnn_field wgnn_wire_last(wgnn_wire message, uint32_t number); // The one that counts, of a field that is not repeated.
size_t wgnn_wire_count(wgnn_wire message, uint32_t number);
#define WGNN_EACH_FIELD(f, message, number)                                                                            \
    for (wgnn_field f = wgnn_wire_first(message, number); (f).found; (f) = wgnn_wire_first((f).rest, number))

// Reads a repeated number, packed or not, and returns how many there are. Stores the low `size` bytes of each of the
// first `capacity`.
size_t wgnn_wire_numbers(wgnn_wire message, uint32_t number, wgnn_wire_type type, void *out, size_t size,
                         size_t capacity);
bool wgnn_wire_is(wgnn_wire text, const char *word);

#endif
