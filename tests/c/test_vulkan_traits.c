// What is made of the reports of other vendors' drivers. These need no device.
#include "support/harness.h"

#if WGNN_VULKAN
#include "gpu/vulkan/traits.h"

#define INDEPENDENCE(name) VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_##name

static void float_controls_are_those_that_the_driver_can_set(void **state) {
    (void)state;
    static const struct {
        VkShaderFloatControlsIndependence independence;
        uint32_t offered, rounding, denormals;
    } cases[] = {
        {INDEPENDENCE(ALL), 16 | 32 | 64, 16, 16 | 32},
        {INDEPENDENCE(ALL), 32, 0, 32},
        {INDEPENDENCE(32_BIT_ONLY), 16 | 32 | 64, 16 | 64, 16 | 32 | 64},
        {INDEPENDENCE(32_BIT_ONLY), 32 | 64, 0, 32},
        {INDEPENDENCE(32_BIT_ONLY), 0, 0, 0}, // Without the extension.
        {INDEPENDENCE(NONE), 16 | 32, 16 | 32, 16 | 32},
        {INDEPENDENCE(NONE), 16, 0, 0},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        const uint32_t offered = cases[i].offered;
        wgnn_vk_traits t = {0};
        VkPhysicalDeviceFloatControlsProperties *f = &t.floats;
        f->roundingModeIndependence = f->denormBehaviorIndependence = cases[i].independence;
        f->shaderRoundingModeRTEFloat16 = f->shaderDenormPreserveFloat16 = (offered & 16) != 0;
        f->shaderRoundingModeRTEFloat32 = f->shaderDenormPreserveFloat32 = (offered & 32) != 0;
        f->shaderRoundingModeRTEFloat64 = f->shaderDenormPreserveFloat64 = (offered & 64) != 0;
        f->shaderSignedZeroInfNanPreserveFloat16 = f->shaderRoundingModeRTEFloat16;
        f->shaderSignedZeroInfNanPreserveFloat32 = f->shaderRoundingModeRTEFloat32;
        const wgnn_float_controls asked = wgnn_vk_float_controls(&t);
        assert_int_equal(asked.round_to_nearest, cases[i].rounding);
        assert_int_equal(asked.keep_denormals, cases[i].denormals);
        assert_int_equal(asked.keep_nan_and_infinity, offered & (16 | 32));
    }
}

// The instructions of a module that have this opcode, and these values for two of their operands.
static int count(const wgnn_text *spirv, uint32_t opcode, size_t place, uint32_t first, uint32_t second) {
    const uint32_t *words = (const void *)spirv->data;
    int found = 0;
    for (size_t i = 5; i < spirv->length / 4; i += words[i] >> 16)
        found += (words[i] & 0xffff) == opcode && (!place || words[i + place] == first) &&
                 (!second || words[i + place + 1] == second);
    return found;
}

static void modules_ask_for_their_float_controls(void **state) {
    (void)state;
    enum { EXECUTION_MODE = 16, CAPABILITY = 17, EXTENDED_INSTRUCTION = 12, CONVERT = 115, PACK_HALF = 58 };
    wgnn_shader shader = {.uses_f16 = true};
    wgnn_text_add(&shader.source, "\n@group(0) @binding(1) var<storage, read_write> y: array<u32>;\n"
                                  "@compute @workgroup_size(1) fn main() { y[0] = pack2x16float(vec2f(f32(y[1]))); }");
    wgnn_text spirv = {0};
    const wgnn_float_controls controls = {
        .round_to_nearest = 16, .keep_denormals = 16, .keep_nan_and_infinity = 16 | 32};
    ASSERT_OK(wgnn_spirv_compile(&shader, true, &controls, &spirv, &test_error));
    static const uint32_t modes[][3] = {{4462, 16, 1}, {4462, 32, 0}, {4459, 16, 1},
                                        {4459, 32, 0}, {4461, 16, 1}, {4461, 32, 1}};
    for (size_t i = 0; i < WGNN_COUNT(modes); i++) {
        assert_int_equal(count(&spirv, EXECUTION_MODE, 2, modes[i][0], modes[i][1]), modes[i][2]);
        assert_int_equal(count(&spirv, CAPABILITY, 1, modes[i][0] + 5, 0), 1);
    }
    // The rounding mode governs a conversion, but not PackHalf2x16.
    assert_int_equal(count(&spirv, EXTENDED_INSTRUCTION, 4, PACK_HALF, 0), 0);
    assert_int_equal(count(&spirv, CONVERT, 0, 0, 0) > 0, true);
    wgnn_text_free(&spirv);
    wgnn_text_free(&shader.source);
}

static void emulated_matrices_are_not_used(void **state) {
    (void)state;
    static const struct {
        const char *name;
        uint32_t vendor;
        VkDriverId driver;
        uint32_t least_subgroup;
        bool mixed_dots, trusted;
    } cases[] = {
        {"Iris Xe", 0x8086, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 8, true, false},
        {"Arc A770", 0x8086, VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS, 8, true, false},
        {"Lunar Lake", 0x8086, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 16, true, true},
        {"RDNA2", 0x1002, VK_DRIVER_ID_AMD_PROPRIETARY, 32, false, false},
        {"RDNA2 on AMDVLK", 0x1002, VK_DRIVER_ID_AMD_OPEN_SOURCE, 32, false, false},
        {"RDNA3", 0x1002, VK_DRIVER_ID_AMD_PROPRIETARY, 32, true, true},
        {"RADV", 0x1002, VK_DRIVER_ID_MESA_RADV, 32, false, true},
        {"NVIDIA", 0x10de, VK_DRIVER_ID_NVIDIA_PROPRIETARY, 32, false, true},
        {"lavapipe", 0x10005, VK_DRIVER_ID_MESA_LLVMPIPE, 8, false, true},
        {"lavapipe on AVX-512", 0x10005, VK_DRIVER_ID_MESA_LLVMPIPE, 16, false, false},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        const wgnn_vk_traits t = {.properties.properties.vendorID = cases[i].vendor,
                                  .driver.driverID = cases[i].driver,
                                  .sizes.minSubgroupSize = cases[i].least_subgroup,
                                  .dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated = cases[i].mixed_dots};
        if (wgnn_vk_trusts_matrices(&t) != cases[i].trusted) fail_msg("%s", cases[i].name);
    }
}

static void a_tensor_keeps_to_every_limit(void **state) {
    (void)state;
    wgnn_vk_traits t = {.properties.properties.limits.maxStorageBufferRange = UINT32_MAX,
                        .allocation.maxMemoryAllocationSize = UINT64_C(1) << 40};
    assert_int_equal(wgnn_vk_largest_tensor(&t), UINT32_MAX - 15);
    t.buffers.maxBufferSize = 1 << 30;
    assert_int_equal(wgnn_vk_largest_tensor(&t), 1 << 30);
    t.allocation.maxMemoryAllocationSize = 1 << 29;
    assert_int_equal(wgnn_vk_largest_tensor(&t), 1 << 29);
}

static void each_nvidia_family_has_its_shared_memory(void **state) {
    (void)state;
    // GTX 1080, RTX 2080, RTX 3090, RTX 4090, A100, H100, and another vendor's.
    static const uint32_t cases[][3] = {{0x1b80, 64, 64},  {0x1e82, 32, 64},  {0x2204, 48, 100}, {0x2684, 48, 100},
                                        {0x20b0, 64, 164}, {0x2330, 64, 195}, {0x744c, 0, 0}};
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        const wgnn_vk_traits t = {.properties.properties.deviceID = cases[i][0],
                                  .nvidia.shaderWarpsPerSM = cases[i][1]};
        assert_int_equal(wgnn_vk_sm_shared_bytes(&t) >> 10, cases[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float_controls_are_those_that_the_driver_can_set),
        cmocka_unit_test(modules_ask_for_their_float_controls),
        cmocka_unit_test(emulated_matrices_are_not_used),
        cmocka_unit_test(a_tensor_keeps_to_every_limit),
        cmocka_unit_test(each_nvidia_family_has_its_shared_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void) { return 0; }
#endif
