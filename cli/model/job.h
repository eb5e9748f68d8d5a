// What the commands that run one model start from: a device, the model on it, and the inputs of -i.
#ifndef WGNN_CLI_JOB_H
#define WGNN_CLI_JOB_H

#include "model/inputs.h"
#include "model/photo.h"
#include "runtime.h"

// The option tables of such a command, beside its own.
#define JOB_OPTIONS input_options, photo_options, runtime_options, model_options

typedef struct job {
    wgnn_device *dev;
    wgnn_model *model;
    inputs in;
    double opened_ms, loaded_ms; // Since the process started.
} job;

// Call job_close after a failure too.
wgnn_status job_open(const char *path, job *out, wgnn_error *err);
wgnn_status job_run(const job *j, wgnn_error *err); // Drops the outputs.
void job_close(job *j);

#endif
