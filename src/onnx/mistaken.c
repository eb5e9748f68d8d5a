// Saying what a file is that was taken for an ONNX model or tensor.
#include "onnx/reader.h"
#include <ctype.h>

const char *wgnn_onnx_mistaken_for(wgnn_wire file) {
    if (!file.size) return "empty";
    const char *known = wgnn_identify_file(file.data, file.size);
    if (known) return known;
    size_t at = wgnn_leading_blanks(file.data, file.size);
    if (at < file.size && file.data[at] == '{') return "JSON text";
    while (at < file.size && file.data[at] < 0x7f && (file.data[at] >= ' ' || isspace(file.data[at]))) at++;
    return at == file.size ? "plain text, such as a failed download leaves" : NULL;
}
