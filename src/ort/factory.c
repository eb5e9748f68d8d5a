// What ONNX Runtime registers: it turns a session's options into a device, and makes the session's provider.
#include "base/map.h"
#include "base/platform.h"
#include "ops/op.h"
#include "ort/memory.h"
#include "ort/provider.h"
#include "wgnn/ort.h"

typedef struct settings {
    wgnn_backend backend;
    wgnn_precision precision;
    const char *adapter; // NULL unless one is named.
} settings;

static wgnn_mutex *mutex;
static wgnn_map devices; // By back end and adapter. Sessions share them, and they stay open.
static bool warned;

// The words are in the order of the enum's values.
static wgnn_status read_choice(const char *key, const char *value, const char *words, int *out, wgnn_error *err) {
    *out = *value ? wgnn_word_index(words, value) : 0;
    return *out < 0 ? wgnn_fail(err, WGNN_INVALID, "%s is '%s'; it can be one of: %s", key, value, words) : WGNN_OK;
}

static wgnn_status read_settings(const OrtKeyValuePairs *entries, settings *out, wgnn_error *err) {
    static const char prefix[] = "ep.wgnnexecutionprovider.";
    const char *const *keys = NULL, *const *values = NULL;
    size_t count = 0;
    int backend = 0, precision = 0;
    wgnn_ort->GetKeyValuePairs(entries, &keys, &values, &count);
    const char *adapter = wgnn_getenv("WGNN_DEVICE");
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], prefix, strlen(prefix)) != 0) continue;
        const char *key = keys[i] + strlen(prefix);
        if (!strcmp(key, "backend")) {
            WGNN_TRY(read_choice(key, values[i], "default vulkan webgpu", &backend, err));
        } else if (!strcmp(key, "precision")) {
            WGNN_TRY(read_choice(key, values[i], "default f32 f16", &precision, err));
        } else if (!strcmp(key, "adapter")) {
            adapter = *values[i] ? values[i] : adapter;
        } else {
            return wgnn_fail(err, WGNN_INVALID, "%s has no option '%s'; it has backend, adapter and precision",
                             WGNN_ORT_PROVIDER, key);
        }
    }
    *out = (settings){(wgnn_backend)backend, (wgnn_precision)precision, adapter && *adapter ? adapter : NULL};
    return WGNN_OK;
}

static wgnn_status open_device(const settings *s, wgnn_device **out, wgnn_error *err) {
    wgnn_key key = {0};
    wgnn_key_add_int(&key, s->backend);
    wgnn_key_add_string(&key, s->adapter ? s->adapter : "");
    *out = wgnn_map_get(&devices, key);
    if (*out && !wgnn_device_wait(*out, NULL)) return WGNN_OK;
    if (*out) wgnn_map_remove(&devices, key); // It is lost, or belongs to the process that forked this one.
    wgnn_device_close(*out);
    WGNN_TRY(wgnn_device_open(WGNN_DEVICE_DESC(.backend = s->backend, .adapter = s->adapter), out, err));
    if (wgnn_map_put(&devices, key, *out)) return WGNN_OK;
    wgnn_device_close(*out);
    return wgnn_fail_memory(err);
}

static wgnn_status make_provider(const settings *s, const OrtLogger *logger, OrtEp **out, wgnn_error *err) {
    wgnn_device *dev = NULL;
    wgnn_status st = open_device(s, &dev, err);
    if (st && s->adapter) return st;
    // ONNX Runtime's own kernels are faster than a software driver.
    if (!st && !s->adapter && wgnn_device_adapter(dev)->kind == WGNN_ADAPTER_SOFTWARE)
        st = wgnn_fail(err, WGNN_NO_DEVICE, "%s is a software driver; WGNN_DEVICE=0 uses it all the same",
                       wgnn_device_adapter(dev)->name);
    if (st && !warned)
        wgnn_ort_log(logger, ORT_LOGGING_LEVEL_WARNING, "wgnn has no GPU, so models run on the CPU: %s", err->message);
    warned |= st != WGNN_OK;
    return wgnn_ort_provider_create(st ? NULL : dev, s->precision, logger, out, err);
}

static OrtStatus *ORT_API_CALL create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                                               const OrtKeyValuePairs *const *metadata, size_t count,
                                               const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **out) {
    (void)factory, (void)hardware, (void)metadata, (void)count;
    OrtKeyValuePairs *entries = NULL;
    OrtStatus *status = wgnn_ort->GetSessionOptionsConfigEntries(options, &entries);
    if (status) return status;
    settings s;
    wgnn_error err;
    wgnn_status st = read_settings(entries, &s, &err);
    wgnn_mutex_lock(mutex);
    if (!st) st = make_provider(&s, logger, out, &err);
    wgnn_mutex_unlock(mutex);
    wgnn_ort->ReleaseKeyValuePairs(entries);
    return wgnn_ort_status(st, &err);
}

static void ORT_API_CALL release_provider(OrtEpFactory *factory, OrtEp *ep) {
    (void)factory;
    if (ep) wgnn_ort_provider_free(ep);
}

// ONNX Runtime's list of hardware is not the drivers', and often has only the CPU. So there is one entry, on a GPU if
// it knows any, and the option `adapter` chooses.
static OrtStatus *ORT_API_CALL list_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                                            size_t count, OrtEpDevice **out, size_t room, size_t *out_count) {
    *out_count = 0;
    if (!count || !room) return NULL;
    size_t chosen = count - 1;
    while (chosen && wgnn_ort->HardwareDevice_Type(hardware[chosen]) != OrtHardwareDeviceType_GPU) chosen--;
    OrtStatus *status = wgnn_ort_ep->CreateEpDevice(factory, hardware[chosen], NULL, NULL, out);
    if (status) return status;
    *out_count = 1;
    return wgnn_ort_ep->EpDevice_AddAllocatorInfo(*out, wgnn_ort_allocator()->Info(wgnn_ort_allocator()));
}

static OrtStatus *ORT_API_CALL get_allocator(OrtEpFactory *factory, const OrtMemoryInfo *info,
                                             const OrtKeyValuePairs *options, OrtAllocator **out) {
    (void)factory, (void)info, (void)options;
    *out = wgnn_ort_allocator();
    return NULL;
}

static void ORT_API_CALL keep_allocator(OrtEpFactory *factory, OrtAllocator *allocator) {
    (void)factory, (void)allocator;
}

static OrtStatus *ORT_API_CALL get_transfer(OrtEpFactory *factory, OrtDataTransferImpl **out) {
    (void)factory;
    *out = wgnn_ort_transfer();
    return NULL;
}

#define ANSWER(type, name, value)                                                                                      \
    static type ORT_API_CALL name(const OrtEpFactory *factory) {                                                       \
        (void)factory;                                                                                                 \
        return value;                                                                                                  \
    }
ANSWER(const char *, get_name, WGNN_ORT_PROVIDER)
ANSWER(const char *, get_vendor, "wgnn")
ANSWER(const char *, get_version, WGNN_VERSION)
ANSWER(uint32_t, get_vendor_id, 0)
ANSWER(bool, has_streams, false)

// ONNX Runtime registers one library at a time.
wgnn_status wgnn_ort_factory(const void *ort_api_base, void **out, wgnn_error *err) {
    static OrtEpFactory factory = {.ort_version_supported = WGNN_ORT_PLUGINS,
                                   .GetName = get_name,
                                   .GetVendor = get_vendor,
                                   .GetVendorId = get_vendor_id,
                                   .GetVersion = get_version,
                                   .GetSupportedDevices = list_devices,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .CreateAllocator = get_allocator,
                                   .ReleaseAllocator = keep_allocator,
                                   .CreateDataTransfer = get_transfer,
                                   .IsStreamAware = has_streams};
    if (!ort_api_base || !out) return wgnn_fail(err, WGNN_INVALID, "wgnn_ort_factory: an argument is NULL");
    *out = NULL;
    if (!mutex) mutex = wgnn_mutex_create();
    if (!mutex) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_ort_connect(ort_api_base, err));
    WGNN_TRY(wgnn_ort_memory_start(err));
    *out = &factory;
    return WGNN_OK;
}
