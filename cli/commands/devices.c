// wgnn devices: lists the adapters.
#include "command.h"
#include <inttypes.h>

static int backend;

static const command_option options[] = {
    {"backend", "vulkan|webgpu", NULL, &backend, "list this back end only"},
    {0},
};

static void print_adapter(const wgnn_adapter *a) {
    static const char *const kinds[] = {"other", "discrete", "integrated", "software"};
    char subgroups[32] = "no", matrix[48] = "no";
    if (a->subgroup_size) snprintf(subgroups, sizeof subgroups, "%" PRIu32, a->subgroup_size);
    if (a->matrix_m)
        snprintf(matrix, sizeof matrix, "%" PRIu32 "x%" PRIu32 "x%" PRIu32, a->matrix_m, a->matrix_n, a->matrix_k);
    print_line(stdout, "%s %" PRIu32 ": %s (%s)", wgnn_backend_name(a->backend), a->index, a->name,
               kinds[a->kind < COUNT(kinds) ? a->kind : 0]);
    print_line(stdout, "  driver    %s", a->driver);
    print_line(stdout, "  features  f16 %s, tensor cores %s, subgroups %s, timestamps %s", a->has_f16 ? "yes" : "no",
               matrix, subgroups, a->has_timestamps ? "yes" : "no");
    print_line(stdout, "  limits    %" PRIu64 " MiB a tensor, %" PRIu32 " KiB of workgroup memory",
               a->max_tensor_bytes >> 20, a->workgroup_bytes >> 10);
}

static wgnn_status list_devices(words operands, wgnn_error *err) {
    (void)operands;
    wgnn_adapters *list;
    TRY(wgnn_adapters_list((wgnn_backend)backend, &list, err));
    for (size_t i = 0; i < wgnn_adapters_count(list); i++) print_adapter(wgnn_adapters_get(list, i));
    wgnn_adapters_free(list);
    return WGNN_OK;
}

const command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the adapters of each back end, best first, with their features",
    .options = {options},
    .run = list_devices,
};
