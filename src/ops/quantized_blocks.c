// com.microsoft's operators on weights that are quantised in blocks.
#include "ops/quantize.h"

static int read_bits(wgnn_call *c) {
    const int64_t bits = wgnn_call_int(c, "bits", 4);
    if (bits == 2 || bits == 4 || bits == 8) return (int)bits;
    wgnn_call_unsupported(c, "codes of %" PRId64 " bits are not supported, only of 2, 4 and 8", bits);
    return 8;
}

static int64_t read_size(wgnn_call *c, const char *name, int64_t otherwise) {
    const int64_t size = wgnn_call_int(c, name, otherwise);
    if (size >= 1 && size <= WGNN_MAX_ELEMENTS) return size;
    wgnn_call_invalid(c, "%s is %" PRId64 " but has to be from 1 to %d", name, size, WGNN_MAX_ELEMENTS);
    return 1;
}

// The fields of a uint8 tensor whose last axis holds at least `length` of them.
static wgnn_lazy *unpack_rows(wgnn_lazy *bytes, int bits, int64_t length) {
    const int last = bytes->shape.rank - 1;
    wgnn_shape shape = bytes->shape;
    shape.dim[last] *= 8 / bits;
    wgnn_lazy *fields = bits == 8 ? bytes : wgnn_lazy_reshape(wgnn_lazy_fields(bytes, bits, false), &shape);
    return wgnn_lazy_slice(fields, last, 0, length, 1);
}

// Exporters give these tensors one, two or three axes, so only their size is checked.
static wgnn_lazy *in_rows(wgnn_call *c, const char *name, wgnn_lazy *x, int64_t rows, int64_t length) {
    if (x->count % rows == 0 && x->count / rows == length) return wgnn_lazy_reshape(x, &WGNN_SHAPE(rows, length));
    return wgnn_call_invalid(c,
                             "%s has the shape %s, but K, N, bits and block_size call for %" PRId64 " rows of %" PRId64,
                             name, wgnn_shape_text(&x->shape).text, rows, length);
}

static wgnn_lazy *matmul_nbits(wgnn_call *c) {
    if (wgnn_call_int(c, "weight_prepacked", 0)) return wgnn_call_unsupported(c, "weight_prepacked is not supported");
    enum { A, B, SCALES, ZERO_POINTS, GROUP_INDEX, BIAS };
    const int bits = read_bits(c);
    const int64_t k = read_size(c, "K", 0), n = read_size(c, "N", 0), block = read_size(c, "block_size", 0);
    const int64_t blocks = wgnn_ceil_div(k, block);
    wgnn_lazy *a = c->in[A], *zero = c->in[ZERO_POINTS];
    if (block * bits % 8) return wgnn_call_invalid(c, "a block of %" PRId64 " codes is not whole bytes", block);
    if (c->in[B]->type != WGNN_U8) return wgnn_call_invalid(c, "B is %s, not uint8", wgnn_dtype_name(c->in[B]->type));
    if (zero && zero->type != WGNN_U8 && !wgnn_dtype_is_float(zero->type))
        return wgnn_call_invalid(c, "zero_points is %s, not uint8 or a float", wgnn_dtype_name(zero->type));
    if (!wgnn_lazy_need_float(a) || !wgnn_lazy_need_float(c->in[SCALES])) return a;
    if (!a->shape.rank || a->shape.dim[a->shape.rank - 1] != k)
        return wgnn_call_invalid(c, "A has the shape %s but K is %" PRId64, wgnn_shape_text(&a->shape).text, k);

    wgnn_lazy *bytes = in_rows(c, "B", c->in[B], n, blocks * block * bits / 8);
    wgnn_quantized q = {.scale = in_rows(c, "scales", c->in[SCALES], n, blocks), .axis = 1, .block = block};
    const bool packed_zeros = zero && zero->type == WGNN_U8;
    q.zero = zero ? in_rows(c, "zero_points", zero, n, packed_zeros ? wgnn_ceil_div(blocks * bits, 8) : blocks)
                  : wgnn_lazy_full(c->trace, WGNN_U8, &WGNN_SHAPE(1, 1), 1 << (bits - 1));
    WGNN_CALL_CHECK(c);
    q.codes = unpack_rows(bytes, bits, k);
    if (packed_zeros) q.zero = unpack_rows(q.zero, bits, blocks);
    if (c->in[GROUP_INDEX]) { // It names the block of each position along K.
        wgnn_lazy *index = wgnn_lazy_flat(c->in[GROUP_INDEX]);
        if (index->count != k && index->count != blocks * block)
            return wgnn_call_invalid(c, "g_idx has %" PRId64 " entries but K is %" PRId64, index->count, k);
        index = wgnn_lazy_slice(index, 0, 0, k, 1);
        q.scale = wgnn_lazy_gather(q.scale, 1, index);
        if (zero) q.zero = wgnn_lazy_gather(q.zero, 1, index);
        q.block = 0;
    }
    WGNN_CALL_CHECK(c);
    wgnn_lazy *y =
        wgnn_call_as(c, "MatMul", (wgnn_lazy *[]){a, wgnn_lazy_move_axis(wgnn_lazy_dequantize(&q), 0, 1)}, 2);
    if (!c->in[BIAS] || !wgnn_call_need_shape(c, "the bias", c->in[BIAS], &WGNN_SHAPE(n))) return y;
    return wgnn_lazy_add(y, c->in[BIAS]);
}

static wgnn_lazy *gather_blocks(wgnn_call *c) {
    wgnn_operand data = {.name = "data", .codes = c->in[0], .scale = c->in[2], .zero = c->in[3]};
    if (!wgnn_call_need_rank(c, "data", data.codes, 1, WGNN_MAX_RANK)) return data.codes;
    const int rank = data.codes->shape.rank, last = rank - 1;
    const int gather_axis = wgnn_call_axis(c, wgnn_call_int(c, "gather_axis", 0), rank);
    const int axis = wgnn_call_axis(c, wgnn_call_int(c, "quantize_axis", 1), rank);
    const int64_t block = read_size(c, "block_size", 128);
    const wgnn_constant *constant = c->node->in[0]->constant;
    const bool is_sub_byte = constant && wgnn_sub_byte_type_of(constant->type);
    if (!is_sub_byte) { // Bytes hold the codes, and the zero points, along their last axis.
        const int bits = read_bits(c);
        if (data.codes->type != WGNN_U8 || (data.zero && data.zero->type != WGNN_U8))
            return wgnn_call_invalid(c, "data and zero_points have to be both int4, both uint4 or both uint8");
        if (!wgnn_call_need_rank(c, "scales", data.scale, rank, rank)) return data.codes;
        wgnn_shape zeros = data.scale->shape;
        zeros.dim[last] = wgnn_ceil_div(zeros.dim[last] * bits, 8);
        if (data.zero && !wgnn_call_need_shape(c, "zero_points", data.zero, &zeros)) return data.codes;
        data.codes = unpack_rows(data.codes, bits, data.codes->shape.dim[last] * 8 / bits);
        data.zero = data.zero ? unpack_rows(data.zero, bits, data.scale->shape.dim[last])
                              : wgnn_lazy_scalar(c->trace, WGNN_U8, 1 << (bits - 1));
    }
    wgnn_lazy *table = wgnn_call_dequantize(c, &data, axis, block);
    WGNN_CALL_CHECK(c);
    return wgnn_lazy_cast(wgnn_lazy_gather(table, gather_axis, c->in[1]), data.scale->type);
}

const wgnn_op wgnn_ops_quantized_blocks[] = {
    // accuracy_level only permits less accuracy.
    {"com.microsoft.MatMulNBits", 3, 6, "K N accuracy_level bits block_size weight_prepacked", matmul_nbits},
    {"com.microsoft.GatherBlockQuantized", 3, 4, "bits block_size gather_axis quantize_axis", gather_blocks,
     .takes_sub_byte = true},
    {0},
};
