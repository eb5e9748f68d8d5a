// Recognising the files that people take for an ONNX model.
#include "onnx/reader.h"
#include <string.h>

const char *wgnn_onnx_mistaken_for(wgnn_wire file) {
    static const struct {
        size_t offset;
        const char *magic, *what;
    } kinds[] = {
        {0, "version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the file itself"},
        {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint; torch.onnx.export writes ONNX"},
        {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint; torch.onnx.export writes ONNX"},
        {0, "\x80\4\x95", "a Python pickle"},
        {0, "\x80\5\x95", "a Python pickle"},
        {0, "\x1f\x8b", "a gzip archive; unpack it first"},
        {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
        {0, "\x89PNG", "a PNG image"},
        {0, "\xff\xd8\xff", "a JPEG image"},
        {0, "\x93NUMPY", "a NumPy array"},
        {0, "GGUF", "a GGUF file"},
        {4, "TFL3", "a TensorFlow Lite model"},
        {4, "ORTM", "a model in ONNX Runtime's own format"},
        {8, "{\"", "a safetensors file, which holds weights only"},
    };
    if (!file.size) return "empty";
    for (size_t i = 0; i < WGNN_COUNT(kinds); i++) {
        const size_t length = strlen(kinds[i].magic);
        if (file.size >= kinds[i].offset + length && memcmp(file.data + kinds[i].offset, kinds[i].magic, length) == 0)
            return kinds[i].what;
    }
    size_t at = 0;
    while (at + 1 < file.size && file.data[at] && strchr(" \t\r\n\xef\xbb\xbf", file.data[at])) at++;
    if (file.data[at] == '<') return "an HTML or XML page; the download may have saved a page in place of the file";
    return file.data[at] == '{' ? "JSON text" : NULL;
}
