#include "tiler/missing.h"
#include "base/dtype.h"
#include <math.h>
#include <string.h>

typedef struct scene {
    const wgnn_tiler_desc *desc;
    const uint8_t *pixels;
    size_t size, pixel_stride, band_stride, bands; // Strides are in elements.
} scene;

static scene scene_of(const wgnn_tiler_desc *desc, const void *pixels, size_t area) {
    return (scene){.desc = desc,
                   .pixels = pixels,
                   .size = wgnn_dtype_size(desc->type),
                   .pixel_stride = desc->interleaved ? desc->bands : 1,
                   .band_stride = desc->interleaved ? 1 : area,
                   .bands = desc->bands};
}

static bool is_valid(const scene *s, size_t pixel) {
    const wgnn_tiler_desc *d = s->desc;
    size_t matches = 0;
    for (size_t band = 0; band < s->bands; band++) {
        const double value = wgnn_element_float(s->pixels, d->type, pixel * s->pixel_stride + band * s->band_stride);
        if (!isfinite(value)) return false;
        matches += d->missing && value == d->nodata;
    }
    return matches < (d->missing == WGNN_TILER_NODATA_IN_ANY ? 1 : s->bands);
}

// Missing pixels come in runs of one value, and comparing bytes is far quicker than looking at each.
static bool is_one_run(const scene *s, size_t first, size_t count) {
    const size_t pixel_bytes = s->pixel_stride * s->size;
    for (size_t plane = 0; plane < (s->desc->interleaved ? 1 : s->bands); plane++) {
        const uint8_t *start = s->pixels + plane * s->band_stride * s->size + first * pixel_bytes;
        if (memcmp(start, start + pixel_bytes, (count - 1) * pixel_bytes) != 0) return false;
    }
    return true;
}

bool wgnn_pixels_have_data(const wgnn_tiler_desc *desc, const void *pixels, const uint8_t *mask, const wgnn_rect *read,
                           const wgnn_rect *part) {
    const size_t count = (size_t)part->size[1];
    const scene s = scene_of(desc, pixels, (size_t)(read->size[0] * read->size[1]));
    for (int64_t row = part->start[0]; row < part->start[0] + part->size[0]; row++) {
        const size_t first = (size_t)((row - read->start[0]) * read->size[1] + part->start[1] - read->start[1]);
        if (!is_valid(&s, first) && is_one_run(&s, first, count)) continue;
        for (size_t pixel = first; pixel < first + count; pixel++)
            if ((!mask || mask[pixel]) && is_valid(&s, pixel)) return true;
    }
    return false;
}

bool wgnn_pixels_exceed_f32(const wgnn_tiler_desc *desc, const void *pixels, const uint8_t *mask, size_t count) {
    const scene s = scene_of(desc, pixels, count);
    for (size_t band = 0; band < s.bands; band++)
        for (size_t pixel = 0; pixel < count; pixel++) {
            const double value = wgnn_element_float(pixels, desc->type, pixel * s.pixel_stride + band * s.band_stride);
            if (fabs(value) >= 1 << 24 && (!mask || mask[pixel]) && is_valid(&s, pixel)) return true;
        }
    return false;
}
