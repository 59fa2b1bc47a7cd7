/* The ops use what hardening tends to break: a compiler, threads, /proc, and code made at run time.
 */
#include "workload.h"

static const char manifest[] =
    "flags: [-fopenmp]\n"
    "code: |\n"
    "  #include <ophost/op.h>\n"
    "  #include <stdio.h>\n"
    "  #include <stdlib.h>\n"
    "  #include <sys/mman.h>\n"
    "  #include <unistd.h>\n"
    "  #define OP(name) int name(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
    "  #define X *(const int64_t *)x->data\n"
    "  #define Y *(int64_t *)y->data\n"
    "  OP(number) { Y = %s; return 0; }\n"
    "  OP(trouble) { if (X == 1) abort(); while (X == 2) pause(); Y = X; return 0; }\n"
    "  OP(needs) {\n"
    "      FILE *cpus = fopen(\"/proc/cpuinfo\", \"r\");\n"
    "      if (!cpus || fclose(cpus)) return oph_fail(ctx, \"no /proc/cpuinfo\");\n"
    "      void *page = mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
    "      if (mprotect(page, 1, PROT_READ | PROT_EXEC)) return oph_fail(ctx, \"no code\");\n"
    "      int64_t sum = 0;\n"
    "  #pragma omp parallel num_threads(3) reduction(+:sum)\n"
    "      sum += X;\n"
    "      Y = sum;\n"
    "      return 0;\n"
    "  }\n"
    "  OP(hold) {\n"
    "      _Atomic int32_t *flags = x->data;\n"
    "      for (flags[0] = 1; !flags[1];) usleep(1000);\n"
    "      Y = 0;\n"
    "      return 0;\n"
    "  }\n"
    "ops:\n"
    "  number: &scalar {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}}\n"
    "  trouble: *scalar\n"
    "  needs: *scalar\n"
    "  hold: {inputs: {x: 'int32[N]'}, outputs: {y: 'int64[]'}}\n";

const char *workload_manifest(const char *number)
{
    return test_format(manifest, number);
}

oph_connection *workload_connect(void)
{
    oph_connection *connection = NULL;
    oph_error err;
    REQUIRE_OK(
        oph_connect(OPH_CONNECT_OPTIONS(.wait_s = 60, .never_start = true), &connection, &err));
    return connection;
}

int64_t workload_number(oph_connection *connection)
{
    return test_result(test_bind(connection, "number"), 0);
}

static void call_bundled_op(oph_connection *connection)
{
    float values[4] = {7, 7, 7, 7}, results[4] = {0};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, SHAPE(4));
    oph_tensor y = oph_tensor_wrap(results, OPH_FLOAT32, SHAPE(4));
    oph_error err;
    REQUIRE_OK(oph_execute(test_bind(connection, "softmax"), INPUTS(&x), (oph_tensor *[]){&y}, 1,
                           NULL, &err));
    ck_assert_float_eq_tol(results[3], 0.25F, 1e-6F);
}

void workload_run(oph_connection *connection)
{
    call_bundled_op(connection);
    ck_assert_int_eq(test_result(test_bind(connection, "needs"), 5), 15);
    oph_op *trouble = test_bind(connection, "trouble");
    oph_error err;
    REQUIRE_ERROR(test_call(trouble, 1, NULL, NULL, &err), OPH_OP_CRASHED, "SIGABRT");
    REQUIRE_CONTAINS(err.message, "trouble");
    ck_assert_int_eq(test_result(trouble, 7), 7);
    REQUIRE_ERROR(test_call(trouble, 2, NULL, OPH_CALL_OPTIONS(.timeout_s = 0.5), &err),
                  OPH_TIMEOUT, "trouble");
    ck_assert_int_eq(test_result(trouble, 8), 8);

    char *text = NULL;
    REQUIRE_OK(oph_stats(connection, &text, &err));
    const json_t *stats = test_parse(text);
    ck_assert_int_gt(json_integer_value(json_object_get(stats, "worker_private_bytes")), 0);
}

struct held workload_hold(oph_connection *connection)
{
    /* Too large to ride in the lane. */
    oph_tensor *flags = test_shared(connection, OPH_INT32, SHAPE(4096));
    struct held held = {.flags = memset(flags->data, 0, 4096 * sizeof(int32_t))};
    oph_error err;
    REQUIRE_OK(
        oph_submit(test_bind(connection, "hold"), INPUTS(flags), NULL, 1, NULL, &held.call, &err));
    while (!held.flags[0])
        REQUIRE(!oph_call_done(held.call, 0.002), "the call ended before it was released");
    return held;
}

oph_status workload_release(struct held held, oph_error *err)
{
    held.flags[1] = 1;
    return oph_wait(held.call, NULL, err);
}

void await_log(const char *part)
{
    WAIT_UNTIL(strstr(test_read("daemon.log", NULL), part));
}
