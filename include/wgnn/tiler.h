// Running a model over a 2-D array of any size, window by window, through callbacks. docs/tiler.md explains how.
// Pairs of numbers are (rows, columns).
#ifndef WGNN_TILER_H
#define WGNN_TILER_H

#include "wgnn/model.h"

#ifdef __cplusplus
extern "C" {
#endif

// One model on one size of raster. Runs on one tiler take turns.
typedef struct wgnn_tiler wgnn_tiler;

typedef enum wgnn_tiler_result {
    WGNN_TILER_VALUES = 0,    // The model's output. To an integer type it is rounded and saturated.
    WGNN_TILER_ARGMAX = 1,    // One band: the first channel that has the largest value.
    WGNN_TILER_THRESHOLD = 2, // 1 where a value is above `threshold`, else 0.
} wgnn_tiler_result;

// A pixel is also missing where its mask is 0, and where any band is NaN or infinite. The model sees 0 there, which is
// the mean. An output pixel is missing if all the input pixels under it are.
typedef enum wgnn_tiler_missing {
    WGNN_TILER_NO_NODATA = 0,
    WGNN_TILER_NODATA_IN_ALL = 1, // A pixel is missing where all of its bands equal `nodata`,
    WGNN_TILER_NODATA_IN_ANY = 2, // or where any does.
} wgnn_tiler_missing;

typedef enum wgnn_tiler_channels {
    WGNN_TILER_CHANNELS_DECLARED = 0, // Told from the declared shape of the model's input; first, if that is silent.
    WGNN_TILER_CHANNELS_FIRST = 1,
    WGNN_TILER_CHANNELS_LAST = 2,
} wgnn_tiler_channels;

#define WGNN_TILER_NO_HALO (-1)
#define WGNN_TILER_UNCOUNTED (-1)

typedef struct wgnn_tiler_desc {
    size_t struct_size; // Set by WGNN_TILER_DESC.
    int64_t size[2];    // Of the raster.
    uint32_t bands;
    wgnn_dtype type; // Of its pixels: a float, or an integer of up to 32 bits.
    // The model gets (pixel * scale - mean) / std. Each is NULL or has a number for each band.
    const float *scale, *mean, *std;
    double nodata;
    wgnn_tiler_missing missing;
    uint32_t masked;      // Reads fill in a mask too.
    uint32_t interleaved; // Pixels are [row][column][band] both ways, rather than [band][row][column].
    wgnn_tiler_channels channels;

    const char *output; // The name of one of the model's outputs. NULL: the first.
    wgnn_tiler_result result;
    wgnn_dtype output_type; // float32, or an integer of up to 32 bits. 0: float32 for values, else uint8 or uint16.
    double threshold;
    // What missing pixels become, and those where the model gives NaN. It has to fit the type. 0: NaN, or an integer
    // type's largest value, unless zero_nodata is set.
    double output_nodata;

    // 0 lets the tiler choose each of these.
    int64_t tile; // The side of a window, halo included. It is adjusted to what the model needs.
    int64_t halo; // In input pixels, or WGNN_TILER_NO_HALO. With less than the model needs, windows are blended.
    int64_t batch;

    // The bands go to the model's inputs in order. Those that leave their number open share the rest equally. An input
    // with a time axis takes them date by date: [batch, date, channel, ...] for 1, [batch, channel, date, ...] for 2.
    uint32_t time_axis;
    uint32_t dates; // Needed only if an input declares neither its dates nor its channels.
    // Further outputs of the same resolution, whose bands follow those of `output`.
    const char *const *more_outputs;
    size_t more_output_count;
    uint64_t zero_nodata; // An output_nodata of 0 means 0.
} wgnn_tiler_desc;
#define WGNN_TILER_DESC(...) WGNN_DESC(wgnn_tiler_desc, __VA_ARGS__)

// The tiling. It belongs to the tiler, and the library may append fields.
typedef struct wgnn_tiler_layout {
    int64_t size[2]; // Of the output, whose first pixel has the same corner as the raster's.
    uint32_t bands;
    wgnn_dtype type;
    int64_t finer[2], coarser[2]; // An output pixel is coarser / finer input pixels long.
    // The output is a grid of cells, one for each window. Cell i starts at output pixel i * cell. The last one ends
    // with the output, and may be shorter or longer than the others.
    int64_t cell[2], cells[2];
    int64_t tile, batch; // Given in the descriptor, these two lead to this same layout on any device.
    int64_t window[2], halo[2], alignment[2]; // In input pixels.
    // The raster is mirrored by this much at its start and its end, where the model cannot take it as it is.
    int64_t pad_before[2], pad_after[2];
    uint32_t exact;      // The output equals that of one run on the whole (padded) raster, but for rounding.
    const char *warning; // NULL, or why it does not, or what else could not be done as asked.
    double nodata;       // What missing pixels become.
    // 0 for measurements. For class codes, which an argmax or a threshold gives here or in the model, a number that
    // they are all below, or WGNN_TILER_UNCOUNTED if the model computes codes of its own from them.
    int64_t classes;
    uint32_t fractions; // The values come from a sigmoid, a tanh or a softmax, so rounding leaves nothing of them.
} wgnn_tiler_layout;

// Reads the graph and decides on the layout; nothing runs yet. The model has to outlive the tiler. It may be one that
// is only inspected, and then the tiler cannot run. On failure *out is NULL.
WGNN_API wgnn_status wgnn_tiler_create(wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_tiler **out,
                                       wgnn_error *err);
WGNN_API void wgnn_tiler_free(wgnn_tiler *tiler);
WGNN_API const wgnn_tiler_layout *wgnn_tiler_get_layout(const wgnn_tiler *tiler);

// A rectangle of pixels or of cells. This struct will never grow.
typedef struct wgnn_rect {
    int64_t start[2], size[2];
} wgnn_rect;

// The pixels that a run on a rectangle of cells reads, and those that it writes. Either may be NULL.
WGNN_API wgnn_status wgnn_tiler_extent(const wgnn_tiler *tiler, const wgnn_rect *cells, wgnn_rect *input,
                                       wgnn_rect *output, wgnn_error *err);

// A callback returns 0, or anything else to end the run with WGNN_IO. Its arrays are dense, and last for the call.
typedef struct wgnn_tiler_run_desc {
    size_t struct_size; // Set by WGNN_TILER_RUN_DESC.
    // Fills in the pixels of a rectangle, which lies inside the raster, and if `mask` is not NULL a byte for each.
    // It is called on threads of the tiler's own; `reader`, which is below `readers`, tells them apart.
    int (*read)(void *context, uint32_t reader, const wgnn_rect *rect, void *pixels, uint8_t *mask);
    // Takes one cell. `pixels` is NULL if all of it is missing. It is called on the thread that started the run.
    int (*write)(void *context, const wgnn_rect *rect, const void *pixels);
    void *context;
    // Rectangles of cells, which are done in this order. NULL: everything. A cell's pixels never depend on these, but
    // with blending each rectangle also computes the windows above it and to its left.
    const wgnn_rect *regions;
    size_t region_count;
    size_t readers; // How many reads may be under way at once, of which at most 64 are. 0: one.
} wgnn_tiler_run_desc;
#define WGNN_TILER_RUN_DESC(...) WGNN_DESC(wgnn_tiler_run_desc, __VA_ARGS__)

// Reads, computes and writes at the same time, in memory that does not depend on the raster's size. No callback is
// running, or is called again, once this returns. A callback must not run or free this tiler.
WGNN_API wgnn_status wgnn_tiler_run(wgnn_tiler *tiler, const wgnn_tiler_run_desc *desc, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
