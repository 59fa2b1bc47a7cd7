/* A tour of ophost: real input through two ops, then edits and a crash under traffic. */
#include "demo.h"

void demo_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("ophost-demo: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    exit(1);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        fprintf(stderr, "%s takes no arguments\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    /* Naming a plugin starts a private daemon, which watches it and ends with this program. */
    const char *plugin = workspace_open();
    oph_connection *host;
    oph_error err;
    CHECK_OK(oph_connect(OPH_CONNECT_OPTIONS(.plugins = &plugin, .n_plugins = 1), &host, &err));

    oph_tensor *embeddings = show_sentences(host);
    show_reloads(host, embeddings);

    oph_tensor_free(embeddings);
    oph_disconnect(host);
    return 0;
}
