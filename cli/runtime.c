#include "runtime.h"
#include "output.h"

static int backend, precision; // The choices are listed in the order of their enums.
static const char *adapter;
static bool no_rewrites, any_size;
static words f32_layers;

const command_option model_options[] = {
    {"keep-f32", "LAYER...", parse_words, &f32_layers, "stay in f32 under f16; a * at the end matches any rest"},
    {"any-size", NULL, parse_flag, &any_size, "accept inputs of other sizes than the model declares"},
    {"no-rewrites", NULL, parse_flag, &no_rewrites, "run the graph as it is written, with nothing fused"},
    {0},
};

const command_option runtime_options[] = {
    {"precision", "f32|f16", NULL, &precision, "the arithmetic; by default the model's own"},
    {"backend", "vulkan|webgpu", NULL, &backend, "by default WGNN_BACKEND, else Vulkan where it works"},
    {"device", "INDEX|NAME", parse_text, &adapter, "from 'wgnn devices'; by default WGNN_DEVICE, else the best"},
    {0},
};

wgnn_precision chosen_precision(void) { return (wgnn_precision)precision; }

wgnn_status open_device(wgnn_device **out, wgnn_error *err) {
    TRY(wgnn_device_open(WGNN_DEVICE_DESC(.backend = (wgnn_backend)backend, .adapter = adapter), out, err));
    const wgnn_adapter *opened = wgnn_device_adapter(*out);
    if (opened->kind == WGNN_ADAPTER_SOFTWARE)
        note("%s is a software adapter: it runs on the CPU, slowly", opened->name);
    return WGNN_OK;
}

wgnn_status load_model(wgnn_device *dev, const char *path, wgnn_model **out, wgnn_error *err) {
    TRY(protect_file(path, err));
    return wgnn_model_load(dev,
                           WGNN_MODEL_DESC(.path = path, .precision = chosen_precision(), .no_rewrites = no_rewrites,
                                           .any_size = any_size, .f32_layers = f32_layers.item,
                                           .f32_layer_count = f32_layers.count),
                           out, err);
}
