// Opens the device and loads a model as the options of every command that runs something ask.
#ifndef WGNN_CLI_RUNTIME_H
#define WGNN_CLI_RUNTIME_H

#include "command.h"

extern const command_option runtime_options[], model_options[];
#define DEVICE_OPTIONS (runtime_options + 1) // All but the precision.

wgnn_status open_device(wgnn_device **out, wgnn_error *err);
wgnn_status load_model(wgnn_device *dev, const char *path, wgnn_model **out, wgnn_error *err);
wgnn_precision chosen_precision(void);

#endif
