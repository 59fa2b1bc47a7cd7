/* The ops that are measured. The benchmark also links this file, for its bare ffi_call. */
#include "ops.h"

#include <signal.h>

int nothing(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *c)
{
    (void)ctx, (void)a, (void)b, (void)c;
    return 0;
}

int obey(oph_context *ctx, const oph_tensor *order, oph_tensor *echo)
{
    (void)ctx;
    const volatile int64_t *wish = order->data;
    if (*wish == ORDER_CRASH)
        raise(SIGSEGV);
    while (*wish == ORDER_HANG)
        continue;
    *(int64_t *)echo->data = *wish;
    return 0;
}
