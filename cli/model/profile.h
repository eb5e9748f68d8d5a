// Prints each dispatch's time beside its rate and its floor: operations over peak or bytes over bandwidth.
#ifndef WGNN_CLI_PROFILE_H
#define WGNN_CLI_PROFILE_H

#include "report.h"

typedef struct profile {
    const wgnn_model *model;
    size_t count;
    double peak_tflops, peak_gbps; // 0: not known.
} profile;

wgnn_status profile_take(profile *p, wgnn_model *model, wgnn_error *err);
void profile_print(const profile *p);
void profile_print_json(const profile *p); // An array of objects.

#endif
