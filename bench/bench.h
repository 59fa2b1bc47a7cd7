/* The parts of the benchmark, and what they share. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "peers.h"

#include <jansson.h>
#include <ophost/ophost.h>

void bench_back_to_back(void);
void bench_model(void);
void bench_signatures(void);
void bench_contention(void);
void bench_start(void);
void bench_recovery(void);
void bench_sandbox(void);
void bench_opencl(void);

#define MUST(call) INSIST((call) == OPH_OK, "%s: %s", #call, err.message)

/* A private daemon with the benchmark's ops, and `nothing` ready to call on shared tensors. */
struct host {
    struct subject subject;
    oph_connection *connection;
    oph_op *op;
    oph_tensor *tensors[3];
};

void host_open(struct host *host, int64_t n_floats);
/* The same on the daemon at an address. */
void host_join(struct host *host, const char *address, int64_t n_floats);
void host_close(struct host *host);

/* For ops of the form int64[] -> int64[]. */
oph_status call_scalar(oph_op *op, int64_t argument, int64_t *out_result,
                       const oph_call_options *options, oph_error *err);
json_t *status_of(oph_connection *connection);
/* A line of /proc/PID/status, such as "VmRSS:", in MiB. */
double memory_mib(json_int_t pid, const char *key);

/* What libophost has done in this process. */
extern struct counters {
    uint64_t allocations, system_calls;
} counters;

#endif
