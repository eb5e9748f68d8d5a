#include "adapter.h"
#include <inttypes.h>

const char *adapter_kind_name(const wgnn_adapter *a) {
    static const char *const kinds[] = {"other", "discrete", "integrated", "software"};
    return kinds[(size_t)a->kind < COUNT(kinds) ? a->kind : 0];
}

void print_adapter_name(const wgnn_adapter *a) {
    print_line(stdout, "%s %" PRIu32 ": %s (%s)", wgnn_backend_name(a->backend), a->index, a->name,
               adapter_kind_name(a));
    print_line(stdout, "  driver    %s", a->driver);
}

void print_adapter_features(const wgnn_adapter *a) {
    char subgroups[32] = "no", matrix[48] = "no";
    if (a->subgroup_size) snprintf(subgroups, sizeof subgroups, "%" PRIu32, a->subgroup_size);
    if (a->matrix_m)
        snprintf(matrix, sizeof matrix, "%" PRIu32 "x%" PRIu32 "x%" PRIu32, a->matrix_m, a->matrix_n, a->matrix_k);
    print_line(stdout, "  features  f16 %s, tensor cores %s, subgroups %s, timestamps %s", a->has_f16 ? "yes" : "no",
               matrix, subgroups, a->has_timestamps ? "yes" : "no");
    print_line(stdout, "  limits    %" PRIu64 " MiB a tensor, %" PRIu32 " KiB of workgroup memory",
               a->max_tensor_bytes >> 20, a->workgroup_bytes >> 10);
    if (*a->switched_off) print_line(stdout, "  off       %s", a->switched_off);
}
