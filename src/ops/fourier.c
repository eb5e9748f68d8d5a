// Fourier transforms of any length.
//
// A short transform is a GEMM with the DFT matrix, which a GPU does faster than it could launch the stages of an FFT.
// A long one is split into short ones by Cooley and Tukey's method, and one whose length has no small factor becomes a
// convolution of a length that does, by Bluestein's. So the work is O(n log n). Signals here are [batch, n, parts]:
// one part if they are real, and two if they are complex.
#include "ops/op.h"

enum { LONGEST_DIRECT = 512, LARGEST_RADIX = 128 };
enum { FORWARD = -1, INVERSE = 1 }; // The sign of the exponent.

typedef struct complex_number {
    double re, im;
} complex_number;

// e^(2 pi i sign k / n). Quarter turns are exact, so that the first and the middle bin of a real signal are real.
static complex_number root_of_unity(int64_t k, int64_t n, int sign) {
    const int64_t quarters = 4 * (k % n) / n;
    const double angle = acos(0) * (double)(4 * (k % n) - quarters * n) / (double)n;
    complex_number root = {cos(angle), sin(angle)};
    for (int64_t i = 0; i < quarters; i++) root = (complex_number){-root.im, root.re};
    return (complex_number){root.re, sign * root.im};
}

static void set_complex(void *data, wgnn_dtype type, int64_t index, complex_number value) {
    wgnn_element_set_float(data, type, 2 * (size_t)index, value.re);
    wgnn_element_set_float(data, type, 2 * (size_t)index + 1, value.im);
}

static wgnn_lazy *part(wgnn_lazy *x, int which) { return wgnn_lazy_slice(x, x->shape.rank - 1, which, 1, 1); }

static wgnn_lazy *from_parts(wgnn_lazy *re, wgnn_lazy *im) {
    return wgnn_lazy_concat((wgnn_lazy *[]){re, im}, 2, (int)wgnn_max(re->shape.rank - 1, 0));
}

// b is complex.
static wgnn_lazy *times(wgnn_lazy *a, wgnn_lazy *b) {
    if (a->trace->status || a->shape.dim[a->shape.rank - 1] == 1) return wgnn_lazy_mul(a, b);
    return from_parts(wgnn_lazy_sub(wgnn_lazy_mul(part(a, 0), part(b, 0)), wgnn_lazy_mul(part(a, 1), part(b, 1))),
                      wgnn_lazy_add(wgnn_lazy_mul(part(a, 0), part(b, 1)), wgnn_lazy_mul(part(a, 1), part(b, 0))));
}

static wgnn_lazy *conjugate(wgnn_lazy *x) { return from_parts(part(x, 0), wgnn_lazy_unary("neg", part(x, 1))); }

static wgnn_lazy *transform(wgnn_lazy *x, int64_t bins, int sign);

static wgnn_lazy *direct(wgnn_lazy *x, int64_t bins, int sign) {
    const int64_t batch = x->shape.dim[0], n = x->shape.dim[1], parts = x->shape.dim[2];
    complex_number *roots = wgnn_trace_table(x->trace, n, sizeof *roots, WGNN_WORK_FOLD);
    void *matrix = wgnn_trace_table(x->trace, n * parts * bins * 2, wgnn_dtype_size(x->type), WGNN_WORK_LIST);
    if (!roots || !matrix) return x;
    for (int64_t i = 0; i < n; i++) roots[i] = root_of_unity(i, n, sign);
    for (int64_t j = 0; j < n; j++) {
        for (int64_t k = 0; k < bins; k++) {
            const complex_number root = roots[j * k % n];
            set_complex(matrix, x->type, j * parts * bins + k, root);
            if (parts == 2) set_complex(matrix, x->type, (2 * j + 1) * bins + k, (complex_number){-root.im, root.re});
        }
    }
    wgnn_lazy *y = wgnn_lazy_matmul(wgnn_lazy_merge(x, 1, 2),
                                    wgnn_lazy_host(x->trace, x->type, &WGNN_SHAPE(n * parts, 2 * bins), matrix));
    return wgnn_lazy_reshape(y, &WGNN_SHAPE(batch, bins, 2));
}

// Transforms the columns of x, which is [batch, rows, columns, parts], and gives them as rows.
static wgnn_lazy *transform_columns(wgnn_lazy *x, int sign) {
    const int64_t *size = x->shape.dim;
    wgnn_lazy *y = transform(wgnn_lazy_merge(wgnn_lazy_move_axis(x, 2, 1), 0, 2), size[1], sign);
    return wgnn_lazy_reshape(y, &WGNN_SHAPE(size[0], size[2], size[1], 2));
}

static wgnn_lazy *cooley_tukey(wgnn_lazy *x, int64_t radix, int sign) {
    const int64_t n = x->shape.dim[1], rest = n / radix;
    void *twiddles = wgnn_trace_table(x->trace, 2 * n, wgnn_dtype_size(x->type), WGNN_WORK_FOLD);
    for (int64_t i = 0; twiddles && i < n; i++)
        set_complex(twiddles, x->type, i, root_of_unity(i / radix * (i % radix), n, sign));
    wgnn_lazy *y = transform_columns(wgnn_lazy_regroup(x, 1, 1, &WGNN_SHAPE(radix, rest)), sign);
    y = transform_columns(times(y, wgnn_lazy_host(x->trace, x->type, &WGNN_SHAPE(rest, radix, 2), twiddles)), sign);
    return wgnn_lazy_merge(wgnn_lazy_move_axis(y, 2, 1), 1, 2);
}

// 2 j k = j^2 + k^2 - (k - j)^2, so the transform is a convolution with a chirp, between two products with it.
static wgnn_lazy *bluestein(wgnn_lazy *x, int sign) {
    const int64_t n = x->shape.dim[1];
    int64_t padded = 1;
    while (padded < 2 * n - 1) padded *= 2;
    void *data = wgnn_trace_table(x->trace, 2 * n, wgnn_dtype_size(x->type), WGNN_WORK_FOLD);
    for (int64_t i = 0; data && i < n; i++) set_complex(data, x->type, i, root_of_unity(i * i, 2 * n, sign));
    wgnn_lazy *chirp = wgnn_lazy_host(x->trace, x->type, &WGNN_SHAPE(1, n, 2), data), *zero = wgnn_lazy_like(x, 0);
    wgnn_lazy *halves[] = {wgnn_lazy_pad(chirp, 1, 0, padded - (2 * n - 1), zero),
                           wgnn_lazy_slice(chirp, 1, n - 1, n - 1, -1)};
    wgnn_lazy *filter = transform(conjugate(wgnn_lazy_concat(halves, 2, 1)), padded, FORWARD);
    wgnn_lazy *y = transform(wgnn_lazy_pad(times(x, chirp), 1, 0, padded - n, zero), padded, FORWARD);
    y = transform(times(y, wgnn_lazy_binary_scalar("div", filter, (double)padded)), n, INVERSE);
    return times(y, chirp);
}

// The first `bins` of the transform, unscaled.
static wgnn_lazy *transform(wgnn_lazy *x, int64_t bins, int sign) {
    if (x->trace->status) return x;
    const int64_t n = x->shape.dim[1];
    if (n <= LONGEST_DIRECT) return direct(x, bins, sign);
    int64_t radix = wgnn_min(LARGEST_RADIX, (int64_t)sqrt((double)n));
    while (n % radix) radix--;
    return wgnn_lazy_slice(radix > 1 ? cooley_tukey(x, radix, sign) : bluestein(x, sign), 1, 0, bins, 1);
}

// Checks a signal, and gives it in a type that is wide enough: a spectrum outgrows f16.
static wgnn_lazy *read_signal(wgnn_call *c, wgnn_lazy *x) {
    c->trace->keep_f32 = true;
    if (!wgnn_dtype_is_float(x->type)) wgnn_lazy_need_float(x);
    if (!wgnn_call_need_rank(c, "the signal", x, 2, WGNN_MAX_RANK)) return &c->trace->failed;
    const int64_t parts = x->shape.dim[x->shape.rank - 1];
    if (parts != 1 && parts != 2)
        return wgnn_call_invalid(c, "the signal has the shape %s, which does not end in 1 or 2",
                                 wgnn_shape_text(&x->shape).text);
    return wgnn_lazy_widen(x);
}

static int64_t read_length(wgnn_call *c, const char *name, wgnn_lazy *given, int64_t otherwise) {
    const double length = given ? wgnn_lazy_number(given) : (double)otherwise;
    if (!(length >= 1)) wgnn_call_invalid(c, "%s is %g", name, length);
    if (length > WGNN_MAX_ELEMENTS) wgnn_call_too_long(c, name, length);
    return c->trace->status ? 1 : (int64_t)length;
}

static wgnn_lazy *cut_or_padded(wgnn_lazy *x, int64_t n) {
    const int64_t kept = wgnn_min(n, x->shape.dim[1]);
    return wgnn_lazy_pad(wgnn_lazy_slice(x, 1, 0, kept, 1), 1, 0, n - kept, wgnn_lazy_like(x, 0));
}

// The whole spectrum of a real signal of length n, from its first half.
static wgnn_lazy *both_sides(wgnn_lazy *x, int64_t n) {
    x = cut_or_padded(x, n / 2 + 1);
    wgnn_lazy *mirrored = wgnn_lazy_slice(x, 1, (n - 1) / 2, (n - 1) / 2, -1);
    return wgnn_lazy_concat((wgnn_lazy *[]){x, x->shape.dim[2] == 2 ? conjugate(mirrored) : mirrored}, 2, 1);
}

static wgnn_lazy *dft(wgnn_call *c) {
    const bool inverse = wgnn_call_int(c, "inverse", 0), onesided = wgnn_call_int(c, "onesided", 0);
    wgnn_lazy *x = read_signal(c, c->in[0]);
    const wgnn_ints given = wgnn_lazy_ints(c->in[2]);
    const int last = x->shape.rank - 1, axis = wgnn_call_axis(c, given.count ? given.at[0] : -2, x->shape.rank);
    if (axis == last) return wgnn_call_invalid(c, "the last axis holds the parts, and cannot be transformed");
    WGNN_CALL_CHECK(c);
    const bool to_real = inverse && onesided;
    const int64_t size = x->shape.dim[axis], n = read_length(c, "dft_length", c->in[1], to_real ? 2 * size - 2 : size);
    x = wgnn_lazy_move_axis(x, axis, last - 1);
    wgnn_shape batch = x->shape;
    batch.rank -= 2;
    x = wgnn_lazy_merge(x, 0, batch.rank);
    x = to_real ? both_sides(x, n) : cut_or_padded(x, n);
    wgnn_lazy *y = transform(x, onesided && !inverse ? n / 2 + 1 : n, inverse ? INVERSE : FORWARD);
    WGNN_CALL_CHECK(c);
    if (inverse) y = wgnn_lazy_binary_scalar("div", to_real ? part(y, 0) : y, (double)n);
    return wgnn_lazy_cast(wgnn_lazy_move_axis(wgnn_lazy_regroup(y, 0, 1, &batch), last - 1, axis), c->in[0]->type);
}

static wgnn_lazy *stft(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *window = c->in[2];
    x = read_signal(c, x->shape.rank == 2 ? wgnn_lazy_unsqueeze(x, 2) : x); // PyTorch leaves out the axis of parts.
    if (!wgnn_call_need_rank(c, "the signal", x, 3, 3)) return x;
    const int64_t *size = x->shape.dim, step = read_length(c, "frame_step", c->in[1], 1),
                  n = read_length(c, "frame_length", c->in[3], window ? window->count : size[1]);
    if (n > size[1])
        return wgnn_call_invalid(c, "a frame of %" PRId64 " is longer than the signal of %" PRId64, n, size[1]);
    if (window) wgnn_call_need_shape(c, "the window", window, &WGNN_SHAPE(n));
    const int64_t frames = (size[1] - n) / step + 1;
    wgnn_lazy *starts = wgnn_lazy_binary_scalar("mul", wgnn_lazy_iota(c->trace, WGNN_I32, frames, 1, 4), (double)step);
    wgnn_lazy *places = wgnn_lazy_add(starts, wgnn_lazy_iota(c->trace, WGNN_I32, n, 2, 4));
    wgnn_lazy *y = wgnn_lazy_pick(wgnn_lazy_unsqueeze(x, 1), 2, places);
    if (window) y = wgnn_lazy_mul(y, wgnn_lazy_unsqueeze(wgnn_lazy_cast(window, x->type), 1));
    y = transform(wgnn_lazy_merge(y, 0, 2), wgnn_call_int(c, "onesided", 1) ? n / 2 + 1 : n, FORWARD);
    return wgnn_lazy_cast(wgnn_lazy_regroup(y, 0, 1, &WGNN_SHAPE(size[0], frames)), c->in[0]->type);
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }

// Triangles between bins that are evenly spaced in mels. The spacing and the rounding are those that ONNX defines.
static wgnn_lazy *mel_weight_matrix(wgnn_call *c) {
    const wgnn_dtype type = wgnn_call_type(c, "output_datatype", WGNN_F32);
    const int64_t mels = read_length(c, "num_mel_bins", c->in[0], 1), n = read_length(c, "dft_length", c->in[1], 1);
    const double rate = wgnn_lazy_number(c->in[2]), low = mel_of(wgnn_lazy_number(c->in[3])),
                 step = (mel_of(wgnn_lazy_number(c->in[4])) - low) / (double)(mels + 2);
    const int64_t bins = n / 2 + 1;
    void *data = wgnn_trace_table(c->trace, bins * mels, wgnn_dtype_size(type), WGNN_WORK_LIST);
    for (int64_t mel = 0; data && mel < mels; mel++) {
        int64_t corner[3];
        for (int i = 0; i < 3; i++) {
            const double hertz = 700 * (pow(10, (low + (double)(mel + i) * step) / 2595) - 1);
            const double bin = floor((double)(n + 1) * hertz / rate);
            if (!(bin >= 0 && bin < (double)bins && step >= 0))
                return wgnn_call_invalid(c, "the edges have to rise, and to lie between 0 and half the sample rate");
            corner[i] = (int64_t)bin;
        }
        for (int64_t bin = corner[0]; bin <= corner[2]; bin++) {
            const int64_t foot = corner[bin < corner[1] ? 0 : 2];
            const double weight = bin == corner[1] ? 1 : fabs((double)(bin - foot) / (double)(corner[1] - foot));
            wgnn_element_set_float(data, type, (size_t)(bin * mels + mel), weight);
        }
    }
    return wgnn_lazy_host(c->trace, type, &WGNN_SHAPE(bins, mels), data);
}

const wgnn_op wgnn_ops_fourier[] = {
    {"DFT", 1, 3, "inverse onesided", dft, .host_inputs = "12"},
    {"STFT", 2, 4, "onesided", stft, .host_inputs = "13"},
    {"MelWeightMatrix", 5, 5, "output_datatype", mel_weight_matrix, .host_inputs = "01234"},
    {0},
};
