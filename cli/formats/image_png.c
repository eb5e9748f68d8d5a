// Decodes every kind of PNG with libpng. Gamma and colour profiles are ignored, as they were when models were trained.
#include "formats/image.h"
#include <png.h>
#include <string.h>

typedef struct reader {
    const file_bytes *file;
    size_t used;
    wgnn_error *err;
} reader;

bool is_png(const file_bytes *file) { return file->size >= 4 && !memcmp(file->data, "\x89PNG", 4); }

static void on_error(png_structp png, png_const_charp message) {
    const reader *from = png_get_error_ptr(png);
    set_error(from->err, WGNN_INVALID, "cannot decode the PNG '%s': %s", from->file->path, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static void on_read(png_structp png, png_bytep to, size_t size) {
    reader *from = png_get_io_ptr(png);
    if (size > from->file->size - from->used) png_error(png, "the file is truncated");
    memcpy(to, from->file->data + from->used, size);
    from->used += size;
}

static wgnn_status read_pixels(png_structp png, png_infop info, image *out, wgnn_error *err) {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // So that ours is the one that is named.
    png_read_info(png, info);
    const bool deep = png_get_bit_depth(png, info) == 16;
    TRY(image_allocate(out, png_get_image_width(png, info), png_get_image_height(png, info), deep ? 65535 : 255, err));
    png_set_expand_16(png); // Also expands palettes. An 8-bit sample comes out as that byte twice.
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) != 6 * out->width) png_error(png, "its rows have an unexpected size");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < out->height; y++) png_read_row(png, (png_bytep)&out->rgb[3 * y * out->width], NULL);
    png_read_end(png, info);
    for (size_t i = 0; i < 3 * out->width * out->height; i++) {
        const unsigned char *bytes = (const unsigned char *)&out->rgb[i];
        out->rgb[i] = deep ? bytes[0] << 8 | bytes[1] : bytes[0];
    }
    png_bytep exif = NULL;
    png_uint_32 size = 0;
    return png_get_eXIf_1(png, info, &size, &exif) ? image_orient(out, exif, size, err) : WGNN_OK;
}

static wgnn_status read_or_jump(png_structp png, png_infop info, image *out, wgnn_error *err) {
    if (setjmp(png_jmpbuf(png))) return WGNN_INVALID;
    return read_pixels(png, info, out, err);
}

wgnn_status png_decode(const file_bytes *file, image *out, wgnn_error *err) {
    reader from = {.file = file, .err = err};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &from, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &from, on_read);
    const wgnn_status st = info ? read_or_jump(png, info, out, err)
                                : FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory while decoding '%s'", file->path);
    png_destroy_read_struct(&png, &info, NULL);
    return st;
}
