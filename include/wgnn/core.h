// What every part of the interface shares: statuses, element types and arrays in host memory.
#ifndef WGNN_CORE_H
#define WGNN_CORE_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(WGNN_BUILDING)
#define WGNN_API __declspec(dllexport)
#elif defined(__GNUC__)
#define WGNN_API __attribute__((visibility("default")))
#else
#define WGNN_API
#endif

#if defined(__cplusplus) && defined(__GNUC__) && __INCLUDE_LEVEL__
#pragma GCC system_header // Or g++ would warn of each field that WGNN_DESC leaves zero.
#endif

// A pointer to a descriptor with its struct_size and the named fields set, and zero in the rest. In C it lasts until
// the end of the block. In C++ (20, with the fields in order) pass it straight to a call, or keep it with `auto`.
#ifdef __cplusplus
extern "C++" {
template <class T> struct wgnn_desc_holder {
    T desc;
    operator const T *() && { return &desc; }
    operator T *() & { return &desc; }
    T *operator->() { return &desc; }
};
}
#define WGNN_DESC(type, ...) (wgnn_desc_holder<type>{{.struct_size = sizeof(type), __VA_ARGS__}})
#else
#define WGNN_DESC(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define WGNN_VERSION "0.1.0"
#define WGNN_MAX_RANK 8

typedef enum wgnn_status {
    WGNN_OK = 0,
    WGNN_INVALID = 1,       // An argument or a file is wrong.
    WGNN_UNSUPPORTED = 2,   // Legal, but beyond this library or this device.
    WGNN_IO = 3,            // A file could not be read or written.
    WGNN_NO_DEVICE = 4,     // No driver, or no adapter that matches.
    WGNN_OUT_OF_MEMORY = 5, // On the host or on the device. The device stays usable.
    WGNN_DEVICE_LOST = 6,   // The device is beyond use: close it and open another.
    WGNN_INTERNAL = 7,      // A fault in wgnn or in the driver.
    WGNN_CANCELLED = 8,     // The application stopped the run.
} wgnn_status;
#ifdef __cplusplus
static_assert(sizeof(wgnn_status) == 4, "wgnn's enums have 32 bits: compile without -fshort-enums");
#else
_Static_assert(sizeof(wgnn_status) == 4, "wgnn's enums have 32 bits: compile without -fshort-enums");
#endif

// The last argument of every call that can fail; NULL is allowed. Written on failure only. Its layout is fixed.
typedef struct wgnn_error {
    wgnn_status status;
    char message[1020]; // One line of UTF-8 that names the cause, and is safe to print.
} wgnn_error;

// The values are those of ONNX's TensorProto.DataType.
typedef enum wgnn_dtype {
    WGNN_DTYPE_NONE = 0,
    WGNN_F32 = 1,
    WGNN_U8 = 2,
    WGNN_I8 = 3,
    WGNN_U16 = 4,
    WGNN_I16 = 5,
    WGNN_I32 = 6,
    WGNN_I64 = 7,
    WGNN_BOOL = 9, // One byte, 0 or 1.
    WGNN_F16 = 10,
    WGNN_F64 = 11,
    WGNN_U32 = 12,
    WGNN_U64 = 13,
    WGNN_BF16 = 16, // The upper half of a float32.
} wgnn_dtype;

// A dense row-major array in host memory. It owns nothing. Callers pass arrays of these, so its layout is fixed.
typedef struct wgnn_array {
    const char *name; // May be NULL.
    const void *data;
    wgnn_dtype type;
    uint32_t rank;
    int64_t dim[WGNN_MAX_RANK];
} wgnn_array;

// Time spent in one dispatch, beside the least work that it has to do. The library may append fields.
typedef struct wgnn_timing {
    const char *layer;  // The node or call that it belongs to.
    const char *kernel; // The kernel and its variant.
    double ms;
    double flops;
    double bytes;
} wgnn_timing;

// The version of the library that is running, which may be later than WGNN_VERSION.
WGNN_API const char *wgnn_version(void);
WGNN_API const char *wgnn_status_name(wgnn_status status);

typedef enum wgnn_escape_style {
    // One line for a terminal. Controls, direction overrides and what is not UTF-8 become \xNN, and a line feed a
    // space.
    WGNN_ESCAPE_TERMINAL = 0,
    WGNN_ESCAPE_JSON = 1, // The inside of a JSON string. What is not UTF-8 becomes U+FFFD.
} wgnn_escape_style;
// Makes any text, such as a name from a model, safe to print. Like snprintf it returns the length of the whole result;
// one that does not fit in `size` bytes loses its middle.
WGNN_API size_t wgnn_escape(char *to, size_t size, const char *text, wgnn_escape_style style);

// For a message about a file that could not be read: what its first bytes show it to be, as words that follow "it is"
// ("a Git LFS pointer; ..."), or NULL.
WGNN_API const char *wgnn_identify_file(const void *data, size_t size);

// The name is NumPy's ("float32"). An unknown type has size 0 and the name "unknown".
WGNN_API const char *wgnn_dtype_name(wgnn_dtype type);
WGNN_API size_t wgnn_dtype_size(wgnn_dtype type);

// Converts count elements. Floats round to nearest even; conversion to an integer truncates and saturates, with NaN
// as 0; narrowing between integers wraps. The two ranges must not overlap.
WGNN_API wgnn_status wgnn_convert(void *to, wgnn_dtype to_type, const void *from, wgnn_dtype from_type, size_t count,
                                  wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
