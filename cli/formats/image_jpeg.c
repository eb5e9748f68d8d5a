// Decodes baseline and progressive JPEG, in grey, colour or CMYK, with libjpeg.
#include "formats/image.h"
#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

#include <jerror.h> // Has to follow jpeglib.h.

typedef struct handler {
    struct jpeg_error_mgr base;
    jmp_buf jump;
    const char *path;
    wgnn_error *err;
} handler;

bool is_jpeg(const file_bytes *file) { return file->size >= 3 && !memcmp(file->data, "\xff\xd8\xff", 3); }

static void on_error(j_common_ptr jpeg) {
    handler *errors = (handler *)jpeg->err;
    char message[JMSG_LENGTH_MAX] = "the file is truncated";
    if (jpeg->err->msg_code != JWRN_JPEG_EOF) jpeg->err->format_message(jpeg, message);
    set_error(errors->err, WGNN_INVALID, "cannot decode the JPEG '%s': %s", errors->path, message);
    longjmp(errors->jump, 1);
}

// libjpeg only warns of lost data and fills the gap with grey, on which a model would answer all the same.
static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 &&
        (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static void store_row(j_decompress_ptr jpeg, const JSAMPLE *row, uint16_t *rgb) {
    const int flip = jpeg->saw_Adobe_marker ? 0 : 255; // Adobe's files hold 255 less the amount of ink.
    for (size_t i = 0; i < 3 * (size_t)jpeg->output_width; i++) {
        if (jpeg->out_color_space == JCS_CMYK) {
            rgb[i] = ((row[i / 3 * 4 + i % 3] ^ flip) * (row[i / 3 * 4 + 3] ^ flip) + 127) / 255;
        } else {
            rgb[i] = row[i];
        }
    }
}

static wgnn_status read_pixels(j_decompress_ptr jpeg, const file_bytes *file, image *out, wgnn_error *err) {
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file->data, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    TRY(image_allocate(out, jpeg->image_width, jpeg->image_height, 255, err));
    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    for (size_t y = 0; y < out->height; y++) {
        jpeg_read_scanlines(jpeg, row, 1);
        store_row(jpeg, row[0], &out->rgb[3 * y * out->width]);
    }
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length > 6 && !memcmp(marker->data, "Exif\0", 6))
            return image_orient(out, marker->data + 6, marker->data_length - 6, err);
    return WGNN_OK;
}

static wgnn_status read_or_jump(j_decompress_ptr jpeg, const file_bytes *file, image *out, wgnn_error *err) {
    if (setjmp(((handler *)jpeg->err)->jump)) return WGNN_INVALID;
    return read_pixels(jpeg, file, out, err);
}

wgnn_status jpeg_decode(const file_bytes *file, image *out, wgnn_error *err) {
    handler errors = {.path = file->path, .err = err};
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors.base)};
    errors.base.error_exit = on_error;
    errors.base.emit_message = on_message;
    const wgnn_status st = read_or_jump(&jpeg, file, out, err);
    jpeg_destroy_decompress(&jpeg);
    return st;
}
