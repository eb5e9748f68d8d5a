// Launching the GEMM main loop.
//
// A workgroup computes one tile of the output. It steps along K, and at each step fetches a tile of A and one of B and
// multiplies them into sums that stay in registers; the epilogue then runs on the sums. Four things plug in:
//     the loader of A   a matrix (load_dense.wgsl), or an image behind a window for implicit GEMM (load_window.wgsl)
//     the loader of B   floats (load_floats.wgsl, load_fragments.wgsl), or quantised weights (load_packed.wgsl)
//     the inner loop    direct.wgsl, tiled.wgsl, or on tensor cores coopmat.wgsl and registers.wgsl
//     the epilogue      kernels/tensor/sink.wgsl
// registers.wgsl and tiled.wgsl also multiply int8, in tiles of as many bytes as those of their floats.
// The tuner or the cost model picks a variant, job.c brings the operands into the form that it reads, and this file
// describes the result to the shader. Where there are too few tiles to fill the GPU, split-K gives each tile to several
// workgroups, and split_k_sum.wgsl adds their partial sums in a fixed order and runs the epilogue.
#include "kernels/gemm/job.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <inttypes.h>

static void describe_window(wgnn_launch *l, const wgnn_gemm_job *job) {
    const wgnn_gemm_problem *p = &job->p;
    const wgnn_window *window = job->size.prologue_taps > 1 ? &p->prologue.window : &p->window;
    bool padded = false;
    for (int i = 0; i < window->rank; i++) {
        const wgnn_window_axis *w = &window->axis[i];
        const int64_t end = (p->output[i] - 1) * w->stride + wgnn_window_span(w) - w->pad_before;
        padded |= w->pad_before > 0 || end > p->a.shape.dim[WGNN_A_SPATIAL + i];
        wgnn_launch_define(l, wgnn_launch_text(l, "WINDOW%d", i), w->size);
        wgnn_launch_param(l, wgnn_launch_text(l, "output%d", i), p->output[i]);
        wgnn_launch_param(l, wgnn_launch_text(l, "stride%d", i), w->stride);
        wgnn_launch_param(l, wgnn_launch_text(l, "dilation%d", i), w->dilation);
        wgnn_launch_param(l, wgnn_launch_text(l, "pad%d", i), w->pad_before);
    }
    wgnn_launch_define_text(l, "A_LOADER", p->window.rank ? "window" : "dense");
    wgnn_launch_define(l, "RANK", p->window.rank);
    wgnn_launch_define(l, "PADDED", padded);
    wgnn_launch_define(l, "CHUNK", job->chunk);
    wgnn_launch_define(l, "WINDOW_TAPS", job->k / job->depth);
    wgnn_launch_param(l, "channels", job->depth);
}

static void describe_tiling(wgnn_launch *l, const wgnn_caps *caps, const wgnn_tiling *t) {
    const wgnn_variant *v = &t->v;
    const struct {
        const char *name;
        int64_t value;
    } defines[] = {{"BM", v->tile.m},
                   {"BN", v->tile.n},
                   {"BK", v->tile.k},
                   {"TAPS", v->taps},
                   {"A_TRANSPOSED", v->transposed_a},
                   {"INT8", v->int8},
                   {"TM", v->thread_tile.m},
                   {"TN", v->thread_tile.n},
                   {"LOCAL_SPLIT_K", v->local_split_k},
                   {"BUFFERS", v->buffers},
                   {"PREFETCH_DEPTH", v->prefetch_depth},
                   {"A_PITCH", t->shared.a_pitch},
                   {"B_PITCH", t->shared.b_pitch},
                   {"B_START", t->shared.b_start},
                   {"STEP", t->shared.step},
                   {"SUM_PITCH", t->shared.sum_pitch},
                   {"SHARED_SIZE", t->shared.size}};
    if (wgnn_loop_uses_tensor_cores(v->loop)) wgnn_launch_fragments(l, caps);
    if (v->int8) wgnn_launch_define(l, "FK", v->loop == WGNN_LOOP_REGISTERS ? caps->int8_matrix_k : 0);
    for (size_t i = 0; i < sizeof defines / sizeof *defines; i++)
        wgnn_launch_define(l, defines[i].name, defines[i].value);
    static const char *const fetches[] = {"early", "guarded", "late", "amid"};
    wgnn_launch_define_text(l, "FETCH", fetches[v->fetch]);
}

static void bind_int8_a(wgnn_launch *l, const wgnn_gemm_job *job) {
    const wgnn_gemm_problem *p = &job->p;
    (wgnn_view_has_vectors(&p->a, WGNN_A_DEPTH, 16) ? wgnn_launch_i8x16 : wgnn_launch_view)(l, "a", &p->a,
                                                                                            WGNN_A_DEPTH);
    wgnn_launch_param(l, "a_zero", p->int8.a_zero);
    wgnn_launch_param(l, "a_padding", (int64_t)(uint8_t)p->int8.a_zero * 0x01010101);
    wgnn_launch_view(l, "column_sums", &job->column_sums, 3);
}

static void bind_prologue(wgnn_launch *l, const wgnn_prologue *prologue) {
    wgnn_launch_define(l, "PROLOGUE", wgnn_prologue_taps(prologue));
    if (!prologue->filters.buffer) return;
    wgnn_launch_view(l, "filters", &prologue->filters, 1);
    wgnn_launch_define_text(l, "ACTIVATION", prologue->activation);
    wgnn_launch_param_float(l, "clip_low", prologue->low);
    wgnn_launch_param_float(l, "clip_high", prologue->high);
}

static void bind_operands(wgnn_launch *l, const wgnn_caps *caps, const wgnn_gemm_job *job) {
    const wgnn_gemm_problem *p = &job->p;
    const wgnn_loop loop = job->tiling.v.loop;
    const bool packed = p->packing.bits != 0;
    // Tensor cores always take B as f16x8. The tiled loop takes both operands so, or neither.
    const bool a_has_f16x8 = wgnn_view_has_f16x8(&p->a, WGNN_A_DEPTH);
    const bool both_have_f16x8 = a_has_f16x8 && !packed && wgnn_view_has_f16x8(&p->b, 3);
    const bool b_as_f16x8 = wgnn_loop_uses_tensor_cores(loop) || (loop == WGNN_LOOP_TILED && both_have_f16x8);
    if (job->size.int8) {
        bind_int8_a(l, job);
    } else {
        (a_has_f16x8 && b_as_f16x8 ? wgnn_launch_f16x8 : wgnn_launch_view)(l, "a", &p->a, WGNN_A_DEPTH);
    }
    bind_prologue(l, &p->prologue);
    static const char *const loaders[2][2] = {{"floats", "packed"}, {"fragments", "packed_fragments"}};
    wgnn_launch_define_text(l, "B_LOADER", loaders[loop == WGNN_LOOP_REGISTERS][packed]);
    if (loop == WGNN_LOOP_REGISTERS && !packed) {
        wgnn_launch_view(l, "b", &p->b, WGNN_NO_LANES);
        const int64_t in_lane =
            job->size.int8 ? caps->int8_matrix_k * WGNN_FRAGMENT_SLOTS / caps->adapter.matrix_k : WGNN_FRAGMENT_SLOTS;
        static const char *const strides[] = {"b_stride0", "b_stride1", "b_panel", "b_tap"};
        for (int i = 0; i < 4; i++) wgnn_launch_param(l, strides[i], p->b.stride[i] / in_lane);
    } else if (packed) {
        wgnn_launch_packed(l, "b", &p->packing, &p->words);
        if (loop == WGNN_LOOP_REGISTERS)
            wgnn_launch_buffer(l, "b_pairs", p->words.buffer, 0, (uint64_t)wgnn_view_bytes(&p->words));
        const int64_t units = wgnn_view_count(&p->words) / 4;
        wgnn_launch_param(l, "b_stride0", 0);
        wgnn_launch_param(l, "b_stride1", p->packing.n > job->size.n ? units / p->a.shape.dim[1] : 0);
    } else {
        (b_as_f16x8 ? wgnn_launch_f16x8 : wgnn_launch_view)(l, "b", &p->b, 3);
        wgnn_launch_param(l, "b_row", job->size.k > 1 ? p->b.stride[2] : 0);
    }
}

// No more than a cache is likely to hold, which grows with the compute units. A short sum has too few waits to gain,
// but a small layer loses nothing, and can then share its shader with the long ones.
static void describe_prefetch(wgnn_launch *l, const wgnn_caps *caps, const wgnn_gemm_job *job) {
    enum { LINE_BYTES = 64, LINES_TO_A_UNIT = 1024, LEAST_DEPTH = 512, SMALL_TILE = 32 * 64 };
    const wgnn_variant *v = &job->tiling.v;
    int64_t first = 0, end = 0;
    if (job->size.constant_b) wgnn_view_span(&job->p.b, &first, &end);
    const int64_t lines = (end - first) * (int64_t)wgnn_dtype_size(job->p.b.type) / LINE_BYTES;
    wgnn_launch_define(l, "PREFETCHES",
                       job->size.constant_b && (job->size.k >= LEAST_DEPTH || v->tile.m * v->tile.n <= SMALL_TILE));
    wgnn_launch_param(l, "prefetch_lines", wgnn_min(lines, (int64_t)caps->compute_units * LINES_TO_A_UNIT));
}

static wgnn_status bind_sink(wgnn_launch *l, const wgnn_sink *out, bool exact, bool pairs, wgnn_error *err) {
    wgnn_launch_define_text(l, "SUM", exact ? "vec4i" : "vec4f");
    return (pairs ? wgnn_launch_sink_of_pairs : wgnn_launch_sink)(l, out, err);
}

static wgnn_status launch_loop(wgnn_plan *plan, const wgnn_gemm_job *job, int64_t k_per_split, wgnn_error *err) {
    const wgnn_gemm_problem *p = &job->p;
    const wgnn_gemm_size *s = &job->size;
    const wgnn_tiling *t = &job->tiling;
    static const char *const shaders[] = {"kernels/gemm/direct", "kernels/gemm/tiled", "kernels/gemm/coopmat",
                                          "kernels/gemm/registers"};
    const int64_t tiles_m = wgnn_ceil_div(job->m, t->v.tile.m - t->v.taps + 1),
                  tiles_n = wgnn_ceil_div(s->n, t->v.tile.n);
    wgnn_launch l;
    wgnn_launch_begin(&l, shaders[t->v.loop]);
    wgnn_launch_label(&l, "%s%s", wgnn_variant_name(&t->v).name, p->packing.bits ? " packed" : s->int8 ? " int8" : "");
    l.flops = 2.0 * (double)s->batch * (double)s->m * (double)s->n * (double)s->k;
    bind_operands(&l, wgnn_plan_caps(plan), job);
    describe_prefetch(&l, wgnn_plan_caps(plan), job);
    wgnn_launch_define(&l, "CONDITIONAL", p->only_if != NULL);
    if (p->only_if) {
        wgnn_launch_buffer(&l, "only_if", p->only_if, 0, sizeof(uint32_t));
        wgnn_launch_label(&l, "fallback %s", wgnn_variant_name(&t->v).name);
    }
    WGNN_TRY(bind_sink(&l, &p->out, s->exact, t->v.loop == WGNN_LOOP_REGISTERS, err));
    describe_window(&l, job);
    describe_tiling(&l, wgnn_plan_caps(plan), t);
    wgnn_launch_define(&l, "BATCHED", s->batch > 1);
    wgnn_launch_define(&l, "K_TAIL", job->k % t->v.tile.k != 0);
    wgnn_launch_param(&l, "batch0", p->a.shape.dim[0]);
    wgnn_launch_param(&l, "batch1", p->a.shape.dim[1]);
    wgnn_launch_param(&l, "m", job->m);
    wgnn_launch_param(&l, "rows", s->m);
    wgnn_launch_param(&l, "line", s->line);
    wgnn_launch_param(&l, "n", s->n);
    wgnn_launch_param(&l, "k", job->k);
    wgnn_launch_param(&l, "k_per_split", k_per_split);
    wgnn_launch_param(&l, "tiles_m", tiles_m);
    wgnn_launch_param(&l, "tiles_n", tiles_n);
    return wgnn_launch_add(&l, plan, t->v.split_k * s->batch * tiles_m * tiles_n, t->threads, err);
}

static wgnn_status launch_split_k_sum(wgnn_plan *plan, const wgnn_view *partial, const wgnn_sink *out,
                                      wgnn_error *err) {
    const int slices = partial->shape.dim[0] > 16 ? 8 : 1, threads = slices > 1 ? 128 : 64;
    const int64_t rows = partial->shape.dim[1], vectors = partial->shape.dim[2] / 4;
    const bool downwards = wgnn_gemm_lies_by_columns(&out->view);
    const int64_t items = rows * wgnn_round_up(vectors, 1 + downwards);
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/gemm/split_k_sum");
    l.bytes = wgnn_view_bytes(partial);
    wgnn_launch_buffer(&l, "partial", partial->buffer, 0, (uint64_t)l.bytes);
    WGNN_TRY(bind_sink(&l, out, partial->type == WGNN_I32, false, err));
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "rows", rows);
    wgnn_launch_define(&l, "DOWNWARDS", downwards);
    wgnn_launch_param(&l, "splits", partial->shape.dim[0]);
    wgnn_launch_define(&l, "SLICES", slices);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(items * slices, threads), threads, err);
}

static wgnn_status plan_variant(wgnn_plan *plan, const wgnn_gemm_problem *problem, const wgnn_variant *variant,
                                wgnn_error *err) {
    wgnn_gemm_job job;
    WGNN_TRY(wgnn_gemm_job_prepare(plan, problem, variant, &job, err));
    wgnn_variant *v = &job.tiling.v;
    if (problem->only_if) v->split_k = 1; // One dispatch to skip.
    const int64_t k_per_split = wgnn_round_up(wgnn_ceil_div(job.k, v->split_k), v->tile.k);
    v->split_k = (int)wgnn_ceil_div(job.k, k_per_split);
    if (v->split_k == 1) return launch_loop(plan, &job, k_per_split, err);

    const wgnn_shape partials = WGNN_SHAPE(v->split_k, job.size.batch * job.size.m, wgnn_round_up(job.size.n, 4));
    job.p.out = (wgnn_sink){0};
    const wgnn_dtype type = job.size.exact ? WGNN_I32 : WGNN_F32;
    WGNN_TRY(wgnn_view_temporary(plan, type, &partials, WGNN_ROW_MAJOR, &job.p.out.view, err));
    wgnn_sink_take_integers(&job.p.out);
    WGNN_TRY(launch_loop(plan, &job, k_per_split, err));
    return launch_split_k_sum(plan, &job.p.out.view, &problem->out, err);
}

static void describe(const void *op, wgnn_key *key) {
    const wgnn_gemm_problem *p = op;
    wgnn_key_add(key, p->window.axis, (size_t)p->window.rank * sizeof *p->window.axis);
    if (p->transposed_a) wgnn_key_add_string(key, "transposed");
    if (p->shared_b) wgnn_key_add_string(key, "shared");
}

static size_t list(const wgnn_caps *caps, const void *op, wgnn_choice *choices) {
    const wgnn_gemm_size s = wgnn_gemm_measure(op);
    wgnn_variant ranked[WGNN_MOST_CHOICES];
    const size_t count = wgnn_variants_rank(caps, &s, ranked, WGNN_MOST_CHOICES);
    for (size_t i = 0; i < count; i++) choices[i] = wgnn_variant_name(&ranked[i]);
    return count;
}

static wgnn_status plan_choice(wgnn_plan *plan, const void *op, const char *choice, wgnn_error *err) {
    wgnn_variant variant;
    if (!wgnn_variant_find(choice, &variant)) return wgnn_fail(err, WGNN_INVALID, "there is no variant '%s'", choice);
    return plan_variant(plan, op, &variant, err);
}

wgnn_status wgnn_plan_main_loop(wgnn_plan *plan, const wgnn_gemm_problem *problem, wgnn_error *err) {
    static const wgnn_tunable kind = {.size = sizeof(wgnn_gemm_problem),
                                      .inputs = {offsetof(wgnn_gemm_problem, a), offsetof(wgnn_gemm_problem, b)},
                                      .sink = offsetof(wgnn_gemm_problem, out),
                                      .describe = describe,
                                      .list = list,
                                      .plan = plan_choice};
    const wgnn_dtype types[] = {problem->a.type, problem->b.type};
    for (int i = 0; i < 2 && !problem->int8.on; i++)
        if (types[i] != WGNN_F32 && types[i] != WGNN_F16)
            return wgnn_fail(err, WGNN_UNSUPPORTED, "a matmul of %s is not supported", wgnn_dtype_name(types[i]));
    const int64_t terms = wgnn_gemm_measure(problem).k;
    if (terms > WGNN_MAX_ELEMENTS / 2)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "a sum of %" PRId64 " products is too long", terms);
    if (problem->variant) return plan_choice(plan, problem, problem->variant, err);
    const bool tunable = !problem->packing.bits && !problem->exact && !problem->int8.on && !problem->only_if &&
                         !problem->prologue.filters.buffer;
    if (tunable) return wgnn_plan_fastest(plan, &kind, problem, err);
    wgnn_choice choices[WGNN_MOST_CHOICES]; // The tuner times plain runs on random floats.
    list(wgnn_plan_caps(plan), problem, choices);
    return plan_choice(plan, problem, choices[0].name, err);
}
