// Vulkan buffers. Small ones share blocks of memory, since a driver may allow only 4096 allocations.
#include "base/shape.h"
#include "gpu/vulkan/vulkan.h"
#include <inttypes.h>
#include <string.h>

enum { BLOCK_BYTES = 4 << 20, PAGE_BYTES = 2 << 20, NO_TYPE = VK_MAX_MEMORY_TYPES };

typedef struct range {
    uint64_t start, end;
} range;

typedef struct wgnn_vk_block {
    struct wgnn_vk_block *next;
    VkDeviceMemory memory;
    uint64_t size;
    uint32_t type;
    wgnn_buffer_kind kind;
    uint8_t *mapped;
    WGNN_LIST(range) used; // In order.
    // So that thousands of buffers take linear time: how many ranges have no gap before them, and a size that no gap
    // has.
    size_t packed;
    uint64_t refused;
} block;

// Takes the first gap that fits.
static bool take(block *b, const VkMemoryRequirements *need, uint64_t *offset) {
    if (b->refused && need->size >= b->refused) return false;
    if (!wgnn_list_reserve((void *)&b->used.at, &b->used.capacity, b->used.count + 1, sizeof(range))) return false;
    for (size_t i = b->packed; i <= b->used.count; i++) {
        const int64_t end = i ? (int64_t)b->used.at[i - 1].end : 0;
        if (i == b->packed && i < b->used.count &&
            (uint64_t)wgnn_round_up(end, WGNN_BINDING_ALIGN) >= b->used.at[i].start)
            b->packed++;
        *offset = (uint64_t)wgnn_round_up(end, (int64_t)need->alignment);
        if (*offset + need->size > (i < b->used.count ? b->used.at[i].start : b->size)) continue;
        memmove(b->used.at + i + 1, b->used.at + i, (b->used.count++ - i) * sizeof(range));
        b->used.at[i] = (range){*offset, *offset + need->size};
        return true;
    }
    b->refused = need->size;
    return false;
}

// The type with the most of what we would like. A driver lists equals in the order in which it prefers them.
// Gives NO_TYPE if none will do.
static uint32_t choose_type(const wgnn_vk *vk, uint32_t allowed, wgnn_buffer_kind kind) {
    const VkMemoryPropertyFlags host = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags required = kind == WGNN_BUFFER_DEVICE ? 0 : host; // Such a type always exists.
    VkMemoryPropertyFlags liked = kind == WGNN_BUFFER_DEVICE ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT : 0;
    if (kind == WGNN_BUFFER_DOWNLOAD) liked = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    uint32_t best = NO_TYPE;
    for (uint32_t i = vk->memory.memoryTypeCount, best_score = 0; i-- > 0;) {
        const VkMemoryPropertyFlags flags = vk->memory.memoryTypes[i].propertyFlags;
        const uint32_t score = (flags & liked) == liked ? 2 : 1;
        if (!(allowed >> i & 1U) || (flags & required) != required || score < best_score) continue;
        best = i;
        best_score = score;
    }
    return best;
}

static void free_block(wgnn_device *dev, block *b) {
    wgnn_vk *vk = dev->handle;
    block **link = &vk->blocks;
    while (*link != b) link = &(*link)->next;
    *link = b->next;
    if (b->kind == WGNN_BUFFER_DEVICE) dev->counters[WGNN_COUNTER_HELD_BYTES] -= b->size;
    vk->FreeMemory(vk->device, b->memory, NULL);
    wgnn_free(b->used.at);
    wgnn_free(b);
}

static wgnn_status add_block(wgnn_device *dev, wgnn_buffer_kind kind, uint32_t type, uint64_t bytes, wgnn_error *err) {
    wgnn_vk *vk = dev->handle;
    block *b = wgnn_alloc(1, sizeof *b);
    if (!b) return wgnn_fail_memory(err);
    // Drivers hand out whole pages, so the rest of the last one is free room for small buffers.
    uint64_t size = (uint64_t)wgnn_max(wgnn_round_up((int64_t)bytes, PAGE_BYTES), BLOCK_BYTES);
    if (size > dev->self.caps.adapter.max_tensor_bytes) size = bytes;
    *b = (block){.next = vk->blocks, .size = size, .type = type, .kind = kind};
    vk->blocks = b;
    if (kind == WGNN_BUFFER_DEVICE) dev->counters[WGNN_COUNTER_HELD_BYTES] += size;
    const VkMemoryAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = size, .memoryTypeIndex = type};
    VkResult result = vk->AllocateMemory(vk->device, &info, NULL, &b->memory);
    if (result) b->memory = VK_NULL_HANDLE;
    if (!result && kind != WGNN_BUFFER_DEVICE)
        result = vk->MapMemory(vk->device, b->memory, 0, VK_WHOLE_SIZE, 0, (void **)&b->mapped);
    if (result) free_block(dev, b);
    const wgnn_status st = wgnn_vk_check(result, "allocating", err);
    if (st) wgnn_error_prefix(err, "a buffer of %" PRIu64 " bytes", bytes);
    return st;
}

static wgnn_status place_in(wgnn_buffer *buffer, const VkMemoryRequirements *need, uint32_t type, wgnn_error *err) {
    wgnn_vk *vk = buffer->dev->handle;
    wgnn_vk_buffer *own = buffer->handle;
    for (own->block = vk->blocks; own->block; own->block = own->block->next) {
        const block *b = own->block;
        // A small buffer in a large block would keep all of it alive.
        if (b->type == type && b->kind == buffer->kind && b->size <= 4 * (uint64_t)BLOCK_BYTES &&
            take(own->block, need, &own->offset))
            return WGNN_OK;
    }
    WGNN_TRY(add_block(buffer->dev, buffer->kind, type, need->size, err));
    if (!take(vk->blocks, need, &own->offset)) {
        free_block(buffer->dev, vk->blocks);
        return wgnn_fail_memory(err);
    }
    own->block = vk->blocks;
    return WGNN_OK;
}

// An integrated GPU may call only a few hundred MiB of the system's memory its own, and the rest is as near. A discrete
// card fails instead, since it would crawl.
static wgnn_status place(wgnn_buffer *buffer, const VkMemoryRequirements *need, wgnn_error *err) {
    const wgnn_vk *vk = buffer->dev->handle;
    const VkMemoryType *types = vk->memory.memoryTypes;
    const uint32_t type = choose_type(vk, need->memoryTypeBits, buffer->kind);
    if (type == NO_TYPE) return wgnn_fail(err, WGNN_INTERNAL, "Vulkan offers no memory for a buffer");
    uint32_t elsewhere = 0;
    for (uint32_t i = 0; i < vk->memory.memoryTypeCount; i++)
        if (types[i].heapIndex != types[type].heapIndex) elsewhere |= 1U << i;
    const uint32_t spare = choose_type(vk, need->memoryTypeBits & elsewhere, buffer->kind);
    if (spare == NO_TYPE || buffer->dev->self.caps.adapter.kind != WGNN_ADAPTER_INTEGRATED)
        return place_in(buffer, need, type, err);
    return place_in(buffer, need, type, NULL) ? place_in(buffer, need, spare, err) : WGNN_OK;
}

wgnn_status wgnn_vk_buffer_create(wgnn_buffer *buffer, wgnn_error *err) {
    const wgnn_vk *vk = buffer->dev->handle;
    wgnn_vk_buffer *own = buffer->handle = wgnn_alloc(1, sizeof *own);
    if (!own) return wgnn_fail_memory(err);
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = buffer->size,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (buffer->kind == WGNN_BUFFER_DEVICE)
        info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
    const uint32_t families[] = {vk->family, vk->transfer_family};
    if (vk->family != vk->transfer_family) {
        info.sharingMode = VK_SHARING_MODE_CONCURRENT;
        info.queueFamilyIndexCount = WGNN_COUNT(families);
        info.pQueueFamilyIndices = families;
    }
    WGNN_TRY(WGNN_VK_CREATE(vk, Buffer, &info, &own->buffer, err));
    VkMemoryRequirements need;
    vk->GetBufferMemoryRequirements(vk->device, own->buffer, &need);
    need.alignment = (uint64_t)wgnn_max((int64_t)need.alignment, WGNN_BINDING_ALIGN); // Whole cache lines.
    WGNN_TRY(place(buffer, &need, err));
    if (own->block->mapped) own->mapped = own->block->mapped + own->offset;
    return wgnn_vk_check(vk->BindBufferMemory(vk->device, own->buffer, own->block->memory, own->offset),
                         "binding memory", err);
}

void wgnn_vk_buffer_free(wgnn_buffer *buffer) {
    const wgnn_vk *vk = buffer->dev->handle;
    wgnn_vk_buffer *own = buffer->handle;
    if (!own) return;
    if (own->upload) vk->FreeCommandBuffers(vk->device, vk->transfer_pool, 1, &own->upload);
    vk->DestroyBuffer(vk->device, own->buffer, NULL);
    block *b = own->block;
    if (b) {
        size_t i = 0;
        for (size_t end = b->used.count; end - i > 1;) {
            const size_t middle = (i + end) / 2;
            if (b->used.at[middle].start > own->offset)
                end = middle;
            else
                i = middle;
        }
        if (i < b->packed) b->packed = i;
        b->refused = 0;
        memmove(b->used.at + i, b->used.at + i + 1, (--b->used.count - i) * sizeof(range));
        if (!b->used.count) free_block(buffer->dev, b);
    }
    wgnn_free(own);
}

wgnn_status wgnn_vk_map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err) {
    (void)err;
    *data = ((wgnn_vk_buffer *)buffer->handle)->mapped; // The memory is coherent, and stays mapped.
    return WGNN_OK;
}
