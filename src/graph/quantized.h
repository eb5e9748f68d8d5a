// Quantised tensors. They are traced as the ordinary arithmetic that they stand for, so that any operator can read one.
// A dequantised constant also remembers its parts, from which graph/weights.c packs it for the kernels that can use
// that.
#ifndef WGNN_GRAPH_QUANTIZED_H
#define WGNN_GRAPH_QUANTIZED_H

#include "graph/kernels.h"
#include "kernels/quantized/packed.h"

typedef struct wgnn_quantized {
    wgnn_lazy *codes;
    // Both have the rank of the codes and broadcast to them, but for an axis in blocks. `zero` may be NULL.
    wgnn_lazy *scale, *zero;
    int axis;
    int64_t block; // Positions on that axis that share a scale; 0 if no axis is in blocks.
} wgnn_quantized;

// Codes that the host has, and where the elements of some view of them lie. The view counts codes.
typedef struct wgnn_stored_codes {
    const wgnn_lazy *host;
    int bits;
    bool is_signed;
    wgnn_view view;
} wgnn_stored_codes;

// The fields of `bits` each, lowest first, that a tensor of bytes or of int32 words holds: int8 or uint8, on one axis.
wgnn_lazy *wgnn_lazy_fields(wgnn_lazy *x, int bits, bool is_signed);
// From a value for each block of an axis to values that broadcast to its `length` positions.
wgnn_lazy *wgnn_lazy_repeat_blocks(wgnn_lazy *values, int axis, int64_t block, int64_t length);
// (codes - zero) * scale, in f32.
wgnn_lazy *wgnn_lazy_dequantize(const wgnn_quantized *q);
// From whole numbers as floats to the nearest integers of a type, and from integers to f32. The second undoes the first
// without passing through integers, which no kernel's epilogue could.
wgnn_lazy *wgnn_lazy_to_codes(wgnn_lazy *x, wgnn_dtype type);
wgnn_lazy *wgnn_lazy_from_codes(wgnn_lazy *codes);
// A matmul or a convolution of integers from -255 to 255 that was just made, as int32 and with exact sums.
wgnn_lazy *wgnn_lazy_exact(wgnn_lazy *product);

// The parts of a matrix or a filter bank if it is a quantised constant, or integers as the file has them; else false.
// *transposed says whether x is the transpose of what they describe.
bool wgnn_lazy_find_quantized(wgnn_lazy *x, wgnn_quantized *out, bool *transposed);
// How x would be packed with that axis as its columns; false if it cannot be. Filters have their taps after two axes.
bool wgnn_lazy_find_packing(wgnn_lazy *x, int column_axis, wgnn_packing *out);
// The words of that packed matrix.
wgnn_lazy *wgnn_lazy_pack(wgnn_lazy *x, int column_axis);
// Whether x is 8-bit weights whose zero point is the middle of their range, with one scale or one for each position on
// that axis. If so, gives their codes in the shape of x, and that scale.
bool wgnn_lazy_find_symmetric(wgnn_lazy *x, int column_axis, wgnn_stored_codes *codes, wgnn_lazy **scale);
// Makes the codes a constant of the plan. `centred` takes 128 off unsigned ones of 8 bits, which makes them int8.
wgnn_status wgnn_emission_upload_codes(wgnn_emission *e, const wgnn_stored_codes *codes, bool centred, wgnn_view *out);

#endif
