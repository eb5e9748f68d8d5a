// Describing an adapter to a person.
#ifndef WGNN_CLI_ADAPTER_H
#define WGNN_CLI_ADAPTER_H

#include "report.h"

const char *adapter_kind_name(const wgnn_adapter *a);
void print_adapter_name(const wgnn_adapter *a);
void print_adapter_features(const wgnn_adapter *a);

#endif
