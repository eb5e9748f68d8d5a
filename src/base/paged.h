// Weights that stay outside the address space. WebAssembly's heap is small and never shrinks, so in a browser
// wgnn_file_read may give a large file as a range of addresses above the heap. Such a pointer can be offset, but only
// wgnn_paged_copy can read from it. On other systems nothing is paged.
#ifndef WGNN_BASE_PAGED_H
#define WGNN_BASE_PAGED_H

#include "base/error.h"
#include <stdbool.h>

#ifdef __wasm__
static inline bool wgnn_is_paged(const void *data) { return (uintptr_t)data >= WGNN_HEAP_BYTES; }
__attribute__((import_module("files"), import_name("waitCopy"))) wgnn_status wgnn_paged_copy(void *to, const void *from,
                                                                                             size_t bytes,
                                                                                             wgnn_error *err);
#else
#define wgnn_is_paged(data) false
#define wgnn_paged_copy(to, from, bytes, err) WGNN_INTERNAL
#endif

#endif
