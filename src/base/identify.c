// Naming the kind of a file that was given in place of another.
#include "base/identify.h"
#include "base/memory.h"
#include <ctype.h>
#include <string.h>

#define MAGIC(text) .magic = (text), .length = sizeof(text) - 1
#define CHECKPOINT "a PyTorch checkpoint, which torch.onnx.export turns into ONNX"

// Text files are looked up here too, so no signature may be a word that a list of labels could hold.
static const struct {
    size_t offset;
    const char *magic;
    size_t length;
    const char *what;
} kinds[] = {
    // First, since it begins with a length that can look like any of the others.
    {.offset = 4, MAGIC("\0\0\0\0{"), .what = "a safetensors file, which holds weights only"},
    {MAGIC(WGNN_LFS_POINTER), .what = "a Git LFS pointer; `git lfs pull` fetches the file itself"},
    {MAGIC("PK\3\4"), .what = "a zip archive, such as a .npz or Excel file, or " CHECKPOINT},
    {MAGIC("\x80\2"), .what = "a Python pickle, such as " CHECKPOINT},
    {MAGIC("\x80\3"), .what = "a Python pickle"},
    {MAGIC("\x80\4\x95"), .what = "a Python pickle"},
    {MAGIC("\x80\5\x95"), .what = "a Python pickle"},
    {MAGIC("\x1f\x8b"), .what = "a gzip archive; unpack it first"},
    {.offset = 4, MAGIC("1AY&SY"), .what = "a bzip2 archive; unpack it first"},
    {MAGIC("\3757zXZ"), .what = "an xz archive; unpack it first"},
    {MAGIC("\x28\xb5\x2f\xfd"), .what = "a Zstandard archive; unpack it first"},
    {MAGIC("7z\xbc\xaf"), .what = "a 7-Zip archive; unpack it first"},
    {.offset = 256, MAGIC("\0ustar"), .what = "a tar archive; unpack it first"},
    {MAGIC("\x89HDF"), .what = "an HDF5 file, such as a Keras model"},
    {MAGIC("\x89PNG"), .what = "a PNG image"},
    {MAGIC("\xff\xd8\xff"), .what = "a JPEG image"},
    {MAGIC("II*\0"), .what = "a TIFF image"},
    {MAGIC("MM\0*"), .what = "a TIFF image"},
    {MAGIC("II+\0"), .what = "a TIFF image"},
    {MAGIC("GIF87a"), .what = "a GIF image"},
    {MAGIC("GIF89a"), .what = "a GIF image"},
    {.offset = 8, MAGIC("WEBPVP8"), .what = "a WebP image"},
    {.offset = 4, MAGIC("ftypheic"), .what = "a HEIC image"},
    {.offset = 4, MAGIC("ftypavif"), .what = "an AVIF image"},
    {MAGIC("\x93NUMPY"), .what = "a NumPy array"},
    {MAGIC("GGUF\2"), .what = "a GGUF file"},
    {MAGIC("GGUF\3"), .what = "a GGUF file"},
    {.offset = 3, MAGIC("\0TFL3"), .what = "a TensorFlow Lite model"},
    {.offset = 3, MAGIC("\0ORTM"), .what = "a model in ONNX Runtime's own format"},
    {MAGIC("7767517"), .what = "an ncnn model"},
    {MAGIC("ir_version:"), .what = "ONNX written as text; onnx.save writes the binary form to a .onnx file"},
};

static bool begins_in_any_case(const uint8_t *bytes, size_t size, const char *lower) {
    size_t i = 0;
    while (lower[i] && i < size && tolower(bytes[i]) == lower[i]) i++;
    return !lower[i];
}

size_t wgnn_leading_blanks(const uint8_t *bytes, size_t size) {
    size_t at = 0;
    while (at < size && bytes[at] && strchr(" \t\r\n\xef\xbb\xbf", bytes[at])) at++;
    return at;
}

const char *wgnn_identify_file(const void *data, size_t size) {
    const uint8_t *bytes = data;
    if (!bytes) return NULL;
    for (size_t i = 0; i < WGNN_COUNT(kinds); i++) {
        const size_t offset = kinds[i].offset, length = kinds[i].length;
        if (size >= offset + length && memcmp(bytes + offset, kinds[i].magic, length) == 0) return kinds[i].what;
    }
    static const char *const pages[] = {"<!doctype", "<html", "<?xml"};
    const size_t start = wgnn_leading_blanks(bytes, size);
    for (size_t i = 0; i < WGNN_COUNT(pages); i++)
        if (begins_in_any_case(bytes + start, size - start, pages[i]))
            return "an HTML page or XML; the download may have saved a page in place of the file";
    return NULL;
}
