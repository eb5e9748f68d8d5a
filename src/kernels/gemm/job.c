// Bringing the operands of a GEMM into the form that a variant reads: packing B, and copying an A without vectors.
#include "kernels/gemm/job.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/bind.h"
#include <assert.h>

// Taps are laid end to end along K, so each has whole vectors of channels. Bytes come in whole words.
static int64_t padded_depth(const wgnn_gemm_problem *p) {
    return wgnn_round_up(p->a.shape.dim[WGNN_A_DEPTH], p->window.rank || p->int8.on ? 4 : 1);
}

bool wgnn_gemm_lies_by_columns(const wgnn_view *out) {
    const int64_t *columns = &out->stride[out->shape.rank - 1];
    return out->shape.rank > 1 && columns[0] != 1 && columns[-1] == 1;
}

wgnn_gemm_size wgnn_gemm_measure(const wgnn_gemm_problem *p) {
    wgnn_gemm_size s = {.batch = p->a.shape.dim[0] * p->a.shape.dim[1],
                        .m = p->a.shape.dim[WGNN_A_ROWS],
                        .n = p->b.shape.dim[p->b.shape.rank - 1],
                        .k = padded_depth(p),
                        .prologue_taps = wgnn_prologue_taps(&p->prologue),
                        .half = !p->exact && !p->int8.on && (p->a.type == WGNN_F16 || p->out.view.type == WGNN_F16),
                        .exact = p->exact || p->int8.on,
                        .int8 = p->int8.on,
                        .quantised_b = p->packing.bits != 0,
                        .packs_b = !p->packing.bits && !p->shared_b};
    s.constant_b = s.packs_b && wgnn_buffer_is_constant(p->b.buffer);
    for (int i = 0; i < p->window.rank; i++) {
        s.m *= p->output[i];
        s.k *= p->window.axis[i].size;
    }
    s.windowed = s.k > padded_depth(p);
    s.scattered = !wgnn_view_has_vectors(&p->a, WGNN_A_DEPTH, 4);
    for (int i = 0; i < p->out.epilogue.operand_count; i++)
        s.residual |= 4 * wgnn_view_bytes(&p->out.epilogue.operands[i]) > wgnn_view_bytes(&p->out.view);
    if (p->transposed_a) {
        const int64_t rows = s.m;
        s.m = s.k;
        s.k = rows;
        s.transposed_a = true;
        s.transposed_out = wgnn_gemm_lies_by_columns(&p->out.view);
        return s;
    }
    const int last = p->window.rank - 1;
    const wgnn_window_axis *w = &p->window.axis[last < 0 ? 0 : last];
    const bool taps_are_neighbours = last >= 0 && w->size == WGNN_SHARED_TAPS && w->stride == 1 && w->dilation == 1;
    if (taps_are_neighbours && !p->packing.bits) s.line = p->output[last];
    return s;
}

// Copies *v into the corner of a dense temporary of shape `room`, which is what *v then names. A batch axis that is
// broadcast stays so. With `zeros`, the rest of the temporary is cleared.
static wgnn_status repack(wgnn_plan *plan, wgnn_view *v, wgnn_dtype type, wgnn_shape room, bool zeros,
                          wgnn_error *err) {
    const wgnn_shape whole = room;
    wgnn_view from = *v;
    for (int axis = 0; axis < 2; axis++)
        if (!from.stride[axis]) room.dim[axis] = from.shape.dim[axis] = 1;
    WGNN_TRY(wgnn_view_temporary(plan, type, &room, WGNN_ROW_MAJOR, v, err));
    if (zeros) WGNN_TRY(wgnn_plan_elementwise(plan, &(wgnn_sink){.view = *v}, err));
    wgnn_view corner = *v;
    corner.shape = from.shape;
    wgnn_view_broadcast(v, &whole, v);
    return wgnn_plan_copy(plan, &from, &corner, err);
}

// Whether the adapter could hold what repack would make.
static bool has_room(const wgnn_plan *plan, const wgnn_view *v, wgnn_dtype type, wgnn_shape room) {
    for (int axis = 0; axis < 2; axis++)
        if (!v->stride[axis]) room.dim[axis] = 1;
    const int64_t count = wgnn_shape_count(&room);
    return count >= 0 && count <= WGNN_MAX_ELEMENTS &&
           (uint64_t)count * wgnn_dtype_size(type) <= wgnn_plan_caps(plan)->adapter.max_tensor_bytes;
}

// Constant weights are packed only once, and alike for every tile. Those of int8 pass through floats, to be summed.
static wgnn_status prepare_b(wgnn_plan *plan, wgnn_gemm_job *job, wgnn_error *err) {
    const wgnn_gemm_size *s = &job->size;
    wgnn_view *b = &job->p.b;
    const int depth_axis = b->shape.rank - 2;
    if (job->chunk) {
        *b = wgnn_view_split(b, depth_axis, job->depth / job->chunk);
        *b = wgnn_view_move_axis(b, depth_axis, 2);
    }
    const int columns = b->shape.rank - 1;
    if (job->tiling.v.taps > 1) *b = wgnn_view_move_axis(b, columns - 2, 2);
    const bool constant = wgnn_buffer_is_constant(b->buffer), coopmat = job->tiling.v.loop == WGNN_LOOP_COOPMAT;
    const wgnn_dtype for_bytes = wgnn_plan_caps(plan)->adapter.has_f16 ? WGNN_F16 : WGNN_F32;
    const wgnn_dtype type = s->int8 ? for_bytes : s->half && (coopmat || constant) ? WGNN_F16 : b->type;
    wgnn_shape flat = WGNN_SHAPE(b->shape.dim[0], b->shape.dim[1], s->k, s->n);
    const bool to_be_packed = job->tiling.v.loop == WGNN_LOOP_REGISTERS;
    if (to_be_packed && !s->int8 && wgnn_view_reshape(b, &flat, b)) return WGNN_OK;
    const bool vectors = wgnn_view_has_vectors(b, columns, coopmat ? 8 : 4);
    const bool read_once = !constant && !coopmat && s->m <= 8;
    if (type == b->type && (vectors || read_once) && wgnn_view_reshape(b, &flat, b)) return WGNN_OK;

    wgnn_shape room = b->shape;
    if (!job->chunk && !s->transposed_a) room.dim[columns - 1] = job->depth;
    room.dim[columns] = wgnn_round_up(s->n, 8);
    if (!coopmat && !has_room(plan, b, type, room)) { // Only tensor cores cannot do without vectors.
        if (wgnn_view_reshape(b, &flat, b)) return WGNN_OK;
        room.dim[columns] = s->n;
    }
    flat.dim[3] = room.dim[columns];
    WGNN_TRY(repack(plan, b, type, room, room.dim[columns - 1] != b->shape.dim[columns - 1], err));
    wgnn_view_reshape(b, &flat, b);
    return WGNN_OK;
}

// (A - zero) B is A B less zero times these. With at most 65,536 terms they are exact in f32.
static wgnn_status sum_columns(wgnn_plan *plan, wgnn_gemm_job *job, wgnn_error *err) {
    wgnn_view b = job->p.b;
    b.shape = WGNN_SHAPE(1, 1, job->size.k, job->size.n);
    const wgnn_shape row = WGNN_SHAPE(1, 1, 1, job->size.n);
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &row, WGNN_ROW_MAJOR, &job->column_sums, err));
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, &b, &(wgnn_sink){.view = job->column_sums}, err);
}

// Replaces B by what pack_fragments.wgsl makes of it, as [B0, B1, panels, taps, elements].
static wgnn_status pack_fragments(wgnn_plan *plan, wgnn_gemm_job *job, wgnn_error *err) {
    const wgnn_caps *caps = wgnn_plan_caps(plan);
    const wgnn_view from = job->p.b;
    const int64_t panel = 8L * caps->fragments.sharing, panels = wgnn_ceil_div(job->size.n, panel);
    const bool int8 = job->size.int8;
    const int64_t fragment_k = int8 ? caps->int8_matrix_k : caps->adapter.matrix_k;
    const int64_t depth = wgnn_round_up(job->k, wgnn_max(job->tiling.v.tile.k, int8 ? 128 : 64)),
                  taps = job->tiling.v.taps;
    const wgnn_shape whole = WGNN_SHAPE(from.shape.dim[0], from.shape.dim[1], panels, taps, depth * panel);
    wgnn_shape room = whole;
    for (int axis = 0; axis < 2; axis++)
        if (!from.stride[axis]) room.dim[axis] = 1;
    wgnn_view packed;
    WGNN_TRY(wgnn_view_temporary(plan, int8 ? WGNN_I8 : WGNN_F16, &room, WGNN_ROW_MAJOR, &packed, err));
    wgnn_view_broadcast(&packed, &whole, &job->p.b);

    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/gemm/pack_fragments");
    wgnn_launch_fragments(&l, caps);
    wgnn_launch_define(&l, "INT8", int8);
    wgnn_launch_define(&l, "FK", fragment_k);
    wgnn_launch_view(&l, "b", &from, WGNN_NO_LANES);
    wgnn_launch_view(&l, "packed", &packed, WGNN_NO_LANES);
    wgnn_launch_param(&l, "n", job->size.n);
    wgnn_launch_param(&l, "k", job->k);
    wgnn_launch_param(&l, "steps", depth / fragment_k);
    wgnn_launch_param(&l, "taps", taps);
    wgnn_launch_param(&l, "panels", panels);
    wgnn_launch_param(&l, "batch1", room.dim[1]);
    const int64_t groups = wgnn_view_count(&packed) / panel / fragment_k;
    return wgnn_launch_add(&l, plan, groups, (int)caps->adapter.subgroup_size, err);
}

// Replaces B by words that each hold four bytes along K, as I32 [1, 1, K / 4, N or more].
static wgnn_status pack_words(wgnn_plan *plan, wgnn_gemm_job *job, wgnn_error *err) {
    wgnn_view *b = &job->p.b;
    const wgnn_shape words = WGNN_SHAPE(1, 1, job->size.k / 4, wgnn_round_up(job->size.n, 4));
    wgnn_view fours = *b, bytes;
    fours.shape = WGNN_SHAPE(1, 1, job->size.k, job->size.n);
    fours = wgnn_view_split(&fours, 2, words.dim[2]);
    fours = wgnn_view_move_axis(&fours, 3, 4);
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_I8, &WGNN_SHAPE(1, 1, words.dim[2], words.dim[3], 4), WGNN_ROW_MAJOR,
                                 &bytes, err));
    *b = wgnn_view_dense(bytes.buffer, WGNN_I32, &words, WGNN_ROW_MAJOR);
    b->stride[0] = b->stride[1] = 0;
    bytes.shape = fours.shape;
    return wgnn_plan_copy(plan, &fours, &bytes, err);
}

wgnn_status wgnn_gemm_pack_matrix(wgnn_plan *plan, wgnn_view *b, wgnn_dtype type, wgnn_error *err) {
    if (type == b->type && wgnn_view_has_vectors(b, 1, 4)) return WGNN_OK;
    const wgnn_shape room = WGNN_SHAPE(1, 1, b->shape.dim[0], wgnn_round_up(b->shape.dim[1], 8));
    wgnn_view batch = wgnn_view_insert_axis(b, 0);
    batch = wgnn_view_insert_axis(&batch, 0);
    if (!has_room(plan, &batch, type, room)) return WGNN_OK;
    WGNN_TRY(repack(plan, &batch, type, room, false, err));
    wgnn_view_reshape(&batch, &WGNN_SHAPE(room.dim[2], room.dim[3]), b);
    return WGNN_OK;
}

// Makes *a, which is [1, 1, images, input..., C], a dense copy of shape `room`, with four channels.
static wgnn_status pad_channels(wgnn_plan *plan, wgnn_view *a, wgnn_dtype type, const wgnn_shape *room,
                                wgnn_error *err) {
    enum { THREADS = 128, EACH = 4 };
    const int last = room->rank - 1;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/gemm/pad_channels");
    wgnn_launch_view(&l, "x", a, last);
    WGNN_TRY(wgnn_view_temporary(plan, type, room, WGNN_ROW_MAJOR, a, err));
    wgnn_launch_view(&l, "y", a, last);
    wgnn_launch_define(&l, "AXES", last);
    wgnn_launch_define(&l, "EACH", EACH);
    wgnn_launch_param(&l, "pixels", wgnn_view_count(a) / 4);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(wgnn_view_count(a) / 4, (int64_t)THREADS * EACH), THREADS, err);
}

// A large A that is read several times over is worth a copy in which it has vectors.
static wgnn_status prepare_a(wgnn_plan *plan, wgnn_gemm_problem *p, const wgnn_gemm_size *s, wgnn_error *err) {
    const double elements = (double)wgnn_view_count(&p->a);
    const double reads = (double)s->batch * (double)s->m * (double)s->k *
                         (double)(wgnn_ceil_div(s->n, 128) * wgnn_max(s->prologue_taps, 1));
    if (wgnn_view_has_vectors(&p->a, WGNN_A_DEPTH, 4) || reads < 3 * elements || reads < 8e6) return WGNN_OK;
    const int last = p->a.shape.rank - 1;
    const int64_t depth = p->a.shape.dim[WGNN_A_DEPTH];
    const wgnn_dtype type = s->int8 ? WGNN_I8 : s->half ? WGNN_F16 : WGNN_F32;
    wgnn_view a = wgnn_view_move_axis(&p->a, WGNN_A_DEPTH, last);
    wgnn_shape room = a.shape;
    room.dim[last] = wgnn_round_up(depth, 4);
    if (!has_room(plan, &a, type, room)) return WGNN_OK;
    const bool is_photo = depth < 4 && p->window.rank && s->batch == 1;
    WGNN_TRY(is_photo ? pad_channels(plan, &a, type, &room, err) : repack(plan, &a, type, room, depth % 4 != 0, err));
    p->a = wgnn_view_move_axis(&a, last, WGNN_A_DEPTH);
    return WGNN_OK;
}

// Turns the last axis of the window into a single tap over a longer line, whose neighbouring rows are then the other
// taps. The extra positions yield no output. Where padding lies on both sides of a line break, one zero serves both.
static void share_taps(wgnn_gemm_job *job) {
    const int last = job->p.window.rank - 1;
    wgnn_window_axis *w = &job->p.window.axis[last];
    int64_t *line = &job->p.output[last];
    const bool both_sides =
        w->pad_before > 0 && *line + w->size - 1 > w->pad_before + job->p.a.shape.dim[WGNN_A_SPATIAL + last];
    *line += w->size - 1 - both_sides;
    job->m = job->m / job->size.line * *line + both_sides;
    job->k /= w->size;
    w->size = 1;
}

wgnn_status wgnn_gemm_job_prepare(wgnn_plan *plan, const wgnn_gemm_problem *p, const wgnn_variant *variant,
                                  wgnn_gemm_job *job, wgnn_error *err) {
    const wgnn_gemm_size s = wgnn_gemm_measure(p);
    *job = (wgnn_gemm_job){.p = *p, .size = s, .depth = padded_depth(p), .m = s.m, .k = s.k};
    if (!wgnn_variant_suits(wgnn_plan_caps(plan), variant, &s, &job->tiling))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "variant %s does not suit this adapter or this matmul",
                         wgnn_variant_name(variant).name);
    // With a cache line of channels at a time, a tap finds most of its pixels where the tap before left them.
    const int64_t cache_line = s.int8 ? 128 : s.half ? 64 : 32;
    const bool packed = p->packing.bits != 0;
    assert(!packed || p->packing.k == s.k);
    const bool taps_along_k = s.windowed && !s.transposed_a;
    if (taps_along_k && !packed && p->a.shape.dim[WGNN_A_DEPTH] % cache_line == 0) job->chunk = cache_line;
    if (!packed) WGNN_TRY(prepare_b(plan, job, err));
    if (s.int8) WGNN_TRY(sum_columns(plan, job, err));
    if (!p->only_if) WGNN_TRY(prepare_a(plan, &job->p, &s, err));
    if (job->tiling.v.taps > 1) share_taps(job);
    if (s.int8 && variant->loop == WGNN_LOOP_TILED) return pack_words(plan, job, err);
    return variant->loop == WGNN_LOOP_REGISTERS && !packed ? pack_fragments(plan, job, err) : WGNN_OK;
}
