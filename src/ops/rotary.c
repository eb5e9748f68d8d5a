// Rotary position embedding, as ONNX and as com.microsoft define it.
#include "ops/heads.h"

static wgnn_rotation rotation_of(wgnn_call *c, const wgnn_lazy *x) {
    const int64_t asked = wgnn_call_int(c, "rotary_embedding_dim", 0);
    return (wgnn_rotation){.features = asked ? asked : x->shape.dim[3],
                           .interleaved = wgnn_call_int(c, "interleaved", 0)};
}

static wgnn_lazy *like_input(wgnn_call *c, wgnn_lazy *y) { return c->in[0]->shape.rank == 4 ? y : wgnn_heads_join(y); }

static wgnn_lazy *rotary_embedding(wgnn_call *c) {
    wgnn_lazy *x = wgnn_heads_split(c, c->in[0], "num_heads");
    const wgnn_rotation rotation = rotation_of(c, x);
    if (c->in[3]) return like_input(c, wgnn_heads_rotate(c, x, c->in[1], c->in[2], c->in[3], &rotation));
    if (!wgnn_call_need_rank(c, "the cosines", c->in[1], 3, 3) || !wgnn_call_need_rank(c, "the sines", c->in[2], 3, 3))
        return x;
    return like_input(
        c, wgnn_lazy_rotate(x, wgnn_lazy_unsqueeze(c->in[1], 1), wgnn_lazy_unsqueeze(c->in[2], 1), &rotation));
}

static wgnn_lazy *microsoft_rotary_embedding(wgnn_call *c) {
    if (wgnn_call_int(c, "is_packed_batching", 0) || wgnn_call_float(c, "scale", 1) != 1)
        return wgnn_call_unsupported(c, "packed batches and a scale are not supported");
    wgnn_lazy *x = c->in[0], *positions = c->in[1];
    if (!wgnn_call_need_rank(c, "the table of cosines", c->in[2], 2, 2)) return x;
    const int64_t size = 2 * c->in[2]->shape.dim[1];
    // Without a number of heads, the table says how wide they are.
    if (x->shape.rank == 3 && size && !wgnn_call_int(c, "num_heads", 0))
        x = wgnn_lazy_move_axis(wgnn_lazy_regroup(x, 2, 1, &WGNN_SHAPE(x->shape.dim[2] / size, size)), 2, 1);
    x = wgnn_heads_split(c, x, "num_heads");
    WGNN_CALL_CHECK(c);
    if (positions->shape.rank < 2 && positions->count == 1)
        positions = wgnn_heads_positions(positions, x->shape.dim[2]);
    const wgnn_rotation rotation = rotation_of(c, x);
    return like_input(c, wgnn_heads_rotate(c, x, c->in[2], c->in[3], positions, &rotation));
}

const wgnn_op wgnn_ops_rotary[] = {
    {"RotaryEmbedding", 3, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
    {"com.microsoft.RotaryEmbedding", 4, 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     microsoft_rotary_embedding},
    {0},
};
