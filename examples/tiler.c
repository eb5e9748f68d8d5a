// Runs a model over a made-up grey image that is never in memory as a whole, and prints the mean of the result.
#include <inttypes.h>
#include <stdio.h>
#include <wgnn/wgnn.h>

typedef struct totals {
    uint32_t bands;
    double sum, count;
} totals;

static int draw(void *context, uint32_t reader, const wgnn_rect *rect, void *pixels, uint8_t *mask) {
    (void)context, (void)reader, (void)mask;
    uint8_t *next = pixels;
    for (int64_t row = rect->start[0]; row < rect->start[0] + rect->size[0]; row++)
        for (int64_t column = rect->start[1]; column < rect->start[1] + rect->size[1]; column++)
            *next++ = (uint8_t)(row ^ column);
    return 0;
}

static int add_up(void *context, const wgnn_rect *rect, const void *pixels) {
    totals *t = context;
    const int64_t count = pixels ? t->bands * rect->size[0] * rect->size[1] : 0;
    for (int64_t i = 0; i < count; i++) t->sum += ((const float *)pixels)[i];
    t->count += (double)count;
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL.onnx\n", argv[0]);
        return 2;
    }
    wgnn_error err;
    wgnn_device *dev = NULL;
    wgnn_model *model = NULL;
    wgnn_tiler *tiler = NULL;
    const float scale = 1.0F / 255;
    wgnn_status st = wgnn_device_open(NULL, &dev, &err);
    if (!st) st = wgnn_model_load(dev, WGNN_MODEL_DESC(.path = argv[1]), &model, &err);
    if (!st)
        st = wgnn_tiler_create(
            model, WGNN_TILER_DESC(.size = {1024, 2048}, .bands = 1, .type = WGNN_U8, .scale = &scale), &tiler, &err);
    if (!st) {
        const wgnn_tiler_layout *layout = wgnn_tiler_get_layout(tiler);
        totals t = {.bands = layout->bands};
        if (layout->warning) fprintf(stderr, "%s\n", layout->warning);
        st = wgnn_tiler_run(tiler, WGNN_TILER_RUN_DESC(.read = draw, .write = add_up, .context = &t), &err);
        if (!st)
            printf("%" PRId64 " x %" PRId64 " pixels, mean %.4f\n", layout->size[0], layout->size[1], t.sum / t.count);
    }
    if (st) fprintf(stderr, "%s\n", err.message);
    wgnn_tiler_free(tiler);
    wgnn_model_free(model);
    wgnn_device_close(dev);
    return st != WGNN_OK;
}
