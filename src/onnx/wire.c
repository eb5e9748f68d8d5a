#include "onnx/wire.h"
#include <string.h>

static wgnn_wire take(wgnn_wire *w, uint64_t size) {
    if (size > w->size) {
        *w->damaged = true;
        size = w->size = 0;
    }
    const wgnn_wire piece = {w->data, (size_t)size, w->damaged};
    if (size) w->data += size;
    w->size -= (size_t)size;
    return piece;
}

static uint64_t varint(wgnn_wire *w) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && w->size; shift += 7) {
        const uint8_t byte = *w->data++;
        w->size--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    take(w, UINT64_MAX);
    return 0;
}

static uint64_t scalar(wgnn_wire *w, wgnn_wire_type type) {
    if (type == WGNN_WIRE_VARINT) return varint(w);
    uint64_t size = UINT64_MAX; // More than any message has, for a type that is no number.
    if (type == WGNN_WIRE_FIXED32) size = 4;
    if (type == WGNN_WIRE_FIXED64) size = 8;
    const wgnn_wire bytes = take(w, size);
    uint64_t value = 0;
    if (bytes.size) memcpy(&value, bytes.data, bytes.size);
    return value;
}

wgnn_field wgnn_wire_first(wgnn_wire message, uint32_t number) {
    const wgnn_wire empty = {.damaged = message.damaged};
    while (message.size) {
        const uint64_t tag = varint(&message);
        wgnn_field f = {.found = true, .type = (wgnn_wire_type)(tag & 7), .bytes = empty};
        if (tag >> 3 == 0) take(&message, UINT64_MAX);
        if (f.type == WGNN_WIRE_BYTES) {
            const uint64_t size = varint(&message);
            f.bytes = take(&message, size);
        } else {
            f.value = scalar(&message, f.type);
        }
        f.rest = message;
        if (tag >> 3 == number) return f;
    }
    return (wgnn_field){.bytes = empty, .rest = empty};
}

wgnn_field wgnn_wire_last(wgnn_wire message, uint32_t number) {
    wgnn_field last = wgnn_wire_first(message, number);
    WGNN_EACH_FIELD(f, last.rest, number) last = f;
    return last;
}

size_t wgnn_wire_count(wgnn_wire message, uint32_t number) {
    size_t count = 0;
    WGNN_EACH_FIELD(f, message, number) count++;
    return count;
}

size_t wgnn_wire_numbers(wgnn_wire message, uint32_t number, wgnn_wire_type type, void *out, size_t size,
                         size_t capacity) {
    size_t count = 0;
    WGNN_EACH_FIELD(f, message, number) {
        if (f.type != type && f.type != WGNN_WIRE_BYTES) *message.damaged = true;
        for (bool single = f.type == type; single || f.bytes.size; single = false, count++) {
            const uint64_t value = single ? f.value : scalar(&f.bytes, type);
            if (count < capacity) memcpy((char *)out + count * size, &value, size);
        }
    }
    return count;
}

bool wgnn_wire_is(wgnn_wire text, const char *word) {
    return text.size == strlen(word) && (!text.size || memcmp(text.data, word, text.size) == 0);
}
