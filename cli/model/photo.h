// Turns a PNG or JPEG into the array that a model's input wants.
#ifndef WGNN_CLI_PHOTO_H
#define WGNN_CLI_PHOTO_H

#include "command.h"
#include "files.h"

extern const command_option photo_options[];

bool is_photo(const file_bytes *file);
wgnn_status photo_decode(const file_bytes *file, const wgnn_port *port, wgnn_array *out, wgnn_error *err);

#endif
