#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include <math.h>
#include <string.h>

static const struct dtype {
    const char *name;
    size_t size;
    bool is_signed;
} dtypes[] = {
    [WGNN_F32] = {"float32", 4, true},   [WGNN_U8] = {"uint8", 1, false},   [WGNN_I8] = {"int8", 1, true},
    [WGNN_U16] = {"uint16", 2, false},   [WGNN_I16] = {"int16", 2, true},   [WGNN_I32] = {"int32", 4, true},
    [WGNN_I64] = {"int64", 8, true},     [WGNN_BOOL] = {"bool", 1, false},  [WGNN_F16] = {"float16", 2, true},
    [WGNN_F64] = {"float64", 8, true},   [WGNN_U32] = {"uint32", 4, false}, [WGNN_U64] = {"uint64", 8, false},
    [WGNN_BF16] = {"bfloat16", 2, true},
};

size_t wgnn_dtype_size(wgnn_dtype type) { return (size_t)type < WGNN_COUNT(dtypes) ? dtypes[type].size : 0; }

const char *wgnn_dtype_name(wgnn_dtype type) { return wgnn_dtype_size(type) ? dtypes[type].name : "unknown"; }

static float half_to_float(uint16_t half) {
    const uint32_t exponent = half >> 10 & 31U, fraction = half & 1023U;
    float value = (float)fraction * 0x1p-24F;
    if (exponent) {
        const uint32_t bits = (exponent == 31 ? 255U : exponent + 112U) << 23 | fraction << 13;
        memcpy(&value, &bits, sizeof value);
    }
    return half & 0x8000U ? -value : value;
}

// To nearest even; past the largest half, infinity.
static uint16_t half_from_double(double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const uint16_t sign = (uint16_t)(bits >> 48 & 0x8000U);
    const int exponent = (int)(bits >> 52 & 2047U) - 1023;
    if (isnan(value)) return sign | 0x7e00U;
    if (exponent > 15) return sign | 0x7c00U;
    if (exponent < -25) return sign;
    const uint64_t fraction = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    const int dropped = exponent < -14 ? 28 - exponent : 42;
    const uint64_t kept = (fraction + (UINT64_C(1) << (dropped - 1)) - 1 + (fraction >> dropped & 1)) >> dropped;
    // The leading bit of `kept` adds one to the exponent field, and so does a carry out of the rounding.
    return (uint16_t)(sign | ((exponent < -14 ? 0U : (uint64_t)(exponent + 14) << 10) + kept));
}

static float bfloat_to_float(uint16_t bfloat) {
    const uint32_t bits = (uint32_t)bfloat << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// To nearest even.
static uint16_t bfloat_from_float(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((isnan(value) ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
}

typedef union element {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} element;

// With a size that the compiler knows, memcpy is one instruction rather than a call.
static void copy_element(void *to, const void *from, size_t size) {
    if (size == 1) memcpy(to, from, 1);
    if (size == 2) memcpy(to, from, 2);
    if (size == 4) memcpy(to, from, 4);
    if (size == 8) memcpy(to, from, 8);
}

static element load(const void *data, wgnn_dtype type, size_t index) {
    element e = {.u64 = 0};
    copy_element(&e, (const char *)data + index * dtypes[type].size, dtypes[type].size);
    return e;
}

static void store(void *data, wgnn_dtype type, size_t index, element e) {
    copy_element((char *)data + index * dtypes[type].size, &e, dtypes[type].size);
}

static int64_t integer_of(element e, wgnn_dtype type) {
    switch (type) {
    case WGNN_BOOL: return e.u8 != 0;
    case WGNN_U8: return e.u8;
    case WGNN_I8: return (int8_t)e.u8;
    case WGNN_U16: return e.u16;
    case WGNN_I16: return (int16_t)e.u16;
    case WGNN_U32: return e.u32;
    case WGNN_I32: return (int32_t)e.u32;
    default: return (int64_t)e.u64;
    }
}

static int64_t saturate(double value, wgnn_dtype type) {
    const int bits = (int)dtypes[type].size * 8 - dtypes[type].is_signed;
    const double end = 2 * (double)(UINT64_C(1) << (bits - 1)), lowest = dtypes[type].is_signed ? -end : 0.0;
    if (isnan(value)) return 0;
    if (value >= end) return (int64_t)(UINT64_MAX >> (64 - bits));
    if (value <= lowest) return (int64_t)lowest;
    return type == WGNN_U64 ? (int64_t)(uint64_t)value : (int64_t)value;
}

double wgnn_element_float(const void *data, wgnn_dtype type, size_t index) {
    const element e = load(data, type, index);
    switch (type) {
    case WGNN_F32: return e.f32;
    case WGNN_F16: return half_to_float(e.u16);
    case WGNN_BF16: return bfloat_to_float(e.u16);
    case WGNN_F64: return e.f64;
    case WGNN_U64: return (double)e.u64;
    default: return (double)integer_of(e, type);
    }
}

int64_t wgnn_element_int(const void *data, wgnn_dtype type, size_t index) {
    if (wgnn_dtype_is_float(type)) return saturate(wgnn_element_float(data, type, index), WGNN_I64);
    return integer_of(load(data, type, index), type);
}

static element from_integer(int64_t value, wgnn_dtype type) {
    switch (dtypes[type].size) {
    case 1: return (element){.u8 = type == WGNN_BOOL ? value != 0 : (uint8_t)value};
    case 2: return (element){.u16 = (uint16_t)value};
    case 4: return (element){.u32 = (uint32_t)value};
    default: return (element){.u64 = (uint64_t)value};
    }
}

static element from_float(double value, wgnn_dtype type) {
    switch (type) {
    case WGNN_F32: return (element){.f32 = (float)value};
    case WGNN_F16: return (element){.u16 = half_from_double(value)};
    case WGNN_BF16: return (element){.u16 = bfloat_from_float((float)value)};
    case WGNN_F64: return (element){.f64 = value};
    case WGNN_BOOL: return (element){.u8 = value != 0};
    default: return from_integer(saturate(value, type), type);
    }
}

void wgnn_element_set_float(void *data, wgnn_dtype type, size_t index, double value) {
    store(data, type, index, from_float(value, type));
}

void wgnn_element_set_int(void *data, wgnn_dtype type, size_t index, int64_t value) {
    store(data, type, index, wgnn_dtype_is_float(type) ? from_float((double)value, type) : from_integer(value, type));
}

wgnn_status wgnn_convert(void *to, wgnn_dtype to_type, const void *from, wgnn_dtype from_type, size_t count,
                         wgnn_error *err) {
    if (!wgnn_dtype_size(to_type) || !wgnn_dtype_size(from_type))
        return wgnn_fail(err, WGNN_INVALID, "cannot convert element type %d to type %d", (int)from_type, (int)to_type);
    if (!count) return WGNN_OK;
    if (!to || !from) return wgnn_fail(err, WGNN_INVALID, "wgnn_convert: an array is NULL");
    if (to_type == from_type) {
        memcpy(to, from, count * dtypes[to_type].size);
    } else if (wgnn_dtype_is_float(from_type) || wgnn_dtype_is_float(to_type)) {
        for (size_t i = 0; i < count; i++)
            wgnn_element_set_float(to, to_type, i, wgnn_element_float(from, from_type, i));
    } else {
        for (size_t i = 0; i < count; i++) wgnn_element_set_int(to, to_type, i, wgnn_element_int(from, from_type, i));
    }
    return WGNN_OK;
}
