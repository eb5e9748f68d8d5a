#include "model/photo.h"
#include "array.h"
#include "formats/image.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct extent {
    size_t width, height; // 0: not given, or not fixed by the model.
    bool one_number;
} extent;

typedef struct per_channel {
    double value[3];
    int count;
} per_channel;

enum { RGB = 1, BGR, GRAY };
enum { NCHW = 1, NHWC };

static extent resize, crop;
static per_channel mean = {.value = {0, 0, 0}, .count = 1}, deviation = {.value = {1, 1, 1}, .count = 1};
static double scale = NAN;
static int channels, layout, filter = FILTER_BILINEAR;

static const char *parse_extent(const char *text, void *to) {
    char *end;
    const long width = strtol(text, &end, 10);
    const bool one_number = *end != 'x';
    const long height = one_number ? width : strtol(end + 1, &end, 10);
    *(extent *)to = (extent){.width = width, .height = height, .one_number = one_number};
    return *end || width < 1 || height < 1 || width > 65535 || height > 65535 ? "a size such as 224 or 320x240" : NULL;
}

static const char *parse_per_channel(const char *text, void *to) {
    per_channel *out = to;
    for (out->count = 1; out->count <= 3 && (text = read_number(text, &out->value[out->count - 1])); out->count++) {
        if (out->count == 1) out->value[1] = out->value[2] = out->value[0];
        if (!*text && out->count != 2) return NULL;
        if (*text++ != ',') break;
    }
    return "one number, or three with commas between";
}

static const char *parse_deviation(const char *text, void *to) {
    const char *expected = parse_per_channel(text, to);
    const double *value = ((per_channel *)to)->value;
    if (expected) return expected;
    return value[0] && value[1] && value[2] ? NULL : "numbers other than 0";
}

const command_option photo_options[] = {
    {"resize", "N|WxH", parse_extent, &resize, "scale a photo's shorter side to N, or stretch it to WxH"},
    {"crop", "N|WxH", parse_extent, &crop, "then keep this much of its centre; by default the model's size"},
    {"filter", "bilinear|bicubic", NULL, &filter, "for resizing; both are antialiased (default bilinear)"},
    {"channels", "rgb|bgr|gray", NULL, &channels, "the order that the model wants (default rgb)"},
    {"scale", "S", parse_number, &scale, "multiplies pixels of 0 to 255 (default 1/255; 1 for integer inputs)"},
    {"mean", "M[,M,M]", parse_per_channel, &mean, "is then subtracted, in the model's channel order"},
    {"std", "D[,D,D]", parse_deviation, &deviation, "then divides"},
    {"layout", "nchw|nhwc", NULL, &layout, "by default read from the model's input shape"},
    {0},
};

// Where a picture's axes lie in the input.
typedef struct placement {
    uint32_t rank, channel_axis, row_axis;
    size_t channels;
    extent fixed;
} placement;

static bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

static wgnn_status refuse_port(const wgnn_port *port, wgnn_error *err) {
    static const char *const kinds[] = {[0] = "", [RGB] = "colour ", [BGR] = "colour ", [GRAY] = "gray "};
    return FAIL(err, WGNN_INVALID, "input '%s' is %s, which does not hold one %spicture", port->name,
                port_shape(port).text, kinds[channels]);
}

static wgnn_status place(const wgnn_port *port, placement *out, wgnn_error *err) {
    static const int64_t unknown[] = {-1, -1, -1, -1};
    const int64_t *dim = port->rank < 0 ? unknown : port->dim;
    const uint32_t rank = port->rank < 0 ? 4 : port->rank;
    if (rank < 3) return refuse_port(port, err);
    const uint32_t first = rank - 3, last = rank - 1; // The picture's axes; those before them are a batch of one.
    for (uint32_t i = 0; i < first; i++)
        if (dim[i] != 1 && dim[i] >= 0) return refuse_port(port, err);

    const bool looks_channels_last = !is_channel_count(dim[first]) && is_channel_count(dim[last]);
    const bool channels_last = layout ? layout == NHWC : looks_channels_last;
    *out = channels_last ? (placement){.rank = rank, .channel_axis = last, .row_axis = first}
                         : (placement){.rank = rank, .channel_axis = first, .row_axis = first + 1};
    const int64_t declared = dim[out->channel_axis], height = dim[out->row_axis], width = dim[out->row_axis + 1];
    const bool gray = channels ? channels == GRAY : declared == 1;
    out->channels = gray ? 1 : 3;
    out->fixed = (extent){.width = width > 0 ? width : 0, .height = height > 0 ? height : 0};
    if (declared >= 0 && declared != (int64_t)out->channels) return refuse_port(port, err);
    if (gray && (mean.count == 3 || deviation.count == 3))
        return FAIL(err, WGNN_INVALID, "input '%s' has one channel, but --mean or --std gives three", port->name);
    return WGNN_OK;
}

static size_t in_proportion(size_t side, size_t to, size_t from) { return side * to < from ? 1 : side * to / from; }

// With no option the picture is stretched to what the model fixes, keeping its proportions where the model allows.
static extent resized_extent(const image *picture, extent fixed) {
    const size_t width = picture->width, height = picture->height, shorter = width < height ? width : height;
    if (resize.one_number)
        return (extent){in_proportion(width, resize.width, shorter), in_proportion(height, resize.width, shorter)};
    if (resize.width) return resize;
    if (crop.width || (!fixed.width && !fixed.height)) return (extent){width, height};
    return (extent){fixed.width ? fixed.width : in_proportion(width, fixed.height, height),
                    fixed.height ? fixed.height : in_proportion(height, fixed.width, width)};
}

// Before resizing, and rounded, as Pillow's convert("L") is.
static void make_gray(image *picture) {
    for (uint16_t *pixel = picture->rgb; pixel < picture->rgb + 3 * picture->width * picture->height; pixel += 3)
        pixel[0] = pixel[1] = pixel[2] = (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
}

static void fill(const image *picture, extent kept, const placement *at, bool integer, float *to) {
    const double default_scale = integer ? 1 : 1 / 255.0;
    const double factor = (isnan(scale) ? default_scale : scale) * 255 / picture->white;
    const size_t left = (picture->width - kept.width) / 2, top = (picture->height - kept.height) / 2;
    const size_t pixels = kept.width * kept.height;
    const bool channels_last = at->channel_axis > at->row_axis;
    for (size_t i = 0; i < pixels; i++) {
        const size_t x = left + i % kept.width, y = top + i / kept.width;
        const uint16_t *pixel = &picture->rgb[3 * (y * picture->width + x)];
        for (size_t c = 0; c < at->channels; c++) {
            const double value = (pixel[channels == BGR ? 2 - c : c] * factor - mean.value[c]) / deviation.value[c];
            to[channels_last ? i * at->channels + c : c * pixels + i] = (float)(integer ? round(value) : value);
        }
    }
}

static wgnn_status prepare(image *picture, const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    placement at = {0};
    TRY(place(port, &at, err));
    const extent size = resized_extent(picture, at.fixed);
    const extent kept = crop.width ? crop
                                   : (extent){at.fixed.width ? at.fixed.width : size.width,
                                              at.fixed.height ? at.fixed.height : size.height};
    if (kept.width > size.width || kept.height > size.height)
        return FAIL(err, WGNN_INVALID, "cannot crop %zux%zu from a picture of %zux%zu for input '%s'; see --resize",
                    kept.width, kept.height, size.width, size.height, port->name);
    if (at.channels == 1) make_gray(picture);
    TRY(image_resize(picture, size.width, size.height, (image_filter)filter, err));
    *out = (wgnn_array){.type = WGNN_F32, .rank = at.rank};
    for (uint32_t i = 0; i < at.rank; i++) out->dim[i] = 1;
    out->dim[at.channel_axis] = (int64_t)at.channels;
    out->dim[at.row_axis] = (int64_t)kept.height;
    out->dim[at.row_axis + 1] = (int64_t)kept.width;
    TRY(array_allocate(out, port->name, err));
    fill(picture, kept, &at, port->type && !is_float(port->type), (float *)out->data);
    return port->type ? array_convert(out, port->type, err) : WGNN_OK;
}

bool is_photo(const file_bytes *file) { return is_png(file) || is_jpeg(file); }

wgnn_status photo_decode(const file_bytes *file, const wgnn_port *port, wgnn_array *out, wgnn_error *err) {
    image picture = {0};
    wgnn_status st = (is_png(file) ? png_decode : jpeg_decode)(file, &picture, err);
    if (!st) st = prepare(&picture, port, out, err);
    image_free(&picture);
    return st;
}
