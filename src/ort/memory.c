#include "ort/memory.h"
#include "api/objects.h"
#include "base/platform.h"

enum {
    SMALL_BYTES = 1024
}; // A run keeps an input of up to this size on the host as well, in case a shape depends on it.

// A range of a block. With neither a tensor nor a loan, it notes that a run has read the block's own bytes.
typedef struct range {
    char *start;
    size_t bytes;
    wgnn_tensor *tensor;
    bool owns_buffer; // No other tensor has it.
    const void *loan;
    const bool *borrower;
} range;

typedef struct block {
    char *start;
    size_t bytes;
    WGNN_LIST(range) ranges; // They do not overlap.
} block;

static wgnn_mutex *mutex;
static OrtMemoryInfo *info;
static WGNN_LIST(block) blocks; // By address.
static _Thread_local bool borrowing;
static _Thread_local size_t loans;

void wgnn_ort_memory_lock(void) { wgnn_mutex_lock(mutex); }
void wgnn_ort_memory_unlock(void) { wgnn_mutex_unlock(mutex); }

static size_t blocks_up_to(const void *address) {
    size_t low = 0, high = blocks.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if ((uintptr_t)blocks.at[middle].start <= (uintptr_t)address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static wgnn_status find_block(const void *address, size_t bytes, block **out, wgnn_error *err) {
    const size_t before = blocks_up_to(address);
    *out = before ? &blocks.at[before - 1] : NULL;
    if (*out && bytes <= (*out)->bytes && (uintptr_t)address - (uintptr_t)(*out)->start <= (*out)->bytes - bytes)
        return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID,
                     "a tensor is said to be on the GPU, but its memory is not from wgnn's allocator");
}

bool wgnn_ort_memory_is_allocated(const void *address) { return !find_block(address, 1, &(block *){NULL}, NULL); }

static range *find_range(const block *b, const void *address, size_t bytes) {
    for (size_t i = 0; i < b->ranges.count; i++)
        if (b->ranges.at[i].start == address && b->ranges.at[i].bytes == bytes) return &b->ranges.at[i];
    return NULL;
}

static wgnn_status fetch(const range *r, void *to, wgnn_error *err) {
    if (r->tensor) return wgnn_tensor_download(r->tensor, to, r->bytes, err);
    const void *from = r->loan ? r->loan : r->start;
    if (from != to) memcpy(to, from, r->bytes);
    return WGNN_OK;
}

// Leaves no range on these addresses. The block then has their contents, but for those about to be `overwritten`.
static wgnn_status clear(block *b, const char *start, size_t bytes, bool overwritten, wgnn_error *err) {
    for (size_t i = b->ranges.count; i-- > 0;) {
        const range *r = &b->ranges.at[i];
        if (r->start >= start + bytes || start >= r->start + r->bytes) continue;
        const bool covered = start <= r->start && r->start + r->bytes <= start + bytes;
        if (!overwritten || !covered) WGNN_TRY(fetch(r, r->start, err));
        wgnn_tensor_free(r->tensor);
        b->ranges.at[i] = b->ranges.at[--b->ranges.count];
    }
    return WGNN_OK;
}

static wgnn_status overwrite(range r, wgnn_error *err) {
    block *b = NULL;
    wgnn_status st = find_block(r.start, r.bytes, &b, err);
    if (!st) st = clear(b, r.start, r.bytes, true, err);
    if (!st && (r.tensor || r.loan) && !WGNN_LIST_PUSH(b->ranges, r)) st = wgnn_fail_memory(err);
    if (st) wgnn_tensor_free(r.tensor);
    return st;
}

wgnn_status wgnn_ort_memory_write(void *address, size_t bytes, wgnn_tensor *tensor, const void *data, wgnn_error *err) {
    if (!bytes) {
        wgnn_tensor_free(tensor);
        return WGNN_OK;
    }
    WGNN_TRY(overwrite((range){.start = address, .bytes = bytes, .tensor = tensor}, err));
    if (!tensor) memmove(address, data, bytes);
    return WGNN_OK;
}

static bool fits(const wgnn_tensor *t, const wgnn_device *dev, const wgnn_array *array) {
    return t->dev == dev && t->desc.type == array->type && t->desc.rank == array->rank &&
           !memcmp(t->desc.dim, array->dim, sizeof array->dim);
}

static size_t bytes_of(const wgnn_array *array) {
    size_t bytes = wgnn_dtype_size(array->type);
    for (uint32_t i = 0; i < array->rank; i++) bytes *= (size_t)array->dim[i];
    return bytes;
}

static wgnn_status upload(wgnn_device *dev, const wgnn_array *array, wgnn_tensor **out, wgnn_error *err) {
    wgnn_tensor_desc *desc = WGNN_TENSOR_DESC(.data = array->data, .type = array->type, .rank = array->rank);
    memcpy(desc->dim, array->dim, sizeof desc->dim);
    return wgnn_tensor_create(dev, desc, out, err);
}

// This happens once for a cache, so it may as well go through the host.
wgnn_status wgnn_ort_memory_own(wgnn_device *dev, const wgnn_array *array, wgnn_tensor **tensor, wgnn_error *err) {
    range owned = {.start = (char *)array->data, .bytes = bytes_of(array), .owns_buffer = true};
    block *b = NULL;
    WGNN_TRY(find_block(owned.start, owned.bytes, &b, err));
    const range *r = find_range(b, owned.start, owned.bytes);
    if (r && r->owns_buffer && fits(r->tensor, dev, array)) {
        *tensor = r->tensor;
        return WGNN_OK;
    }
    WGNN_TRY(clear(b, owned.start, owned.bytes, false, err));
    WGNN_TRY(upload(dev, array, &owned.tensor, err));
    WGNN_TRY(overwrite(owned, err));
    *tensor = owned.tensor;
    return WGNN_OK;
}

wgnn_status wgnn_ort_memory_read(wgnn_device *dev, wgnn_array *array, const wgnn_tensor **tensor, wgnn_error *err) {
    const size_t bytes = bytes_of(array);
    *tensor = NULL;
    if (!bytes) return WGNN_OK;
    block *b = NULL;
    WGNN_TRY(find_block(array->data, bytes, &b, err));
    range *r = find_range(b, array->data, bytes);
    if (!r || (r->tensor && !fits(r->tensor, dev, array))) {
        WGNN_TRY(clear(b, array->data, bytes, false, err));
        const range read_once = {.start = (char *)array->data, .bytes = bytes};
        return bytes <= SMALL_BYTES || WGNN_LIST_PUSH(b->ranges, read_once) ? WGNN_OK : wgnn_fail_memory(err);
    }
    if (r->loan) array->data = r->loan;
    if (!r->loan && !r->tensor) WGNN_TRY(upload(dev, array, &r->tensor, err));
    *tensor = r->tensor;
    return WGNN_OK;
}

// Only a tensor that owns its buffer is ever written twice, so a copy can share the buffer.
static wgnn_status share(const wgnn_tensor *t, void *address, wgnn_error *err) {
    wgnn_tensor *twin = NULL;
    WGNN_TRY(wgnn_device_enter(t->dev, err));
    const wgnn_status st = wgnn_tensor_wrap(t->dev, &t->view, t->borrowed, &twin, err);
    wgnn_device_leave(t->dev);
    WGNN_TRY(st);
    twin->desc = t->desc;
    twin->axis = t->axis;
    twin->room = t->room;
    return wgnn_ort_memory_write(address, t->bytes, twin, NULL, err);
}

static bool is_ours(const OrtMemoryDevice *device) {
    return wgnn_ort_ep->MemoryDevice_AreEqual(device, wgnn_ort_ep->MemoryInfo_GetMemoryDevice(info));
}

static bool is_host(const OrtMemoryDevice *device) {
    return wgnn_ort_ep->MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU;
}

bool wgnn_ort_is_on_host(const OrtValue *value) { return is_host(wgnn_ort_ep->Value_GetMemoryDevice(value)); }

static wgnn_status copy(const OrtValue *source, OrtValue *target, wgnn_error *err) {
    const void *from = NULL;
    void *to = NULL;
    size_t bytes = 0, room = 0;
    WGNN_ORT_TRY(err, GetTensorSizeInBytes(source, &bytes));
    WGNN_ORT_TRY(err, GetTensorSizeInBytes(target, &room));
    WGNN_ORT_TRY(err, GetTensorData(source, &from));
    WGNN_ORT_TRY(err, GetTensorMutableData(target, &to));
    if (bytes != room)
        return wgnn_fail(err, WGNN_INVALID, "%zu bytes cannot be copied to a tensor of %zu", bytes, room);
    if (!bytes || from == to) return WGNN_OK;
    if (wgnn_ort_is_on_host(source)) {
        if (!borrowing) return wgnn_ort_memory_write(to, bytes, NULL, from, err);
        loans++;
        return overwrite((range){.start = to, .bytes = bytes, .loan = from, .borrower = &borrowing}, err);
    }
    block *b = NULL;
    WGNN_TRY(find_block(from, bytes, &b, err));
    range *found = find_range(b, from, bytes);
    if (!found) WGNN_TRY(clear(b, from, bytes, false, err));
    const range r = found ? *found : (range){.start = (char *)from, .bytes = bytes};
    if (wgnn_ort_is_on_host(target)) return fetch(&r, to, err);
    if (found) found->owns_buffer = false;
    return r.tensor ? share(r.tensor, to, err) : wgnn_ort_memory_write(to, bytes, NULL, r.loan ? r.loan : from, err);
}

void wgnn_ort_memory_borrow(bool now) { borrowing = now; }

void wgnn_ort_memory_settle(void) {
    borrowing = false;
    if (!loans) return;
    wgnn_ort_memory_lock();
    for (block *b = blocks.at; b < blocks.at + blocks.count; b++) {
        for (size_t i = 0; i < b->ranges.count; i++) {
            range *r = &b->ranges.at[i];
            if (r->borrower != &borrowing) continue;
            fetch(r, r->start, NULL);
            *r = (range){.start = r->start, .bytes = r->bytes};
        }
    }
    loans = 0;
    wgnn_ort_memory_unlock();
}

static OrtStatus *ORT_API_CALL copy_tensors(OrtDataTransferImpl *self, const OrtValue **sources, OrtValue **targets,
                                            OrtSyncStream **streams, size_t count) {
    (void)self, (void)streams;
    wgnn_error err;
    wgnn_status st = WGNN_OK;
    wgnn_ort_memory_lock();
    for (size_t i = 0; i < count && !st; i++) st = copy(sources[i], targets[i], &err);
    wgnn_ort_memory_unlock();
    return wgnn_ort_status(st, &err);
}

static bool ORT_API_CALL can_copy(const OrtDataTransferImpl *self, const OrtMemoryDevice *from,
                                  const OrtMemoryDevice *to) {
    (void)self;
    return is_ours(from) ? is_ours(to) || is_host(to) : is_host(from) && is_ours(to);
}

static void ORT_API_CALL keep_transfer(OrtDataTransferImpl *self) { (void)self; }

OrtDataTransferImpl *wgnn_ort_transfer(void) {
    static OrtDataTransferImpl transfer = {.ort_version_supported = WGNN_ORT_PLUGINS,
                                           .Release = keep_transfer,
                                           .CanCopy = can_copy,
                                           .CopyTensors = copy_tensors};
    return &transfer;
}

static void *ORT_API_CALL allocate(OrtAllocator *self, size_t bytes) {
    (void)self;
    block made = {.start = wgnn_alloc_raw(bytes), .bytes = bytes};
    wgnn_ort_memory_lock();
    const size_t at = blocks_up_to(made.start);
    const bool listed = made.start && WGNN_LIST_PUSH(blocks, made);
    if (listed) {
        memmove(blocks.at + at + 1, blocks.at + at, (blocks.count - 1 - at) * sizeof *blocks.at);
        blocks.at[at] = made;
    }
    wgnn_ort_memory_unlock();
    if (listed) return made.start;
    borrowing = false; // ONNX Runtime may now leave the run by an exception, and never say that it has ended.
    wgnn_free(made.start);
    return NULL;
}

static void ORT_API_CALL release(OrtAllocator *self, void *address) {
    (void)self;
    block *b = NULL;
    wgnn_ort_memory_lock();
    if (!find_block(address, 0, &b, NULL) && b->start == address) {
        for (size_t i = 0; i < b->ranges.count; i++) {
            wgnn_tensor_free(b->ranges.at[i].tensor);
            if (b->ranges.at[i].borrower == &borrowing) loans--;
        }
        wgnn_free(b->ranges.at);
        wgnn_free(b->start);
        memmove(b, b + 1, (size_t)(blocks.at + --blocks.count - b) * sizeof *b);
    }
    wgnn_ort_memory_unlock();
}

static const OrtMemoryInfo *ORT_API_CALL describe(const OrtAllocator *self) {
    (void)self;
    return info;
}

OrtAllocator *wgnn_ort_allocator(void) {
    static OrtAllocator allocator = {
        .version = WGNN_ORT_PLUGINS, .Alloc = allocate, .Free = release, .Info = describe, .Reserve = allocate};
    return &allocator;
}

// A GPU of no vendor is the only device that Python's IOBinding can name, as "gpu".
wgnn_status wgnn_ort_memory_start(wgnn_error *err) {
    if (!mutex) mutex = wgnn_mutex_create();
    if (!mutex) return wgnn_fail_memory(err);
    if (info) return WGNN_OK;
    return wgnn_ort_check(wgnn_ort->CreateMemoryInfo_V2("wgnn", OrtMemoryInfoDeviceType_GPU, 0, 0,
                                                        OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator, &info),
                          err);
}
