// Decoded pictures.
#ifndef WGNN_CLI_IMAGE_H
#define WGNN_CLI_IMAGE_H

#include "files.h"

typedef struct image {
    uint16_t *rgb; // Rows from the top, three samples a pixel.
    size_t width, height;
    uint32_t white; // 255, or 65535 from a 16-bit PNG.
} image;

typedef enum image_filter { FILTER_BILINEAR = 1, FILTER_BICUBIC } image_filter;

bool is_png(const file_bytes *file);
bool is_jpeg(const file_bytes *file);
// Both drop any alpha and turn the picture upright as its EXIF data asks. Call image_free after a failure too.
wgnn_status png_decode(const file_bytes *file, image *out, wgnn_error *err);
wgnn_status jpeg_decode(const file_bytes *file, image *out, wgnn_error *err);

wgnn_status image_allocate(image *out, size_t width, size_t height, uint32_t white, wgnn_error *err);
// exif is a TIFF structure. Damage in it is ignored.
wgnn_status image_orient(image *picture, const unsigned char *exif, size_t size, wgnn_error *err);
// Antialiased: a filter widens with the reduction, as Pillow's do.
wgnn_status image_resize(image *picture, size_t width, size_t height, image_filter filter, wgnn_error *err);
void image_free(image *picture);

#endif
