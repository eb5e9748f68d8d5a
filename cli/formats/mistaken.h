// Recognising the files that people take for an input or a list of labels.
#ifndef WGNN_CLI_MISTAKEN_H
#define WGNN_CLI_MISTAKEN_H

#include "files.h"

// What follows "it is", for a kind of file that the command never reads; otherwise NULL.
const char *mistaken_for(const file_bytes *file);

#endif
