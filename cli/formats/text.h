// Text files in the encodings and with the line ends that editors and spreadsheets give them.
#ifndef WGNN_CLI_TEXT_H
#define WGNN_CLI_TEXT_H

#include "files.h"

typedef struct text_file {
    char *text;   // For free. UTF-8 with no byte order mark, no no-break space and no '\r'.
    bool guessed; // Some bytes were not UTF-8, and were taken for Windows-1252.
} text_file;

// Reads UTF-8, UTF-16 or UTF-32. On failure there is nothing to free.
wgnn_status text_read(const char *path, text_file *out, wgnn_error *err);
// Cuts the next line off *rest, in place; NULL after the last.
char *text_next_line(char **rest);

#endif
