/* A Triton backend for add.c, which works on Triton's own buffers. Triton's wheel has no headers,
 * so this declares the few functions that it calls. Each returns NULL or an error. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    TYPE_FP32 = 11,
    MEMORY_CPU = 0,
    COMPLETE_FINAL = 1,
    RELEASE_ALL = 1
};

void *TRITONBACKEND_RequestInput(void *request, const char *name, void **input);
void *TRITONBACKEND_InputProperties(void *input, const char **name, int *type,
                                    const int64_t **shape, uint32_t *rank, uint64_t *size_bytes,
                                    uint32_t *n_buffers);
void *TRITONBACKEND_InputBuffer(void *input, uint32_t index, const void **data,
                                uint64_t *size_bytes, int *memory, int64_t *memory_id);
void *TRITONBACKEND_ResponseNew(void **response, void *request);
void *TRITONBACKEND_ResponseOutput(void *response, void **output, const char *name, int type,
                                   const int64_t *shape, uint32_t rank);
void *TRITONBACKEND_OutputBuffer(void *output, void **data, uint64_t size_bytes, int *memory,
                                 int64_t *memory_id);
void *TRITONBACKEND_ResponseSend(void *response, uint32_t flags, void *error);
void *TRITONBACKEND_RequestRelease(void *request, uint32_t flags);

void add(const float *a, const float *b, float *c, int64_t count);

struct input {
    const void *data;
    char *joined;
    int64_t count;
};

/* The benchmark sends only good requests, and reports a server that dies. */
static void must(const void *error)
{
    if (error)
        abort();
}

/* Only an input that came over the socket can be in several pieces. */
static struct input read_input(void *request, const char *name)
{
    void *input;
    uint64_t size_bytes, piece_bytes;
    uint32_t n_pieces;
    must(TRITONBACKEND_RequestInput(request, name, &input));
    must(TRITONBACKEND_InputProperties(input, NULL, NULL, NULL, NULL, &size_bytes, &n_pieces));
    struct input result = {.count = (int64_t)(size_bytes / sizeof(float))};
    if (n_pieces > 1 && !(result.joined = malloc(size_bytes)))
        abort();
    for (uint64_t i = 0, offset = 0; i < n_pieces; i++, offset += piece_bytes) {
        must(TRITONBACKEND_InputBuffer(input, (uint32_t)i, &result.data, &piece_bytes,
                                       &(int){MEMORY_CPU}, &(int64_t){0}));
        if (result.joined)
            memcpy(result.joined + offset, result.data, piece_bytes);
    }
    result.data = result.joined ?: result.data;
    return result;
}

static void answer(void *request)
{
    struct input a = read_input(request, "a"), b = read_input(request, "b");
    void *response, *output, *c;
    must(TRITONBACKEND_ResponseNew(&response, request));
    must(TRITONBACKEND_ResponseOutput(response, &output, "c", TYPE_FP32, &a.count, 1));
    must(TRITONBACKEND_OutputBuffer(output, &c, (uint64_t)a.count * sizeof(float),
                                    &(int){MEMORY_CPU}, &(int64_t){0}));
    add(a.data, b.data, c, a.count);
    must(TRITONBACKEND_ResponseSend(response, COMPLETE_FINAL, NULL));
    must(TRITONBACKEND_RequestRelease(request, RELEASE_ALL));
    free(a.joined);
    free(b.joined);
}

void *TRITONBACKEND_ModelInstanceExecute(__attribute__((unused)) void *instance, void **requests,
                                         uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        answer(requests[i]);
    return NULL;
}
