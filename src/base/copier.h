// Copying memory on a few threads. One core moves 5 to 10 GB/s, which is a fraction of what the bus to a GPU takes.
#ifndef WGNN_BASE_COPIER_H
#define WGNN_BASE_COPIER_H

#include <stddef.h>

// It belongs to the thread that started it. NULL is one too, which copies on that thread alone.
typedef struct wgnn_copier wgnn_copier;

// How many threads are worth starting for a series of copies of so many bytes in all.
size_t wgnn_copier_helpers(size_t bytes);

// It does without the threads that it cannot have. NULL for no helpers, and if there is no memory.
wgnn_copier *wgnn_copier_start(size_t helpers);
void wgnn_copier_copy(wgnn_copier *c, void *to, const void *from, size_t bytes); // As memcpy.
void wgnn_copier_stop(wgnn_copier *c);                                           // Ends its threads and frees it.

#endif
