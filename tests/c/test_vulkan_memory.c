// Choosing among the kinds of memory that other vendors' drivers list. The real driver supplies the memory itself.
#include "support/harness.h"

#if WGNN_VULKAN
#include "gpu/staging.h"
#include "gpu/vulkan/vulkan.h"

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VISIBLE | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
    REFUSED = -1,
};

static wgnn_vk real;
static const VkPhysicalDeviceMemoryProperties *listed;
static uint32_t full_heaps, real_type;
static int chosen;

static VKAPI_ATTR void VKAPI_CALL require(VkDevice device, VkBuffer buffer, VkMemoryRequirements *need) {
    real.GetBufferMemoryRequirements(device, buffer, need);
    for (real_type = 0; !(need->memoryTypeBits >> real_type & 1U) ||
                        (real.memory.memoryTypes[real_type].propertyFlags & COHERENT) != COHERENT;)
        real_type++;
    need->memoryTypeBits = (1U << listed->memoryTypeCount) - 1;
}

static VKAPI_ATTR VkResult VKAPI_CALL allocate(VkDevice device, const VkMemoryAllocateInfo *info,
                                               const VkAllocationCallbacks *callbacks, VkDeviceMemory *out) {
    if (full_heaps >> listed->memoryTypes[info->memoryTypeIndex].heapIndex & 1U) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    chosen = (int)info->memoryTypeIndex;
    VkMemoryAllocateInfo ours = *info;
    ours.memoryTypeIndex = real_type;
    return real.AllocateMemory(device, &ours, callbacks, out);
}

static int type_of(wgnn_buffer_kind kind, wgnn_adapter_kind adapter, const VkPhysicalDeviceMemoryProperties *memory,
                   uint32_t full) {
    wgnn_device *dev = test_device();
    if (test_adapter()->backend != WGNN_BACKEND_VULKAN) skip();
    wgnn_staging_free(dev); // No block is left that a buffer could join.
    wgnn_vk *vk = dev->handle;
    real = *vk;
    listed = memory;
    full_heaps = full;
    chosen = REFUSED;
    vk->memory = *memory;
    vk->GetBufferMemoryRequirements = require;
    vk->AllocateMemory = allocate;
    dev->self.caps.adapter.kind = adapter;
    wgnn_buffer *buffer = NULL;
    const wgnn_status st = wgnn_buffer_allocate(dev, kind, 1000, &buffer, &test_error);
    wgnn_buffer_release(buffer);
    vk->memory = real.memory;
    vk->GetBufferMemoryRequirements = real.GetBufferMemoryRequirements;
    vk->AllocateMemory = real.AllocateMemory;
    assert_int_equal(st, chosen == REFUSED ? WGNN_OUT_OF_MEMORY : WGNN_OK);
    return chosen;
}

static const VkPhysicalDeviceMemoryProperties two_heaps = {
    5, {{0, 1}, {LOCAL, 0}, {COHERENT, 1}, {COHERENT | CACHED, 1}, {LOCAL | COHERENT, 0}}, 2};

static void each_kind_of_buffer_gets_the_memory_that_suits_it(void **state) {
    (void)state;
    assert_int_equal(type_of(WGNN_BUFFER_DEVICE, WGNN_ADAPTER_DISCRETE, &two_heaps, 0), 1);
    assert_int_equal(type_of(WGNN_BUFFER_UPLOAD, WGNN_ADAPTER_DISCRETE, &two_heaps, 0), 2);
    assert_int_equal(type_of(WGNN_BUFFER_DOWNLOAD, WGNN_ADAPTER_DISCRETE, &two_heaps, 0), 3);
}

static void memory_that_is_not_coherent_is_never_mapped(void **state) {
    (void)state;
    static const VkPhysicalDeviceMemoryProperties mobile = {3, {{LOCAL}, {LOCAL | CACHED}, {LOCAL | COHERENT}}, 1};
    assert_int_equal(type_of(WGNN_BUFFER_UPLOAD, WGNN_ADAPTER_INTEGRATED, &mobile, 0), 2);
    assert_int_equal(type_of(WGNN_BUFFER_DOWNLOAD, WGNN_ADAPTER_INTEGRATED, &mobile, 0), 2);
}

static void only_an_integrated_gpu_spills_into_a_second_heap(void **state) {
    (void)state;
    assert_int_equal(type_of(WGNN_BUFFER_DEVICE, WGNN_ADAPTER_DISCRETE, &two_heaps, 1), REFUSED);
    assert_int_equal(type_of(WGNN_BUFFER_DEVICE, WGNN_ADAPTER_INTEGRATED, &two_heaps, 1), 0);
    assert_int_equal(type_of(WGNN_BUFFER_DEVICE, WGNN_ADAPTER_INTEGRATED, &two_heaps, 3), REFUSED);
}
#else
static void needs_the_vulkan_back_end(void **state) {
    (void)state;
    skip();
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
#if WGNN_VULKAN
        cmocka_unit_test(each_kind_of_buffer_gets_the_memory_that_suits_it),
        cmocka_unit_test(memory_that_is_not_coherent_is_never_mapped),
        cmocka_unit_test(only_an_integrated_gpu_spills_into_a_second_heap),
#else
        cmocka_unit_test(needs_the_vulkan_back_end),
#endif
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
