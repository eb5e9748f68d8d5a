#include "model/job.h"
#include "system.h"

wgnn_status job_open(const char *path, job *out, wgnn_error *err) {
    *out = (job){0};
    TRY(open_device(&out->dev, err));
    out->opened_ms = 1e3 * process_seconds();
    TRY(load_model(out->dev, path, &out->model, err));
    out->loaded_ms = 1e3 * process_seconds();
    return inputs_read(out->model, &out->in, err);
}

wgnn_status job_run(const job *j, wgnn_error *err) {
    wgnn_arrays *outputs;
    TRY(wgnn_model_run(j->model, j->in.array, j->in.count, &outputs, err));
    wgnn_arrays_free(outputs);
    return WGNN_OK;
}

void job_close(job *j) {
    inputs_free(&j->in);
    wgnn_model_free(j->model);
    wgnn_device_close(j->dev);
}
