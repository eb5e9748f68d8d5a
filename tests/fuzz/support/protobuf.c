#include "support/protobuf.h"
#include "support/fuzz.h"
#include <math.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

// What a field holds. Those up to ENTRY are messages.
// clang-format off
typedef enum kind { MODEL, TENSOR, GRAPH, NODE, ATTRIBUTE, FUNCTION, PORT, TYPE, TENSOR_TYPE, SHAPE, ENTRY,
                    NAME, OPERATOR, RAW, OTHER } kind;
static const struct { kind parent; uint64_t number; kind holds; } schema[] = {
    {MODEL, 7, GRAPH}, {MODEL, 8, ENTRY}, {MODEL, 14, ENTRY}, {MODEL, 25, FUNCTION},
    {GRAPH, 1, NODE}, {GRAPH, 5, TENSOR}, {GRAPH, 11, PORT}, {GRAPH, 12, PORT},
    {NODE, 1, NAME}, {NODE, 2, NAME}, {NODE, 4, OPERATOR}, {NODE, 5, ATTRIBUTE},
    {ATTRIBUTE, 5, TENSOR}, {ATTRIBUTE, 6, GRAPH},
    {TENSOR, 4, RAW}, {TENSOR, 8, NAME}, {TENSOR, 9, RAW}, {TENSOR, 13, ENTRY},
    {FUNCTION, 4, NAME}, {FUNCTION, 5, NAME}, {FUNCTION, 7, NODE}, {FUNCTION, 9, ENTRY}, {FUNCTION, 11, ATTRIBUTE},
    {PORT, 1, NAME}, {PORT, 2, TYPE}, {TYPE, 1, TENSOR_TYPE}, {TENSOR_TYPE, 2, SHAPE}, {SHAPE, 1, ENTRY},
};
// clang-format on

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5, MOST_FIELDS = 1 << 14, MOST_BYTES = 1 << 16 };

typedef struct field {
    const struct field *parent; // NULL for the file.
    kind holds;
    uint64_t tag, value;
    const uint8_t *start, *contents, *end;
} field;

typedef struct tree {
    field fields[MOST_FIELDS];
    size_t count;
} tree;

typedef struct bytes {
    uint8_t data[MOST_BYTES];
    size_t size; // Over MOST_BYTES once something has not fitted.
} bytes;

static bool take_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        *value |= (uint64_t)(**at & 127) << shift;
        if (*(*at)++ < 128) return true;
    }
    return false;
}

static void add_fields(tree *t, const field *message) {
    for (const uint8_t *at = message->contents, *end = message->end; at < end && t->count < MOST_FIELDS;) {
        field f = {.parent = message, .holds = OTHER, .start = at};
        if (!take_varint(&at, end, &f.tag)) return;
        const uint64_t type = f.tag & 7;
        if ((type == VARINT || type == BYTES) && !take_varint(&at, end, &f.value)) return;
        const uint64_t size = type == BYTES ? f.value : type == FIXED32 ? 4 : type == FIXED64 ? 8 : 0;
        if (size > (uint64_t)(end - at)) return;
        f.contents = at;
        f.end = at += size;
        for (size_t i = 0; type == BYTES && i < COUNT(schema); i++)
            if (schema[i].parent == message->holds && schema[i].number == f.tag >> 3) f.holds = schema[i].holds;
        t->fields[t->count++] = f;
    }
}

static void parse(tree *t, protobuf_root root, const uint8_t *data, size_t size) {
    t->fields[0] = (field){NULL, root == PROTOBUF_MODEL ? MODEL : TENSOR, 0, 0, data, data, data + size};
    t->count = 1;
    for (size_t i = 0; i < t->count; i++)
        if (t->fields[i].holds <= ENTRY) add_fields(t, &t->fields[i]);
}

static void put(bytes *b, const void *data, size_t size) {
    if (size && b->size + size <= MOST_BYTES) memcpy(b->data + b->size, data, size);
    b->size += size;
}

static void put_range(bytes *b, const uint8_t *start, const uint8_t *end) { put(b, start, (size_t)(end - start)); }

static void put_varint(bytes *b, uint64_t value) {
    for (; value > 127; value >>= 7) put(b, &(uint8_t){(uint8_t)(value | 128)}, 1);
    put(b, &(uint8_t){(uint8_t)value}, 1);
}

static void put_field(bytes *b, uint64_t tag, const void *data, size_t size) {
    put_varint(b, tag);
    if ((tag & 7) == BYTES) put_varint(b, size);
    put(b, data, size);
}

static bytes edit, spare;

// Writes the file with `edit` in place of a field. Gives 0 if that does not fit.
static size_t replace(const field *f, uint8_t *out, size_t room) {
    bytes *inner = &edit, *outer = &spare;
    for (; f->parent && inner->size <= MOST_BYTES; f = f->parent) {
        outer->size = 0;
        if (f->parent->parent) {
            put_varint(outer, f->parent->tag);
            put_varint(outer, f->parent->value - (uint64_t)(f->end - f->start) + inner->size);
        }
        put_range(outer, f->parent->contents, f->start);
        put(outer, inner->data, inner->size);
        put_range(outer, f->end, f->parent->end);
        outer = inner;
        inner = inner == &edit ? &spare : &edit;
    }
    if (inner->size > room || inner->size > MOST_BYTES) return 0;
    memcpy(out, inner->data, inner->size);
    return inner->size;
}

static uint64_t another_integer(uint64_t *random, uint64_t old) {
    switch (fuzz_random(random, 8)) {
    case 0: return old + fuzz_random(random, 3) - 1;
    case 1: return 0 - fuzz_random(random, 5);
    case 2: return (UINT64_C(1) << fuzz_random(random, 64)) + fuzz_random(random, 3) - 1;
    case 3: return (UINT64_C(1) << (fuzz_random(random, 2) ? 31 : 63)) - fuzz_random(random, 2);
    case 4: return (UINT64_C(1) << fuzz_random(random, 17)) * (fuzz_random(random, 4) ? 1 : UINT64_MAX);
    case 5: return fuzz_random(random, 26);
    default: return fuzz_random(random, 5);
    }
}

static void change_number(uint64_t *random, uint8_t *data, size_t size) {
    static const float reals[] = {0, 1, -1, 0.5F, 2, 3, 1e-30F, 1e4F, 0x1p31F, 0x1p63F, -1e30F, INFINITY, NAN};
    const size_t width = size % 8 || fuzz_random(random, 3) == 0 ? 4 : 8;
    if (size < width) return;
    uint8_t *at = data + fuzz_random(random, size / width) * width;
    uint64_t value = 0;
    memcpy(&value, at, width);
    value = another_integer(random, value);
    if (width == 4 && fuzz_random(random, 4)) memcpy(&value, &reals[fuzz_random(random, COUNT(reals))], 4);
    memcpy(at, &value, width);
}

static bool is_like(const field *a, const field *b) {
    if (a->holds != b->holds) return false;
    return a->holds != OTHER || (a->tag == b->tag && a->parent->holds == b->parent->holds);
}

// One of a tree's fields that could stand in the place of f, or else f.
static const field *one_like(uint64_t *random, const tree *t, const field *f) {
    const field *found = f;
    for (size_t i = 1, seen = 0; i < t->count; i++)
        if (is_like(&t->fields[i], f) && fuzz_random(random, ++seen) == 0) found = &t->fields[i];
    return found;
}

static void put_as(const field *place, const field *f) {
    if ((f->tag & 7) == BYTES) {
        put_field(&edit, place->tag, f->contents, (size_t)(f->end - f->contents));
    } else {
        put_range(&edit, f->start, f->end);
    }
}

static void put_changed(uint64_t *random, const tree *t, const field *f) {
    size_t size = (size_t)(f->end - f->contents), operators = 0;
    if ((f->tag & 7) == VARINT) {
        put_varint(&edit, f->tag);
        put_varint(&edit, another_integer(random, f->value));
    } else if (f->holds == OPERATOR) {
        while (wgnn_operator_name(operators)) operators++;
        const char *name = wgnn_operator_name(fuzz_random(random, operators));
        put_field(&edit, f->tag, name, strlen(name));
    } else if (f->holds <= NAME && fuzz_random(random, 8)) {
        put_as(f, one_like(random, t, f));
    } else {
        memcpy(spare.data, f->contents, size);
        if (f->holds == RAW || (f->tag & 7) != BYTES) {
            change_number(random, spare.data, size);
        } else {
            size = LLVMFuzzerMutate(spare.data, size, size + 16);
        }
        put_field(&edit, f->tag, spare.data, size);
    }
}

// Sizes, attributes and values matter most.
static const field *choose(uint64_t *random, const tree *t) {
    const field *f = NULL;
    for (int tries = 0; tries < 3; tries++) {
        f = &t->fields[1 + fuzz_random(random, t->count - 1)];
        if ((f->tag & 7) != BYTES || f->holds == RAW) break;
    }
    return f;
}

static tree ours, theirs;

size_t protobuf_mutate(protobuf_root root, uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t random = seed;
    parse(&ours, root, data, size);
    if (ours.count == 1 || size > MOST_BYTES / 2 || fuzz_random(&random, 10) == 0)
        return LLVMFuzzerMutate(data, size, room);
    const field *f = choose(&random, &ours);
    const size_t action = fuzz_random(&random, 12); // 0 removes the field, and 1 adds a changed copy.
    edit.size = 0;
    if (action == 1) put_range(&edit, f->start, f->end);
    if (action) put_changed(&random, &ours, f);
    const size_t changed = replace(f, data, room);
    return changed ? changed : size;
}

size_t protobuf_cross(protobuf_root root, const uint8_t *first, size_t first_size, const uint8_t *second,
                      size_t second_size, uint8_t *out, size_t room, unsigned seed) {
    uint64_t random = seed;
    parse(&ours, root, first, first_size);
    parse(&theirs, root, second, second_size);
    if (ours.count == 1) return 0;
    const field *f = &ours.fields[1 + fuzz_random(&random, ours.count - 1)];
    edit.size = 0;
    if (fuzz_random(&random, 3) == 0) put_range(&edit, f->start, f->end);
    put_as(f, one_like(&random, &theirs, f));
    return replace(f, out, room);
}
