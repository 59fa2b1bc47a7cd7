/* How long an op takes to load with one row of `signatures`, and with hundreds. */
#include "bench.h"

#define ROUNDS 15
#define MANY_ROWS 512

/* The op adds `addend`, so each addend is a version that the cache has not seen. */
static char *write_manifest(int n_rows, int addend)
{
    static const char *const dtypes[] = {"int64", "int32",  "int16",   "int8",
                                         "uint8", "uint16", "float32", "float64"};
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    INSIST(file, "out of memory");
    fprintf(
        file,
        "code: |\n"
        "  #include <ophost/op.h>\n"
        "  int shift(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
        "  { *(DTYPE_Y *)y->data = *(const DTYPE_X *)x->data + %d; return 0; }\n"
        "ops:\n  shift:\n    inputs: {x: 'any[]'}\n    outputs: {y: 'any[]'}\n    signatures:\n",
        addend);
    for (int i = 0; i < n_rows; i++)
        fprintf(file, "      - {x: %s F%d, y: %s F%d}\n", dtypes[i % 8], i / 64, dtypes[i / 8 % 8],
                i / 64);
    fclose(file);
    return text;
}

static double load_ms(int n_rows, int addend)
{
    OPH_AUTO_FREE char *manifest = write_manifest(n_rows, addend);
    struct host host;
    host_open(&host, 16);
    oph_op *op;
    oph_error err;
    int64_t result;
    uint64_t start = oph_now_ns();
    MUST(oph_define(host.connection, manifest, NULL, &err));
    MUST(oph_bind(host.connection, "shift", NULL, 0, &op, &err));
    MUST(call_scalar(op, 100, &result, NULL, &err));
    double ms = (double)(oph_now_ns() - start) / 1e6;
    INSIST(result == 100 + addend, "shift is wrong");
    oph_op_free(op);
    host_close(&host);
    return ms;
}

void bench_signatures(void)
{
    report_heading("From defining an op to its first result");
    for (int warm = 0; warm < 2; warm++) {
        static struct samples ones, manys;
        ones.count = manys.count = 0;
        for (int round = 0; round < ROUNDS; round++) {
            samples_add(&ones, load_ms(1, round));
            samples_add(&manys, load_ms(MANY_ROWS, round));
        }
        double one = samples_median(&ones), many = samples_median(&manys);
        report_figure(warm ? "one signature, already built" : "one signature, to be compiled", one,
                      "ms");
        report_figure("512 signatures", many, "ms");
        report_target("  over one", many / one, "x", "<=", 1.25);
    }
}
