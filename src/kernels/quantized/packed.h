// Quantised weights as they stay on the device: one layout that the GEMM, matrix-vector and gather kernels all read.
//
// A matrix of K rows and N columns holds (code - zero point) * scale, with a scale and a zero point for each block of
// rows in each column. It is cut into panels of 8 columns. A panel is a run of 16-byte units that holds, in turn,
//     the codes        row after row, so that 8 rows of 4-bit codes are two units and a row is one word
//     the scales       8 for each block, as f16 or f32
//     the zero points  8 for each block, as bytes or as the scales are; none if all are the same
// Codes are unsigned: signed ones and their zero points are raised by half of their range as they are packed. Rows and
// columns past the matrix's edge repeat the last ones, so a kernel needs no mask for them.
#ifndef WGNN_KERNELS_QUANTIZED_PACKED_H
#define WGNN_KERNELS_QUANTIZED_PACKED_H

#include "gpu/launch.h"
#include "kernels/index/index.h"

enum { WGNN_PANEL = 8 }; // Its columns. Its rows, and those of a block, are a multiple of this too.

typedef enum wgnn_zero_points { WGNN_ZEROS_UNIFORM, WGNN_ZEROS_BYTES, WGNN_ZEROS_FLOATS } wgnn_zero_points;

typedef struct wgnn_packing {
    int bits; // Of a code: 2, 4 or 8. 0 where a matrix is not packed.
    int64_t k, n;
    int64_t block; // Its rows; 0 if a column is one block.
    bool half_scales;
    wgnn_zero_points zeros;
    int zero; // The uniform one, as it applies to the unsigned codes.
} wgnn_packing;

// The I32 words of a packed matrix are a dense [panels, words] tensor.
wgnn_shape wgnn_packed_shape(const wgnn_packing *packing);

// A view with no buffer, which carries a packed tensor's shape through code that rearranges views.
static inline wgnn_view wgnn_packed_outline(const wgnn_shape *shape) {
    return wgnn_view_dense(NULL, WGNN_F32, shape, WGNN_ROW_MAJOR);
}

// What a model's file holds. With several taps, as in a convolution, row k of the matrix is channel k % depth of tap
// k / depth, where the depth is K / taps and may exceed the channels.
typedef struct wgnn_pack_op {
    wgnn_packing packing;
    wgnn_view codes; // [N, taps, channels]. Its offset and strides count codes, which fill bytes from the lowest bit.
    bool is_signed;
    wgnn_view scales, zeros; // [N, blocks], floats. `zeros` has no buffer if they are uniform.
    wgnn_view out;
} wgnn_pack_op;

wgnn_status wgnn_plan_pack(wgnn_plan *plan, const wgnn_pack_op *op, wgnn_error *err);

// Binds packed words as NAME, for kernels/quantized/packed.wgsl.
void wgnn_launch_packed(wgnn_launch *l, const char *name, const wgnn_packing *packing, const wgnn_view *words);

// Looks up embeddings: out[i, k] is row k of column index[i]. An I32 output takes the values as integers.
wgnn_status wgnn_plan_packed_gather(wgnn_plan *plan, const wgnn_packing *packing, const wgnn_view *words,
                                    const wgnn_indices *index, const wgnn_sink *out, wgnn_error *err);

#endif
