#include "formats/mistaken.h"
#include <string.h>
#include <strings.h>

#define MAGIC(text) text, sizeof(text) - 1

const char *mistaken_for(const file_bytes *file) {
    static const struct {
        size_t offset;
        const char *magic;
        size_t length;
        const char *what;
    } kinds[] = {
        {0, MAGIC("version https://git-lfs"), "a Git LFS pointer; `git lfs pull` fetches the file itself"},
        {0, MAGIC("PK\3\4"), "a zip archive, such as a .npz, PyTorch or Excel file"},
        {0, MAGIC("\x1f\x8b"), "a gzip archive; unpack it first"},
        {0, MAGIC("GIF87a"), "a GIF image"},
        {0, MAGIC("GIF89a"), "a GIF image"},
        {0, MAGIC("II*\0"), "a TIFF image"},
        {0, MAGIC("MM\0*"), "a TIFF image"},
        {8, MAGIC("WEBPVP8"), "a WebP image"},
        {4, MAGIC("ftypheic"), "a HEIC image"},
        {4, MAGIC("ftypavif"), "an AVIF image"},
    };
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (file->size >= kinds[i].offset + kinds[i].length &&
            !memcmp(file->data + kinds[i].offset, kinds[i].magic, kinds[i].length))
            return kinds[i].what;
    const char *text = (const char *)file->data + strspn((const char *)file->data, " \t\r\n\xef\xbb\xbf");
    const bool page = !strncasecmp(text, "<!DOCTYPE html", 14) || !strncasecmp(text, "<html", 5);
    return page ? "an HTML page; the download may have saved a page in place of the file" : NULL;
}
