#include "kernels/cache/cache.h"
#include "kernels/tensor/bind.h"

enum { THREADS = 128 };

static void bind_angles(wgnn_launch *l, const char *name, const wgnn_view *angles, wgnn_shape shape, int lanes) {
    wgnn_view wide;
    shape.dim[3] = angles->shape.dim[angles->shape.rank - 1];
    wgnn_view_broadcast(angles, &shape, &wide);
    wgnn_launch_view(l, name, &wide, lanes);
}

wgnn_status wgnn_plan_append(wgnn_plan *plan, const wgnn_append_op *op, wgnn_error *err) {
    const bool rotates = op->rotation.features != 0, placed = op->position.buffer != NULL;
    const bool turns_fours = op->rotation.features % 8 == 0 && !op->rotation.interleaved;
    const bool fours = (op->x.type == WGNN_F32 || op->x.type == WGNN_F16) && op->x.shape.dim[3] % 4 == 0 && turns_fours;
    const int width = fours ? 4 : 1, lanes = fours ? 3 : WGNN_NO_LANES;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/cache/append");
    wgnn_launch_label(&l, "%s", !placed ? "rotate" : rotates ? "rotate-append" : "append");
    wgnn_launch_view(&l, "x", &op->x, lanes);
    wgnn_launch_view(&l, "out", &op->out, lanes);
    wgnn_launch_define(&l, "WIDTH", width);
    wgnn_launch_param(&l, "across", op->x.shape.dim[3] / width);
    wgnn_launch_define(&l, "PLACED", placed);
    wgnn_launch_define(&l, "ROTATES", rotates);
    wgnn_launch_define(&l, "INTERLEAVED", op->rotation.interleaved);
    if (placed) wgnn_launch_view(&l, "position", &op->position, WGNN_NO_LANES);
    if (rotates) {
        bind_angles(&l, "cosine", &op->cosine, op->x.shape, lanes);
        bind_angles(&l, "sine", &op->sine, op->x.shape, lanes);
        wgnn_launch_param(&l, "pairs", op->rotation.features / 2);
    }
    l.bytes = 2 * wgnn_view_bytes(&op->x);
    return wgnn_launch_add_items(&l, plan, wgnn_view_count(&op->x) / width, THREADS, err);
}

wgnn_status wgnn_plan_check_positions(wgnn_plan *plan, const wgnn_indices *positions, int64_t last,
                                      const wgnn_view *out, wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/cache/check_positions");
    wgnn_launch_view(&l, "x", &positions->view, WGNN_NO_LANES);
    wgnn_launch_view(&l, "out", out, WGNN_NO_LANES);
    wgnn_launch_view(&l, "fault", &positions->fault, WGNN_NO_LANES);
    wgnn_launch_param(&l, "code", positions->code);
    wgnn_launch_param(&l, "last", last);
    return wgnn_launch_add_items(&l, plan, wgnn_view_count(out), THREADS, err);
}
