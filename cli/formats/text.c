#include "formats/text.h"
#include "formats/mistaken.h"
#include <stdlib.h>
#include <string.h>

enum { BYTE_ORDER_MARK = 0xfeff, NO_BREAK_SPACE = 0xa0, DOS_END = 0x1a, REPLACEMENT = 0xfffd };

typedef struct decoder {
    const unsigned char *at, *end;
    int width; // Of a code unit, in bytes.
    bool big_endian, guessed;
} decoder;

static uint32_t unit_at(const decoder *d) {
    uint32_t unit = 0;
    if (d->end - d->at < d->width) return REPLACEMENT;
    for (int i = 0; i < d->width; i++) unit = unit << 8 | d->at[d->big_endian ? i : d->width - 1 - i];
    return unit;
}

// Wide text begins with a byte order mark, or else is known by the zeros of a first character that is ASCII.
static decoder decoder_for(const file_bytes *file) {
    for (int form = 0; form < 4; form++) {
        const decoder d = {file->data, file->data + file->size, form < 2 ? 4 : 2, form % 2};
        const uint32_t first = unit_at(&d);
        if (file->size % d.width == 0 && (first == BYTE_ORDER_MARK || (first && first < 0x80))) return d;
    }
    return (decoder){file->data, file->data + file->size, 1};
}

static uint32_t next_wide(decoder *d) {
    const uint32_t first = unit_at(d);
    d->at += d->width;
    if (first < 0xd800 || first >= 0xe000) return first <= 0x10ffff ? first : REPLACEMENT;
    const uint32_t second = unit_at(d);
    if (first >= 0xdc00 || second < 0xdc00 || second >= 0xe000) return REPLACEMENT;
    d->at += d->width;
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

static uint32_t next_narrow(decoder *d) {
    // Where Windows-1252 is not Latin-1.
    static const uint16_t from_0x80[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                           0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                           0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                           0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    uint32_t code;
    const int length = utf8_decode(d->at, &code);
    d->at += length;
    if (length) return code;
    d->guessed = true;
    code = *d->at++;
    return code < 0xa0 ? from_0x80[code - 0x80] : code;
}

static char *append_utf8(char *to, uint32_t code) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

static wgnn_status transcode(const file_bytes *file, text_file *out, wgnn_error *err) {
    decoder d = decoder_for(file);
    char *to = out->text;
    size_t line = 1, returns = 0; // A run of '\r' is one line end if '\n' follows it, and otherwise one each.
    while (d.at < d.end) {
        const uint32_t code = d.width > 1 ? next_wide(&d) : next_narrow(&d);
        for (; returns && code != '\r'; returns--)
            if (code != '\n') *to++ = '\n', line++;
        returns += code == '\r';
        line += code == '\n';
        if (!code)
            return FAIL(err, WGNN_INVALID, "'%s', line %zu: this is not text: it has a zero byte", file->path, line);
        if (code != '\r' && code != BYTE_ORDER_MARK && code != DOS_END)
            to = append_utf8(to, code == NO_BREAK_SPACE ? ' ' : code);
    }
    *to = '\0';
    out->guessed = d.guessed;
    return WGNN_OK;
}

wgnn_status text_read(const char *path, text_file *out, wgnn_error *err) {
    *out = (text_file){0};
    file_bytes file;
    TRY(read_file(path, &file, err));
    const char *what = mistaken_for(&file);
    wgnn_status st = what ? FAIL(err, WGNN_INVALID, "'%s' is %s", path, what) : WGNN_OK;
    if (!st && !(out->text = calloc(file.size + 1, 3))) // No byte becomes more than three.
        st = FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory while reading '%s'", path);
    if (!st) st = transcode(&file, out, err);
    free(file.data);
    if (st) {
        free(out->text);
        out->text = NULL;
    }
    return st;
}

char *text_next_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\n");
    if (!*line) return NULL;
    *rest = end + (*end != '\0');
    *end = '\0';
    return line;
}
