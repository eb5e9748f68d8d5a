// Everything that the command asks of the operating system. Paths are UTF-8, and a failure leaves its cause in errno.
#ifndef WGNN_CLI_SYSTEM_H
#define WGNN_CLI_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef _WIN32
#define PATH_SEPARATORS "/\\:"
#else
#define PATH_SEPARATORS "/"
#endif

void system_start(void);
double process_seconds(void); // Wall time since the process started.
long process_id(void);

typedef struct file_facts {
    enum { FILE_REGULAR, FILE_FOLDER, FILE_TERMINAL, FILE_DEVICE, FILE_OTHER } kind; // Only a stream is a terminal.
    uint64_t size;
    uint64_t volume, number; // Together they identify it.
    unsigned permissions;
} file_facts;

// Links are followed.
bool facts_of_path(const char *path, file_facts *out);
bool facts_of_stream(FILE *stream, file_facts *out);
bool is_writable(const char *path);

bool create_folder(const char *path);
FILE *create_file(const char *path, unsigned permissions); // NULL if it exists.
bool rename_over(const char *from, const char *to);
// Calls `visit` with each name in a folder, in no order, until that returns false.
bool list_folder(const char *path, bool (*visit)(void *context, const char *name), void *context);

typedef enum decoding { DECODED, UNDECODABLE, UNKNOWN_ENCODING } decoding;
// Converts text to UTF-8, as far as it is valid. *length is the room at `to`, and becomes the length of the result.
decoding decode_text(const char *encoding, const unsigned char *from, size_t size, char *to, size_t *length);

#endif
