// Showing the dispatches that wgnn_model_describe_plan found.
#ifndef WGNN_CLI_PLAN_H
#define WGNN_CLI_PLAN_H

#include "report.h"

void print_plan(const wgnn_model *model);
void draw_plan(const wgnn_model *model); // In Graphviz's language.

#endif
