// What is known of each family of GPUs, for choosing tiles where the tuner has not timed them.
#ifndef WGNN_GPU_FAMILIES_H
#define WGNN_GPU_FAMILIES_H

#include "wgnn/device.h"
#include <stdbool.h>

// PCI vendor ids.
enum {
    WGNN_VENDOR_AMD = 0x1002,
    WGNN_VENDOR_APPLE = 0x106b,
    WGNN_VENDOR_GOOGLE = 0x1ae0,
    WGNN_VENDOR_INTEL = 0x8086,
    WGNN_VENDOR_NVIDIA = 0x10de,
};

// Registers are counted in words of 32 bits.
typedef struct wgnn_family {
    const char *name;
    uint32_t vendor_id;
    uint32_t least_subgroup;   // It is of this family only if it has no smaller subgroups.
    uint32_t subgroup_size;    // The one to ask for, where there is a choice.
    uint32_t thread_registers; // Kernels that would need more are passed over. 0: none is.
    uint32_t unit_registers;   // Of a compute unit.
    uint32_t compute_units[2]; // Of a discrete GPU and of an integrated one, where the driver does not say.
    uint32_t shader_tokens;    // Its compiler may crash on a shader with more `inlined_tokens`. 0: no limit is known.
} wgnn_family;

// `least_subgroup` is 0 if it is not known. An unknown GPU gets cautious values.
wgnn_family wgnn_family_of(uint32_t vendor_id, wgnn_adapter_kind kind, uint32_t least_subgroup);

static inline bool wgnn_family_has_registers(const wgnn_family *family, double per_thread) {
    return !family->thread_registers || per_thread <= family->thread_registers;
}

#endif
