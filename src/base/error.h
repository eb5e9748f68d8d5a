// Reporting a failure as a status with a sentence.
#ifndef WGNN_BASE_ERROR_H
#define WGNN_BASE_ERROR_H

#include "wgnn/core.h"
#include <stdarg.h>

#ifdef __MINGW32__
#define WGNN_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#elif defined(__GNUC__)
#define WGNN_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define WGNN_PRINTF(text, first)
#endif

// Returns from the caller if the call fails. For functions that own nothing at that point.
#define WGNN_TRY(call)                                                                                                 \
    do {                                                                                                               \
        const wgnn_status tried_ = (call);                                                                             \
        if (tried_) return tried_;                                                                                     \
    } while (0)

// A message may quote names from a file, so controls, direction overrides and what is not UTF-8 become \xNN.
void wgnn_error_set(wgnn_error *err, wgnn_status status, const char *format, ...) WGNN_PRINTF(3, 4);
void wgnn_error_vset(wgnn_error *err, wgnn_status status, const char *format, va_list args) WGNN_PRINTF(3, 0);
// Puts "context: " before the message of an error that is on its way up.
void wgnn_error_prefix(wgnn_error *err, const char *format, ...) WGNN_PRINTF(2, 3);

// Macros, so that static analysis sees which status comes back.
#define wgnn_fail(err, status, ...) (wgnn_error_set(err, status, __VA_ARGS__), (status))
#define wgnn_fail_memory(err) wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of host memory")

// Copies a caller's descriptor, which starts with its own size, over ours. Fields that an older caller lacks become
// zero; a newer caller's extra fields have to be zero.
wgnn_status wgnn_desc_copy(void *ours, size_t our_size, const void *theirs, wgnn_error *err);

#endif
