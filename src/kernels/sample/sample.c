#include "kernels/sample/sample.h"
#include "kernels/tensor/bind.h"
#include <inttypes.h>

enum { BLOCK = 128, ENTRY_BYTES = 16, MOST_TOKENS = 1 << 21 }; // draw.wgsl packs a place into 21 bits.

static void begin(wgnn_launch *l, const char *shader, const wgnn_sample_op *op, wgnn_buffer *entries) {
    const int64_t vocabulary = op->logits.shape.dim[1], blocks = wgnn_ceil_div(vocabulary, BLOCK);
    wgnn_launch_begin(l, shader);
    wgnn_launch_view(l, "settings", &op->settings, WGNN_NO_LANES);
    wgnn_launch_buffer(l, "entries", entries, 0, (uint64_t)(op->logits.shape.dim[0] * blocks) * BLOCK * ENTRY_BYTES);
    wgnn_launch_define(l, "BLOCK", BLOCK);
    wgnn_launch_param(l, "blocks", blocks);
    wgnn_launch_param(l, "vocabulary", vocabulary);
}

wgnn_status wgnn_plan_sample(wgnn_plan *plan, const wgnn_sample_op *op, wgnn_error *err) {
    const int64_t batch = op->logits.shape.dim[0], vocabulary = op->logits.shape.dim[1];
    if (vocabulary > MOST_TOKENS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "a vocabulary of %" PRId64 " is over the limit of %d for sampling",
                         vocabulary, MOST_TOKENS);
    const int64_t blocks = wgnn_ceil_div(vocabulary, BLOCK);
    wgnn_buffer *entries = NULL;
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)(batch * blocks) * BLOCK * ENTRY_BYTES, &entries, err));

    wgnn_launch l;
    begin(&l, "kernels/sample/rank", op, entries);
    wgnn_launch_label(&l, "sample-rank");
    wgnn_launch_view(&l, "logits", &op->logits, WGNN_NO_LANES);
    wgnn_launch_view(&l, "fault", &op->fault, WGNN_NO_LANES);
    wgnn_launch_param(&l, "code", op->fault_code);
    l.iterations = 2 * BLOCK;
    WGNN_TRY(wgnn_launch_add(&l, plan, batch * blocks, BLOCK, err));

    const wgnn_caps *caps = wgnn_plan_caps(plan);
    const int64_t most = caps->adapter.kind == WGNN_ADAPTER_SOFTWARE ? 256 : wgnn_min(caps->workgroup_threads, 1024);
    const int64_t threads = wgnn_min(wgnn_round_up(blocks, 128), most);
    begin(&l, "kernels/sample/draw", op, entries);
    wgnn_launch_label(&l, "sample-draw");
    wgnn_launch_view(&l, "tokens", &op->tokens, WGNN_NO_LANES);
    wgnn_launch_define(&l, "OWN", wgnn_ceil_div(blocks, threads));
    l.iterations = 1000;
    return wgnn_launch_add(&l, plan, batch, (int)threads, err);
}
