#include "kernels/attention/form.h"
#include "base/shape.h"

enum {
    FEWEST_QUERIES = 8,  // For a form that has a tile of them.
    MOST_FEATURES = 128, // For one that keeps a query's sums in f32 arithmetic's registers.
    MOST_HEADS = 4,
    MOST_SPLITS = 32,
    TILED_REGISTERS = 256, // These are as Mesa's compilers count them.
    DECODE_REGISTERS = 90,
    REGISTERS_PER_HEAD = 26,
};

// matrix.wgsl shares a fragment's rows out among a subgroup. The bytes are as it lays them out.
static bool suits_tensor_cores(const wgnn_adapter *a, const wgnn_attention_sizes *s, bool lean) {
    const bool rows_divide = a->matrix_m && a->subgroup_size % a->matrix_m == 0 && a->subgroup_size / a->matrix_m <= 4;
    if (!rows_divide || a->matrix_n % 8 || a->matrix_k % 8) return false;
    const int64_t k_pitch = wgnn_round_up(s->features, a->matrix_k) / 8 + 1, queries = 4L * a->matrix_m;
    const int64_t v_pitch = wgnn_round_up(s->values, a->matrix_n) / 8 + 1;
    const int64_t in_loop = 32 * (k_pitch + v_pitch) + 9 * queries, for_queries = queries * k_pitch;
    return 16 * (lean ? in_loop + for_queries : wgnn_max(in_loop, for_queries)) <= a->workgroup_bytes;
}

// As registers.wgsl lays it out.
static int64_t registers_bytes(const wgnn_adapter *a, const wgnn_attention_sizes *s, const wgnn_attention_form *f) {
    const int64_t k_pitch = wgnn_round_up(s->features, a->matrix_k) / 8 + 1;
    const int64_t v_pitch = wgnn_round_up(s->values, a->matrix_n) / 8 + 1;
    return 16 * wgnn_max(2L * f->keys * (k_pitch + v_pitch), f->queries * wgnn_max(k_pitch, 9));
}

static bool choose_registers(const wgnn_caps *caps, const wgnn_attention_sizes *s, wgnn_attention_form *out) {
    const wgnn_adapter *a = &caps->adapter;
    enum { SUBGROUPS = 4 };
    const int fewest_keys = 4 * caps->fragments.sharing, side = (int)a->matrix_m;
    // A software adapter gains nothing, and leaves its wider heads to test the other form.
    if (!fewest_keys || (a->kind == WGNN_ADAPTER_SOFTWARE && s->features + s->values > 64)) return false;
    // Two fragments of queries share each load of keys, but halve the workgroups and leave no registers for a bias.
    const bool many = s->batches * (s->queries / (8L * side)) >= 2L * caps->compute_units && s->keys >= 32L * side;
    const bool narrow = s->features + s->values <= 8L * side, few_keys = s->keys <= 8L * side;
    const int fragments = many && narrow && !s->biased ? 2 : 1;
    // With one, short steps leave the registers for more workgroups, and waste less past the last key.
    const bool short_steps = few_keys || (narrow && fragments == 1 && !s->biased);
    wgnn_attention_form f = {.shader = "kernels/attention/registers",
                             .threads = SUBGROUPS * (int)a->subgroup_size,
                             .queries = SUBGROUPS * fragments * side,
                             .keys = (int)wgnn_max(short_steps ? 2L * side : 4L * side, fewest_keys),
                             .heads = 1,
                             .splits = 1,
                             .tensor_cores = true,
                             .peeled = narrow && !few_keys && !s->biased};
    while (f.keys > fewest_keys && registers_bytes(a, s, &f) > a->workgroup_bytes) f.keys /= 2;
    if (registers_bytes(a, s, &f) > a->workgroup_bytes) return false;
    *out = f;
    return true;
}

// As tiled.wgsl lays it out.
static int64_t tiled_bytes(const wgnn_attention_sizes *s) {
    const int64_t pitch = wgnn_ceil_div(s->features, 4) / 2 * 2 + 1;
    return 32L * 16 * (pitch + wgnn_max(pitch, wgnn_ceil_div(s->values, 4)) + 11);
}

// As decode.wgsl lays it out, for each head.
static int64_t decode_bytes(const wgnn_adapter *a, const wgnn_attention_form *f) {
    return 16L * (f->threads / (f->shuffles ? (int)a->subgroup_size : f->lanes)) * (2 * f->lanes + 1);
}

// A second dispatch costs about as much as a workgroup's three steps along the keys, so a short cache is not split. Its
// heads then have a workgroup each while the GPU has room, though they read the same keys.
static wgnn_attention_form choose_decoding(const wgnn_caps *caps, const wgnn_attention_sizes *s) {
    enum { UNSPLIT_STEPS = 4, USUAL_THREADS = 256, FEWEST_UNITS = 32 };
    const wgnn_adapter *a = &caps->adapter;
    wgnn_attention_form f = {
        .shader = "kernels/attention/decode", .threads = 64, .queries = 1, .heads = 1, .splits = 1, .lanes = 4};
    while (8 * f.lanes < wgnn_max(s->features, s->values)) f.lanes *= 2;
    f.shuffles = f.lanes <= (int)a->subgroup_size;
    f.threads = (int)wgnn_max(f.threads, a->subgroup_size);

    const int64_t units = wgnn_max(caps->compute_units, FEWEST_UNITS), rows = s->batches * s->queries;
    const int64_t keys_per_step = 4, threads_for_all = wgnn_ceil_div(s->keys, keys_per_step) * f.lanes;
    int64_t most = a->kind == WGNN_ADAPTER_SOFTWARE ? 64 : wgnn_min(caps->workgroup_threads, f.shuffles ? 512 : 256);
    if (f.shuffles) most = wgnn_min(most, 32L * a->subgroup_size); // Some drivers allow no more subgroups.
    const bool splits = threads_for_all > UNSPLIT_STEPS * most && rows < 2 * units;
    // On an H100, merging the teams of 512 threads takes 0.5 us longer than those of 256.
    if (splits || rows > units || threads_for_all <= UNSPLIT_STEPS * USUAL_THREADS)
        most = wgnn_min(most, USUAL_THREADS);
    while (f.threads < threads_for_all && 2L * f.threads <= most) f.threads *= 2;

    for (int heads = 2; heads <= MOST_HEADS; heads++) {
        const bool fills = rows / heads * (splits ? MOST_SPLITS : 1) >= units / 2 && (splits || rows > units);
        if (!wgnn_family_has_registers(&caps->family, DECODE_REGISTERS + heads * REGISTERS_PER_HEAD)) break;
        if (s->group % heads == 0 && fills && heads * decode_bytes(a, &f) <= a->workgroup_bytes) f.heads = heads;
    }
    while (splits && f.splits < MOST_SPLITS && (int64_t)f.splits * f.threads < threads_for_all &&
           rows / f.heads * f.splits < 2 * units)
        f.splits *= 2;
    return f;
}

// A software adapter is better off with a thread for each query, but f16 is no use to it anyway: it runs the GPUs'
// forms then, so that they get tested.
wgnn_attention_form wgnn_attention_choose(const wgnn_caps *caps, const wgnn_attention_sizes *sizes) {
    const wgnn_adapter *a = &caps->adapter;
    wgnn_attention_form f = {
        .shader = "kernels/attention/rows", .threads = 128, .queries = 32, .heads = 1, .splits = 1};
    // The other forms unroll their loops over a head.
    const bool too_large = caps->family.shader_tokens && sizes->features + sizes->values > 64;
    if (sizes->queries < FEWEST_QUERIES || too_large) return choose_decoding(caps, sizes);
    if (sizes->half && choose_registers(caps, sizes, &f)) return f;
    const double matrix_registers = 100 + 1.2 * (double)(sizes->features + sizes->values);
    const bool lean_matrix = !wgnn_family_has_registers(&caps->family, matrix_registers);
    if (sizes->half && suits_tensor_cores(a, sizes, lean_matrix)) {
        f.shader = "kernels/attention/matrix";
        f.threads = 4 * (int)a->subgroup_size;
        f.queries = 4 * (int)a->matrix_m;
        f.keys = 32;
        f.tensor_cores = true;
        f.lean = lean_matrix;
    } else if (wgnn_max(sizes->features, sizes->values) > MOST_FEATURES) {
        return choose_decoding(caps, sizes);
    } else if (a->kind == WGNN_ADAPTER_SOFTWARE && !sizes->half) {
        f.threads = 32;
    } else if (tiled_bytes(sizes) <= a->workgroup_bytes) {
        f.shader = "kernels/attention/tiled";
        f.threads = 64;
        f.lean = !wgnn_family_has_registers(&caps->family, TILED_REGISTERS);
    }
    return f;
}

int64_t wgnn_attention_most_values(const wgnn_caps *caps, int64_t queries) {
    const bool unbounded = queries < FEWEST_QUERIES || !caps->family.thread_registers;
    return unbounded ? INT64_MAX : caps->family.thread_registers / 2;
}
