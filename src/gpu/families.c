#include "gpu/families.h"

// The first row that fits counts. Too high a guess of compute units costs little, as it only makes tiles smaller; too
// low a guess leaves a large card idle. `make test-vendors` checks the rows of AMD and Intel against Mesa's compilers.
// clang-format off
static const wgnn_family families[] = {
    // The kernels were timed here, and each is worth any spill that it has.
    {"NVIDIA", WGNN_VENDOR_NVIDIA, .subgroup_size = 32, .unit_registers = 65536, .compute_units = {128, 16}},
    {"AMD", WGNN_VENDOR_AMD, .subgroup_size = 32, .thread_registers = 256, .unit_registers = 65536,
     .compute_units = {64, 12}},
    // Intel's lanes share a fixed file of registers, so only the narrowest subgroups give each of them 128.
    {"Intel Xe2", WGNN_VENDOR_INTEL, .least_subgroup = 16, .subgroup_size = 16, .thread_registers = 128,
     .unit_registers = 131072, .compute_units = {20, 8}},
    {"Intel", WGNN_VENDOR_INTEL, .subgroup_size = 8, .thread_registers = 128, .unit_registers = 114688,
     .compute_units = {32, 6}},
    {"Apple", WGNN_VENDOR_APPLE, .subgroup_size = 32, .thread_registers = 128, .unit_registers = 53248,
     .compute_units = {40, 16}},
    {"unknown", .subgroup_size = 32, .thread_registers = 128, .unit_registers = 65536, .compute_units = {128, 16}},
};
static const wgnn_family processor = {"CPU", .subgroup_size = 32, .unit_registers = 65536, .compute_units = {4, 4}};
// SwiftShader follows a null pointer if a shader's stack frame passes 512 KiB. Among 2,700 shaders of the tests, a frame
// had up to 18.3 bytes for each token, and the largest shader had 20,100 tokens.
static const wgnn_family swiftshader = {"SwiftShader", .subgroup_size = 32, .unit_registers = 65536,
                                        .compute_units = {4, 4}, .shader_tokens = 24000};
// clang-format on

wgnn_family wgnn_family_of(uint32_t vendor_id, wgnn_adapter_kind kind, uint32_t least_subgroup) {
    if (kind == WGNN_ADAPTER_SOFTWARE) return vendor_id == WGNN_VENDOR_GOOGLE ? swiftshader : processor;
    const wgnn_family *row = families;
    while (row->vendor_id && (row->vendor_id != vendor_id || least_subgroup < row->least_subgroup)) row++;
    return *row;
}
