// A GEMM on its way to being a dispatch: its sizes, and its operands in the form that a variant reads.
#ifndef WGNN_KERNELS_GEMM_JOB_H
#define WGNN_KERNELS_GEMM_JOB_H

#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/main_loop.h"

enum { WGNN_A_ROWS = 2, WGNN_A_DEPTH = 3, WGNN_A_SPATIAL = 4 }; // Axes of A.

typedef struct wgnn_gemm_job {
    wgnn_gemm_problem p; // B has become [B0, B1, K, N or more], or fragments for the loop that keeps it in registers.
    wgnn_gemm_size size;
    wgnn_tiling tiling;
    wgnn_view column_sums; // For int8: of B, as F32 [1, 1, 1, N].
    int64_t depth;         // Of one tap along K.
    int64_t chunk; // K runs over this many channels, then the taps, then the chunks. 0: all channels come first.
    int64_t m, k;  // As the loop counts them; where taps share rows of A, with gaps in M and without those taps in K.
} wgnn_gemm_job;

// Whether neighbours in memory are those down a column of a result.
bool wgnn_gemm_lies_by_columns(const wgnn_view *out);
wgnn_gemm_size wgnn_gemm_measure(const wgnn_gemm_problem *p);
// Adds the dispatches that copy operands, where any are needed.
wgnn_status wgnn_gemm_job_prepare(wgnn_plan *plan, const wgnn_gemm_problem *p, const wgnn_variant *variant,
                                  wgnn_gemm_job *out, wgnn_error *err);
// Gives constant weights, [K, N], that type and rows of whole vectors where there is room. If that takes a copy it is
// the one that the main loop would make, so that plans for a few rows and for many share it.
wgnn_status wgnn_gemm_pack_matrix(wgnn_plan *plan, wgnn_view *b, wgnn_dtype type, wgnn_error *err);

#endif
