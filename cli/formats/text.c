#include "formats/text.h"
#include "output.h"
#include "system.h"
#include <stdlib.h>
#include <string.h>

static const char *encoding = "UTF-8";

const command_option text_options[] = {
    {"encoding", "NAME", parse_text, &encoding, "of a text file, as iconv names it (default UTF-8)"},
    {0},
};

#define ENCODING_HINT "name its encoding, as in --encoding UTF-16 or --encoding WINDOWS-1252"

static size_t line_at_end_of(const char *text) {
    size_t line = 1;
    for (; *text; text++) line += *text == '\n';
    return line;
}

// `text` is zeroed, and has `room` bytes and one more.
static wgnn_status decode(const file_bytes *file, char *text, size_t room, wgnn_error *err) {
    size_t length = room;
    const decoding result = decode_text(encoding, file->data, file->size, text, &length);
    if (result == UNKNOWN_ENCODING) return FAIL(err, WGNN_INVALID, "this system knows no encoding '%s'", encoding);
    const bool has_zero = strlen(text) < length;
    if (result == DECODED && !has_zero) return WGNN_OK;
    return FAIL(err, WGNN_INVALID, "'%s', line %zu: %s is not %s text; " ENCODING_HINT, file->path,
                line_at_end_of(text), has_zero ? "a file with a zero byte" : "this", encoding);
}

static bool skip(const char **at, const char *prefix) {
    const bool found = !strncmp(*at, prefix, strlen(prefix));
    if (found) *at += strlen(prefix);
    return found;
}

static void tidy(char *text) {
    char *to = text;
    for (const char *at = text; *at;) {
        if (*at == '\r') { // A run of them is one line end if '\n' follows it, and otherwise one each.
            const size_t run = strspn(at, "\r"), ends = at[run] == '\n' ? 0 : run;
            memset(to, '\n', ends);
            to += ends;
            at += run;
        } else if (skip(&at, "\xc2\xa0")) { // A no-break space.
            *to++ = ' ';
        } else if (!skip(&at, "\xef\xbb\xbf") && !skip(&at, "\x1a")) { // A byte order mark, or DOS's end of file.
            *to++ = *at++;
        }
    }
    *to = '\0';
}

wgnn_status text_read(const char *path, char **out, wgnn_error *err) {
    *out = NULL;
    file_bytes file;
    TRY(protect_file(path, err));
    TRY(read_file(path, &file, err));
    const char *what = wgnn_identify_file(file.data, file.size);
    const size_t room = 4 * file.size;
    char *text = calloc(room + 1, 1);
    wgnn_status st = text ? WGNN_OK : FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory while reading '%s'", path);
    if (!st) st = what ? FAIL(err, WGNN_INVALID, "'%s' is %s", path, what) : decode(&file, text, room, err);
    free(file.data);
    if (st) {
        free(text);
        return st;
    }
    tidy(text);
    *out = text;
    return WGNN_OK;
}

char *text_next_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\n");
    if (!*line) return NULL;
    *rest = end + (*end != '\0');
    *end = '\0';
    return line;
}
