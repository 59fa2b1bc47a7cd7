/* Runs an ONNX model that has nodes of the domain `ophost`, with nothing but ONNX Runtime's C API.
 *
 *     onnx_model libophost_onnxruntime.so MODEL.onnx < numbers
 *
 * Each line of numbers is one run's float32 vector "x", and gives a line with "y" or the error. The
 * daemon is the one at $OPHOST_ADDRESS. */
#include <onnxruntime_c_api.h>
#include <stdio.h>

#define MAX_NUMBERS 4096

static const OrtApi *ort;

static void must(OrtStatus *status)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
}

static OrtSession *load(const OrtEnv *env, const char *bridge, const char *model)
{
    OrtSessionOptions *options;
    OrtSession *session;
    must(ort->CreateSessionOptions(&options));
    must(ort->AddSessionConfigEntry(options, "ophost.timeout", "10"));
    must(ort->AddSessionConfigEntry(options, "ophost.shared_memory", "1"));
    must(ort->RegisterCustomOpsLibrary_V2(options, bridge));
    must(ort->CreateSession(env, model, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static OrtValue *parse(char *line)
{
    static float numbers[MAX_NUMBERS];
    int64_t count = 0;
    for (char *word; count < MAX_NUMBERS && (word = strtok(count ? NULL : line, " \n"));)
        numbers[count++] = strtof(word, NULL);
    OrtMemoryInfo *cpu;
    OrtValue *x;
    must(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    must(ort->CreateTensorWithDataAsOrtValue(cpu, numbers, sizeof numbers, &count, 1,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    ort->ReleaseMemoryInfo(cpu);
    return x;
}

static void print(const OrtValue *y)
{
    const void *numbers;
    size_t size_bytes;
    must(ort->GetTensorData(y, &numbers));
    must(ort->GetTensorSizeInBytes(y, &size_bytes));
    for (size_t i = 0; i < size_bytes / sizeof(float); i++)
        printf(i ? " %g" : "%g", ((const float *)numbers)[i]);
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: onnx_model BRIDGE MODEL < NUMBERS\n", stderr);
        return 2;
    }
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!ort)
        return 1;
    OrtEnv *env;
    must(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "example", &env));
    OrtSession *session = load(env, argv[1], argv[2]);

    static char line[16 * MAX_NUMBERS];
    while (fgets(line, sizeof line, stdin)) {
        OrtValue *x = parse(line), *y = NULL;
        OrtStatus *status = ort->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){x},
                                     1, (const char *[]){"y"}, 1, &y);
        if (status) /* such as an op's crash, after which the session is still good */
            printf("error: %s\n", ort->GetErrorMessage(status));
        else
            print(y);
        ort->ReleaseStatus(status);
        ort->ReleaseValue(x);
        ort->ReleaseValue(y);
    }
    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    return 0;
}
