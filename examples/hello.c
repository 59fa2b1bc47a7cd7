/* Calls the bundled softmax. Build with: cc hello.c $(pkg-config --cflags --libs ophost) */
#include <ophost/ophost.h>

int main(void)
{
    float logits[] = {1, 2, 3};
    oph_tensor x = oph_tensor_wrap(logits, OPH_FLOAT32, 1, (int64_t[]){3}), *y = NULL;
    oph_connection *host = NULL;
    oph_op *softmax = NULL;
    oph_error err;

    bool failed = oph_connect(NULL, &host, &err) ||
                  oph_bind(host, "softmax", NULL, 0, &softmax, &err) ||
                  oph_execute(softmax, (const oph_tensor *[]){&x}, 1, &y, 1, NULL, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    for (int i = 0; !failed && i < 3; i++)
        printf("%.4f\n", ((float *)y->data)[i]);

    oph_tensor_free(y);
    oph_op_free(softmax);
    oph_disconnect(host);
    return failed;
}
