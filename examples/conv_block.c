// Finds the edges of a picture on the GPU: a convolution with ReLU and a max pool, recorded once and replayed.
#include <stdio.h>
#include <wgnn/wgnn.h>

int main(void) {
    float picture[6][6] = {{0}}, found[2][3][3];
    const float filters[2][3][3] = {{{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}}, {{-1, -2, -1}, {0, 0, 0}, {1, 2, 1}}};

    wgnn_error err;
    wgnn_device *dev = NULL;
    wgnn_tensor *x = NULL, *raw = NULL, *w = NULL, *edges = NULL, *y = NULL;
    wgnn_recording *block = NULL;
    wgnn_status st = wgnn_device_open(NULL, &dev, &err);
    if (!st) st = wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 4, .dim = {1, 1, 6, 6}), &x, &err);
    if (!st) st = wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 4, .dim = {1, 2, 6, 6}), &edges, &err);
    if (!st) st = wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 4, .dim = {1, 2, 3, 3}), &y, &err);
    if (!st)
        st = wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.rank = 4, .dim = {2, 1, 3, 3}, .data = filters), &raw, &err);
    if (!st) st = wgnn_tensor_pack(raw, &w, &err);

    // Without `.recording`, each of these calls would start at once.
    if (!st) st = wgnn_recording_create(dev, &block, &err);
    const wgnn_conv_desc *conv = WGNN_CONV_DESC(.recording = block, .x = x, .w = w, .y = edges,
                                                .padding = WGNN_PADDING_SAME_UPPER, .activation = WGNN_ACTIVATION_RELU);
    if (!st) st = wgnn_conv(dev, conv, &err);
    if (!st) st = wgnn_pool(dev, WGNN_POOL_DESC(.recording = block, .x = edges, .y = y, .kernel = {2, 2}), &err);

    for (int brightness = 1; brightness <= 2 && !st; brightness++) {
        for (int i = 0; i < 36; i++) picture[i / 6][i % 6] = i % 6 < 3 ? 0 : (float)brightness;
        st = wgnn_tensor_upload(x, picture, sizeof picture, &err);
        if (!st) st = wgnn_recording_replay(block, &err);
        if (!st) st = wgnn_tensor_download(y, found, sizeof found, &err);
        if (!st)
            printf("brightness %d: vertical edge %g, horizontal edge %g\n", brightness, found[0][1][1], found[1][1][1]);
    }

    if (st) fprintf(stderr, "%s\n", err.message);
    wgnn_recording_free(block);
    wgnn_tensor *tensors[] = {x, raw, w, edges, y};
    for (int i = 0; i < 5; i++) wgnn_tensor_free(tensors[i]);
    wgnn_device_close(dev);
    return st ? 1 : 0;
}
