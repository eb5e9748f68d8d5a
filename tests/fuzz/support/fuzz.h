// What the fuzz targets share. Each is driven by libFuzzer, or by driver.c where there is none.
#ifndef WGNN_FUZZ_H
#define WGNN_FUZZ_H

#include "wgnn/wgnn.h"
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

// A target defines the first, and may define the next two. The driver defines the last.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *what);

// Requires that a failure blames the input and says why. Counts the outcome, and is true for a success.
bool fuzz_accepted(wgnn_status status, const wgnn_error *err);
extern size_t fuzz_successes, fuzz_refusals;

// A temporary folder, which is removed at exit.
const char *fuzz_folder(void);
// Writes a file there. The path lasts until the next call.
const char *fuzz_file(const char *name, const void *data, size_t size);
// Reads every byte, so that a sanitizer sees a size that is too large.
void fuzz_touch(const void *data, size_t size);

// A number below `bound`, which is not 0.
size_t fuzz_random(uint64_t *state, size_t bound);

#endif
