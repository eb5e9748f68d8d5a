// Takes video frames through preprocessing and a detector. Frames go up as bytes, the image between the models stays on
// the GPU, and only the boxes come back. Two frames are in flight, so the next is made and uploaded while the GPU
// works. frames_models.py writes two models to try it with.
#include <stdio.h>
#include <string.h>
#include <wgnn/wgnn.h>

enum { HEIGHT = 240, WIDTH = 320, FRAMES = 6, IN_FLIGHT = 2 };

typedef struct frame_runs {
    wgnn_run *preprocess, *detect;
} frame_runs;

// A white square that moves.
static wgnn_array capture(size_t number) {
    static uint8_t pixels[HEIGHT][WIDTH][3];
    memset(pixels, 0, sizeof pixels);
    for (size_t row = 0; row < 32; row++) memset(pixels[20 * number + row][40 * number], 255, 32 * sizeof pixels[0][0]);
    return (wgnn_array){.data = pixels, .type = WGNN_U8, .rank = 3, .dim = {HEIGHT, WIDTH, 3}};
}

static wgnn_status start(wgnn_model *preprocess, wgnn_model *detector, const wgnn_array *frame, frame_runs *runs,
                         wgnn_error *err) {
    const wgnn_run_output image = {.name = "image", .on_device = 1}, boxes = {.name = "boxes"};
    wgnn_tensor *tensor = NULL;
    wgnn_status st = wgnn_model_submit(
        preprocess, WGNN_RUN_DESC(.arrays = frame, .array_count = 1, .outputs = &image, .output_count = 1),
        &runs->preprocess, err);
    if (!st) st = wgnn_run_tensor(runs->preprocess, 0, &tensor, err);
    const wgnn_run_input input = {.tensor = tensor};
    if (!st)
        st = wgnn_model_submit(
            detector, WGNN_RUN_DESC(.tensors = &input, .tensor_count = 1, .outputs = &boxes, .output_count = 1),
            &runs->detect, err);
    wgnn_tensor_free(tensor); // The run keeps what it needs.
    return st;
}

static wgnn_status print_boxes(size_t number, wgnn_run *detect, wgnn_error *err) {
    wgnn_arrays *outputs = NULL;
    const wgnn_status st = wgnn_run_arrays(detect, &outputs, err);
    if (st) return st;
    const wgnn_array *boxes = wgnn_arrays_get(outputs, 0);
    printf("frame %zu:", number);
    for (int64_t i = 0; i < boxes->dim[0] * boxes->dim[1]; i++) printf(" %g", ((const float *)boxes->data)[i]);
    putchar('\n');
    wgnn_arrays_free(outputs);
    return WGNN_OK;
}

static void release(frame_runs *runs) {
    wgnn_run_free(runs->preprocess);
    wgnn_run_free(runs->detect);
    *runs = (frame_runs){0};
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: frames PREPROCESS DETECTOR\n", stderr), 2;
    wgnn_error err;
    wgnn_device *dev = NULL;
    wgnn_model *preprocess = NULL, *detector = NULL;
    frame_runs runs[IN_FLIGHT] = {0};
    wgnn_status st = wgnn_device_open(NULL, &dev, &err);
    if (!st) st = wgnn_model_load(dev, WGNN_MODEL_DESC(.path = argv[1]), &preprocess, &err);
    if (!st) st = wgnn_model_load(dev, WGNN_MODEL_DESC(.path = argv[2]), &detector, &err);
    for (size_t number = 0; !st && number < FRAMES + IN_FLIGHT; number++) {
        frame_runs *oldest = &runs[number % IN_FLIGHT];
        if (oldest->detect) st = print_boxes(number - IN_FLIGHT, oldest->detect, &err);
        release(oldest);
        if (st || number >= FRAMES) continue;
        const wgnn_array frame = capture(number);
        st = start(preprocess, detector, &frame, oldest, &err);
    }
    if (st) fprintf(stderr, "%s\n", err.message);

    for (size_t i = 0; i < IN_FLIGHT; i++) release(&runs[i]);
    wgnn_model_free(preprocess);
    wgnn_model_free(detector);
    wgnn_device_close(dev);
    return st ? 1 : 0;
}
