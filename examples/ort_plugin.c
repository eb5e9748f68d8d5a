// Runs a model of one float input in ONNX Runtime, with wgnn underneath:  ort_plugin libwgnn_ort.so MODEL SIZE...
#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi *ort;

static void check(OrtStatus *status) {
    if (!status) return;
    fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
}

static void add_wgnn(OrtEnv *env, OrtSessionOptions *options, const char *plugin) {
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    check(ort->RegisterExecutionProviderLibrary(env, "WgnnExecutionProvider", plugin));
    check(ort->GetEpDevices(env, &devices, &count));
    // Before ONNX Runtime 1.28, no tensor on the GPU may outlive its session without this.
    check(ort->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    const char *keys[] = {"precision"}, *values[] = {"f32"};
    for (size_t i = 0; i < count; i++)
        if (!strcmp(ort->EpDevice_EpName(devices[i]), "WgnnExecutionProvider"))
            check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys, values, 1));
}

// Feeds 0, 1, 2 and so on, and prints the start of the first output.
static void run(OrtSession *session, const int64_t *shape, size_t rank) {
    OrtAllocator *allocator = NULL;
    OrtValue *input = NULL, *output = NULL;
    char *input_name = NULL, *output_name = NULL;
    void *data = NULL;
    size_t bytes = 0;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetInputName(session, 0, allocator, &input_name));
    check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
    check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check(ort->GetTensorMutableData(input, &data));
    check(ort->GetTensorSizeInBytes(input, &bytes));
    for (size_t i = 0; i < bytes / sizeof(float); i++) ((float *)data)[i] = (float)i;

    const char *inputs[] = {input_name}, *outputs[] = {output_name};
    check(ort->Run(session, NULL, inputs, (const OrtValue *[]){input}, 1, outputs, 1, &output));
    check(ort->GetTensorMutableData(output, &data));
    check(ort->GetTensorSizeInBytes(output, &bytes));
    for (size_t i = 0; i < bytes / sizeof(float) && i < 8; i++) printf("%g\n", ((float *)data)[i]);
    ort->ReleaseValue(output);
    ort->ReleaseValue(input);
    allocator->Free(allocator, input_name);
    allocator->Free(allocator, output_name);
}

int main(int argc, char **argv) {
    int64_t shape[8] = {0};
    if (argc < 3 || argc > 3 + 8) return fputs("usage: ort_plugin libwgnn_ort.so MODEL SIZE...\n", stderr), 2;
    for (int i = 3; i < argc; i++) shape[i - 3] = strtoll(argv[i], NULL, 10);
    OrtEnv *env = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    ort = OrtGetApiBase()->GetApi(23);
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_INFO, "example", &env)); // At this level wgnn says which nodes it takes.
    check(ort->CreateSessionOptions(&options));
    check(ort->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    add_wgnn(env, options, argv[1]);
    check(ort->CreateSession(env, argv[2], options, &session));
    run(session, shape, (size_t)argc - 3);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
