// Four thermometers should agree, though one reads Fahrenheit. Finds the pair that agrees least, then repairs it.
#include <stdio.h>
#include <wgnn/wgnn.h>

static wgnn_status run(wgnn_sheaf *sheaf, wgnn_error *err) {
    wgnn_sheaf_rank worst;
    size_t count = 0;
    wgnn_status st = wgnn_sheaf_top(sheaf, &worst, 1, &count, err);
    if (st) return st;
    printf("worst: %u to %u, energy %.2f\n", worst.source, worst.target, worst.energy);

    float reading = 0;
    const uint8_t believed[] = {1, 1, 1, 0};
    st = wgnn_sheaf_extend(sheaf, WGNN_SHEAF_SOLVE_DESC(.pinned = believed), NULL, err);
    if (!st) st = wgnn_sheaf_read(sheaf, WGNN_SHEAF_STATES, 3, &reading, 1, err);
    if (!st) printf("thermometer 3 should read %.2f\n", reading);
    return st;
}

int main(void) {
    const float readings[] = {20, 68, 20.5F, 26};
    const uint32_t sources[] = {1, 1, 0, 2}, targets[] = {0, 2, 3, 3};
    const uint32_t source_maps[] = {0, 0, WGNN_SHEAF_NO_MAP, WGNN_SHEAF_NO_MAP};
    const wgnn_sheaf_map to_celsius = {.kind = WGNN_SHEAF_MAP_DIAGONAL, .rows = 1, .columns = 1, .has_bias = 1};
    const float scale_and_bias[] = {5.0F / 9, -160.0F / 9};
    const wgnn_sheaf_desc *desc =
        WGNN_SHEAF_DESC(.node_count = 4, .dimension = 1, .states = readings, .edge_count = 4, .sources = sources,
                        .targets = targets, .source_maps = source_maps, .map_count = 1, .maps = &to_celsius,
                        .value_count = 2, .values = scale_and_bias);

    wgnn_error err;
    wgnn_device *dev = NULL;
    wgnn_sheaf *sheaf = NULL;
    wgnn_status st = wgnn_device_open(NULL, &dev, &err);
    if (!st) st = wgnn_sheaf_create(dev, desc, &sheaf, &err);
    if (!st) st = run(sheaf, &err);
    if (st) fprintf(stderr, "%s\n", err.message);
    wgnn_sheaf_free(sheaf);
    wgnn_device_close(dev);
    return st ? 1 : 0;
}
