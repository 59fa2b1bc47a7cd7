/* Small kernels, and calls that tell which one serves. */
#ifndef TEST_KERNELS_H
#define TEST_KERNELS_H

#include "support/daemon.h"

/* Its `def` is on line 2, and its statement on line 5. */
#define KERNEL_OF(name, parameters, statement)                                                     \
    "@kernel\n"                                                                                    \
    "def " name "(" parameters "):\n"                                                              \
    "    y = output_tensor(a.shape, a.dtype)\n"                                                    \
    "    for g in grid(a.shape):\n"                                                                \
    "        " statement "\n"                                                                      \
    "    return y\n"
#define TIMES(name, factor) KERNEL_OF(name, "a", "y[g] = a[g] * " #factor)
#define BROKEN(name) KERNEL_OF(name, "a", "while True: pass")
#define NO_KERNEL "print('a kernel is decorated with @', 'kernel')\n"

/* What the op makes of 1, or 0 while there is no such op. */
static inline int factor_of(oph_connection *connection, const char *name)
{
    float one = 1, result = 0;
    oph_tensor x = oph_tensor_wrap(&one, OPH_FLOAT32, SHAPE(1)), y = x;
    y.data = &result;
    oph_op *op = NULL;
    oph_error err;
    oph_status status = oph_bind(connection, name, NULL, 0, &op, &err)
                            ?: oph_execute(op, INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err);
    oph_op_free(op);
    REQUIRE(status == OPH_OK || status == OPH_NOT_FOUND, "%s", err.message);
    return (int)result;
}

/* As an editor does that never shows half a file. */
static inline void save_by_rename(const char *path, const char *text)
{
    test_write(".draft", text);
    REQUIRE(rename(".draft", path) == 0, "cannot replace %s", path);
}

#endif
