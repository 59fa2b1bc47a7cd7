/* No plugin's code changes the numbers of another op in its worker. */
#include "scene.h"

static oph_error err;

/* spoil() leaves its thread rounding upwards and, as -ffast-math does, flushing subnormals. */
static const char spoiler[] =
    "group: shared\n"
    "flags: -ffast-math\n"
    "link: [m]\n"
    "code: |\n"
    "  #include <fenv.h>\n"
    "  #include <ophost/op.h>\n"
    "  #include <unistd.h>\n"
    "  static void spoil(void) {\n"
    "      fesetround(FE_UPWARD);\n"
    "  #if defined __x86_64__\n"
    "      __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);\n"
    "  #elif defined __aarch64__\n"
    "      uint64_t mode;\n"
    "      __asm__ volatile(\"mrs %0, fpcr\" : \"=r\"(mode));\n"
    "      __asm__ volatile(\"msr fpcr, %0\" : : \"r\"(mode | 1 << 24));\n"
    "  #endif\n"
    "  }\n"
    "  __attribute__((constructor)) static void at_load(void) { spoil(); }\n"
    "  static void spoil_range(void *arg, int64_t begin, int64_t end) { spoil(); usleep(500); }\n"
    "  #define OP(name) int name(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
    "  OP(plain) { return 0; }\n"
    "  OP(spoils) { spoil(); return 0; }\n"
    "  OP(refuses) { spoil(); return oph_invalid(ctx, \"no\"); }\n"
    "  OP(spoils_pool) { oph_parallel_for(ctx, 64, 1, spoil_range, NULL); return 0; }\n"
    "  void *spoil_new(oph_context *ctx) { spoil(); return (void *)spoil; }\n"
    "  void spoil_free(void *state) { spoil(); }\n"
    "ops:\n"
    "  at_load_only: {function: plain, inputs: &in {x: 'int64[]'}, outputs: &out {y: 'int64[]'}}\n"
    "  in_call: {function: spoils, inputs: *in, outputs: *out}\n"
    "  in_pool: {function: spoils_pool, inputs: *in, outputs: *out}\n"
    "  in_check: {function: plain, check: spoils, inputs: *in, outputs: *out}\n"
    "  in_refusal: {function: plain, check: refuses, inputs: *in, outputs: *out}\n"
    "  in_infer: {function: plain, infer: spoils, inputs: *in, outputs: *out}\n"
    "  in_state: {function: plain, stateful: true, create: spoil_new, destroy: spoil_free,\n"
    "             inputs: *in, outputs: *out}\n";

/* Gives how many places computed wrongly: the call, its hooks, and the ranges of a loop. */
static const char witness[] =
    "group: shared\n"
    "code: |\n"
    "  #include <ophost/op.h>\n"
    "  #include <unistd.h>\n"
    "  static _Atomic int64_t n_wrong;\n"
    "  static void look(void *arg, int64_t begin, int64_t end) {\n"
    "      volatile float tiny = 1e-40f, one = 1, twice = tiny + tiny, rounded = one + 1e-10f;\n"
    "      n_wrong += !*(volatile int32_t *)&twice || rounded != 1;\n"
    "      usleep(500);\n"
    "  }\n"
    "  #define OP(name) int name(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
    "  OP(checks) { look(NULL, 0, 0); return 0; }\n"
    "  OP(infers) { look(NULL, 0, 0); return 0; }\n"
    "  OP(witness) {\n"
    "      look(NULL, 0, 0);\n"
    "      oph_parallel_for(ctx, 64, 1, look, NULL);\n"
    "      *(int64_t *)y->data = n_wrong << 32 | *(int64_t *)x->data;\n"
    "      return 0;\n"
    "  }\n"
    "ops:\n"
    "  witness: {inputs: &in {x: 'int64[]'}, outputs: &out {y: 'int64[]'}}\n"
    "  hooked: {function: witness, check: checks, infer: infers, inputs: *in, outputs: *out}\n";

TEST_BOTH_WAYS(a_changed_float_mode_ends_with_the_code_that_changed_it)
{
    test_write("ops/spoiler/ophost.yaml", spoiler);
    test_write("ops/witness/ophost.yaml", witness);
    struct scene scene = SERVE_SCENE(WAY, "--threads", "3", NULL);
    struct caller witnesses[] = {caller_new(scene.connection, "witness", WAY, NULL),
                                 caller_new(scene.connection, "hooked", WAY, NULL)};
    static const char *const ops[] = {"at_load_only", "in_call",  "in_pool", "in_check",
                                      "in_refusal",   "in_infer", "in_state"};
    for (size_t i = 0; i < COUNT(ops) * COUNT(witnesses); i++) {
        const char *name = ops[i / COUNT(witnesses)];
        struct caller caller = {.way = WAY};
        REQUIRE_OK(oph_bind(scene.connection, name, NULL, 0, &caller.op, &err));
        ck_assert_int_eq(call(&caller, 0),
                         strcmp(name, "in_refusal") == 0 ? OPH_INVALID_ARGUMENT : OPH_OK);
        oph_op_free(caller.op);
        REQUIRE(call_for_number(&witnesses[i % COUNT(witnesses)], 0) == 0,
                "%s changed another op's numbers", name);
    }
    ck_assert_int_eq(count_in(test_read("daemon.log", NULL), "crashed"), 0);
    REQUIRE_OK(oph_list(scene.connection, NULL, &err));
    WAIT_UNTIL(json_array_size(json_object_get(test_status(scene.connection), "workers")) == 1);
}
