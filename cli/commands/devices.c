// wgnn devices: lists the adapters.
#include "adapter.h"
#include "command.h"
#include <inttypes.h>

static int backend;

static const command_option options[] = {
    {"backend", "vulkan|webgpu", NULL, &backend, "list this back end only"},
    {0},
};

// Only an open device knows which of its fast paths work.
static void print_adapter(const wgnn_adapter *listed) {
    print_adapter_name(listed);
    fflush(stdout); // In case its driver ends the process.
    char index[16];
    snprintf(index, sizeof index, "%" PRIu32, listed->index);
    wgnn_device *dev = NULL;
    wgnn_error why;
    const wgnn_status st = wgnn_device_open(WGNN_DEVICE_DESC(.backend = listed->backend, .adapter = index), &dev, &why);
    print_adapter_features(st ? listed : wgnn_device_adapter(dev));
    if (st) print_line(stdout, "  unusable  %s", why.message);
    wgnn_device_close(dev);
}

static wgnn_status list_devices(words operands, wgnn_error *err) {
    (void)operands;
    wgnn_adapters *list;
    TRY(wgnn_adapters_list((wgnn_backend)backend, &list, err));
    for (size_t i = 0; i < wgnn_adapters_count(list); i++) print_adapter(wgnn_adapters_get(list, i));
    wgnn_adapters_free(list);
    return WGNN_OK;
}

const command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the adapters of each back end, best first, with their features",
    .options = {options},
    .run = list_devices,
};
