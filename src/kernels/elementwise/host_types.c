#include "kernels/elementwise/host_types.h"
#include "gpu/launch.h"
#include "kernels/elementwise/elementwise.h"

wgnn_dtype wgnn_dtype_storage(const wgnn_caps *caps, wgnn_dtype type) {
    if (wgnn_dtype_size(type) == 8) return type;
    if (wgnn_dtype_is_float(type)) return type == WGNN_F16 && caps->adapter.has_f16 ? WGNN_F16 : WGNN_F32;
    return type == WGNN_U32 ? WGNN_I64 : WGNN_I32;
}

static wgnn_status convert(wgnn_plan *plan, const wgnn_view *host, const wgnn_view *wide, bool narrows,
                           wgnn_error *err) {
    enum { THREADS = 128 };
    if (host->type == wide->type) return WGNN_OK;
    const int64_t size = (int64_t)wgnn_dtype_size(host->type), bytes = wgnn_view_count(host) * size;
    const int64_t skipped = host->offset * size % WGNN_BINDING_ALIGN, words = wgnn_ceil_div(bytes, 4);
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/elementwise/host_types");
    wgnn_launch_label(&l, "%s-%s", narrows ? "narrow" : "widen", wgnn_dtype_name(host->type));
    wgnn_launch_define(&l, "NARROWS", narrows);
    wgnn_launch_define(&l, "BITS", 8 * size);
    wgnn_launch_define_text(&l, "TYPE", wgnn_dtype_name(host->type));
    wgnn_launch_buffer(&l, "host", host->buffer, (uint64_t)(host->offset * size - skipped),
                       (uint64_t)(skipped + bytes));
    wgnn_launch_whole(&l, "wide", wide->buffer);
    wgnn_launch_param(&l, "first_word", skipped / 4);
    wgnn_launch_param(&l, "words", words);
    wgnn_launch_param(&l, "last_mask", bytes % 4 ? (INT64_C(1) << bytes % 4 * 8) - 1 : UINT32_MAX);
    l.bytes = (double)bytes + wgnn_view_bytes(wide);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(words, THREADS), THREADS, err);
}

wgnn_status wgnn_view_before_narrowing(wgnn_plan *plan, const wgnn_view *host, wgnn_view *out, wgnn_error *err) {
    *out = *host;
    out->type = wgnn_dtype_storage(wgnn_plan_caps(plan), host->type);
    if (out->type == host->type) return WGNN_OK;
    out->offset = 0;
    return wgnn_plan_temporary(plan, (uint64_t)wgnn_view_count(out) * wgnn_dtype_size(out->type), &out->buffer, err);
}

wgnn_status wgnn_plan_widen(wgnn_plan *plan, const wgnn_view *host, wgnn_view *out, wgnn_error *err) {
    WGNN_TRY(wgnn_view_before_narrowing(plan, host, out, err));
    return convert(plan, host, out, false, err);
}

wgnn_status wgnn_plan_narrow(wgnn_plan *plan, const wgnn_view *wide, const wgnn_view *host, wgnn_error *err) {
    return convert(plan, host, wide, true, err);
}

wgnn_status wgnn_copy_host_view(wgnn_device *dev, const wgnn_view *from, const wgnn_view *to, wgnn_error *err) {
    wgnn_plan *plan = NULL;
    wgnn_view source, target;
    WGNN_TRY(wgnn_plan_create(dev, &plan, err));
    wgnn_status st = wgnn_plan_widen(plan, from, &source, err);
    if (!st) st = wgnn_view_before_narrowing(plan, to, &target, err);
    if (!st) st = wgnn_plan_copy(plan, &source, &target, err);
    if (!st) st = wgnn_plan_narrow(plan, &target, to, err);
    return wgnn_plan_run_once(plan, st, err);
}
