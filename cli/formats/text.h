// Text files: UTF-8 unless --encoding names another, with the line ends that editors and spreadsheets give them.
#ifndef WGNN_CLI_TEXT_H
#define WGNN_CLI_TEXT_H

#include "command.h"
#include "files.h"

extern const command_option text_options[];

// *out is for free: UTF-8 with no byte order mark, no no-break space and no '\r'. On failure it is NULL.
wgnn_status text_read(const char *path, char **out, wgnn_error *err);
// Cuts the next line off *rest, in place; NULL after the last.
char *text_next_line(char **rest);

#endif
