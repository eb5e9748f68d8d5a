// Recognising the files that people take for an ONNX model.
#include "onnx/reader.h"
#include <ctype.h>
#include <string.h>

#define MAGIC(text) text, sizeof(text) - 1

const char *wgnn_onnx_mistaken_for(wgnn_wire file) {
    static const struct {
        size_t offset;
        const char *magic;
        size_t length;
        const char *what;
    } kinds[] = {
        // First, since it begins with a length that can look like any of the others.
        {4, MAGIC("\0\0\0\0{"), "a safetensors file, which holds weights only"},
        {0, MAGIC(WGNN_LFS_POINTER), "a Git LFS pointer; `git lfs pull` fetches the file itself"},
        {0, MAGIC("PK\3\4"), "a zip archive, such as a PyTorch checkpoint; torch.onnx.export writes ONNX"},
        {0, MAGIC("\x80\2"), "a Python pickle, such as a PyTorch checkpoint; torch.onnx.export writes ONNX"},
        {0, MAGIC("\x80\3"), "a Python pickle"},
        {0, MAGIC("\x80\4\x95"), "a Python pickle"},
        {0, MAGIC("\x80\5\x95"), "a Python pickle"},
        {0, MAGIC("\x1f\x8b"), "a gzip archive; unpack it first"},
        {0, MAGIC("BZh"), "a bzip2 archive; unpack it first"},
        {0, MAGIC("\3757zXZ"), "an xz archive; unpack it first"},
        {0, MAGIC("\x28\xb5\x2f\xfd"), "a Zstandard archive; unpack it first"},
        {0, MAGIC("7z\xbc\xaf"), "a 7-Zip archive; unpack it first"},
        {257, MAGIC("ustar"), "a tar archive; unpack it first"},
        {0, MAGIC("\x89HDF"), "an HDF5 file, such as a Keras model"},
        {0, MAGIC("\x89PNG"), "a PNG image"},
        {0, MAGIC("\xff\xd8\xff"), "a JPEG image"},
        {0, MAGIC("II*\0"), "a TIFF image"},
        {0, MAGIC("MM\0*"), "a TIFF image"},
        {0, MAGIC("II+\0"), "a TIFF image"},
        {0, MAGIC("\x93NUMPY"), "a NumPy array"},
        {0, MAGIC("GGUF"), "a GGUF file"},
        {4, MAGIC("TFL3"), "a TensorFlow Lite model"},
        {4, MAGIC("ORTM"), "a model in ONNX Runtime's own format"},
        {0, MAGIC("7767517"), "an ncnn model"},
        {0, MAGIC("ir_version:"), "ONNX written as text; onnx.save writes the binary form to a .onnx file"},
    };
    if (!file.size) return "empty";
    for (size_t i = 0; i < WGNN_COUNT(kinds); i++) {
        const size_t length = kinds[i].length;
        if (file.size >= kinds[i].offset + length && memcmp(file.data + kinds[i].offset, kinds[i].magic, length) == 0)
            return kinds[i].what;
    }
    size_t at = 0;
    while (at + 1 < file.size && file.data[at] && strchr(" \t\r\n\xef\xbb\xbf", file.data[at])) at++;
    if (file.data[at] == '<') return "an HTML or XML page; the download may have saved a page in place of the file";
    if (file.data[at] == '{') return "JSON text";
    while (at < file.size && file.data[at] < 0x7f && (file.data[at] >= ' ' || isspace(file.data[at]))) at++;
    return at == file.size ? "plain text, such as a failed download leaves" : NULL;
}
