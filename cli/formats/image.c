#include "formats/image.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

wgnn_status image_allocate(image *out, size_t width, size_t height, uint32_t white, wgnn_error *err) {
    enum { MOST_PIXELS = 1 << 28 }; // A few bytes of header can claim any size.
    if (!width || !height || width > MOST_PIXELS / height)
        return FAIL(err, WGNN_UNSUPPORTED, "a picture of %zux%zu is outside the limit of 1 to %d pixels", width, height,
                    MOST_PIXELS);
    *out =
        (image){.rgb = calloc(width * height * 3, sizeof *out->rgb), .width = width, .height = height, .white = white};
    if (out->rgb) return WGNN_OK;
    return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory for a picture of %zux%zu", width, height);
}

void image_free(image *picture) {
    free(picture->rgb);
    picture->rgb = NULL;
}

// 0 past the end.
static size_t tiff_number(const unsigned char *tiff, size_t size, size_t at, size_t bytes) {
    size_t value = 0;
    if (at > size || bytes > size - at) return 0;
    for (size_t i = 0; i < bytes; i++) value = value << 8 | tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)];
    return value;
}

static size_t exif_orientation(const unsigned char *tiff, size_t size) {
    enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12, TYPE_LONG = 4 };
    const size_t directory = tiff_number(tiff, size, 4, 4), entries = tiff_number(tiff, size, directory, 2);
    for (size_t i = 0, at = directory + 2; i < entries; i++, at += ENTRY_BYTES)
        if (tiff_number(tiff, size, at, 2) == ORIENTATION_TAG) // It should be a short, but some cameras write a long.
            return tiff_number(tiff, size, at + 8, tiff_number(tiff, size, at + 2, 2) == TYPE_LONG ? 4 : 2);
    return 1;
}

wgnn_status image_orient(image *picture, const unsigned char *exif, size_t size, wgnn_error *err) {
    const size_t code = exif_orientation(exif, size), width = picture->width, height = picture->height;
    if (code < 2 || code > 8) return WGNN_OK;
    const bool transposed = code >= 5, from_right = code == 2 || code == 3 || code >= 7;
    const bool from_bottom = code == 3 || code == 4 || code == 6 || code == 7;
    image upright;
    TRY(image_allocate(&upright, transposed ? height : width, transposed ? width : height, picture->white, err));
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++) {
            const size_t u = from_right ? width - 1 - x : x, v = from_bottom ? height - 1 - y : y;
            const size_t to = transposed ? u * height + v : v * width + u;
            memcpy(&upright.rgb[3 * to], &picture->rgb[3 * (y * width + x)], 3 * sizeof *upright.rgb);
        }
    }
    image_free(picture);
    *picture = upright;
    return WGNN_OK;
}

static double filter_weight(image_filter filter, double distance) {
    const double d = fabs(distance);
    if (filter == FILTER_BILINEAR) return fmax(0, 1 - d);
    if (d < 1) return (1.5 * d - 2.5) * d * d + 1; // The two pieces of the Catmull-Rom spline.
    return d < 2 ? ((2.5 - 0.5 * d) * d - 4) * d + 2 : 0;
}

// Resizes the rows to width and transposes, so that two calls resize both ways.
static wgnn_status resize_rows(image *picture, size_t width, image_filter filter, wgnn_error *err) {
    const double step = (double)picture->width / (double)width, spread = fmax(step, 1);
    const double support = (filter == FILTER_BILINEAR ? 1 : 2) * spread;
    image out;
    TRY(image_allocate(&out, picture->height, width, picture->white, err));
    double *weights = calloc((size_t)(2 * support) + 2, sizeof *weights);
    for (size_t x = 0; weights && x < width; x++) {
        const double centre = ((double)x + 0.5) * step;
        const size_t first = (size_t)fmax(0, round(centre - support));
        const size_t taps = (size_t)fmin((double)picture->width, round(centre + support)) - first;
        double total = 0;
        for (size_t t = 0; t < taps; t++)
            total += weights[t] = filter_weight(filter, ((double)(first + t) + 0.5 - centre) / spread);
        for (size_t sample = 0; sample < 3 * picture->height; sample++) {
            const uint16_t *from = &picture->rgb[3 * (sample / 3 * picture->width + first) + sample % 3];
            double sum = 0;
            for (size_t t = 0; t < taps; t++) sum += weights[t] * from[3 * t];
            out.rgb[3 * x * out.width + sample] = (uint16_t)fmin(fmax(round(sum / total), 0), out.white);
        }
    }
    image_free(picture);
    *picture = out;
    if (!weights) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory while resizing a picture");
    free(weights);
    return WGNN_OK;
}

wgnn_status image_resize(image *picture, size_t width, size_t height, image_filter filter, wgnn_error *err) {
    if (width == picture->width && height == picture->height) return WGNN_OK;
    TRY(resize_rows(picture, width, filter, err));
    return resize_rows(picture, height, filter, err);
}
