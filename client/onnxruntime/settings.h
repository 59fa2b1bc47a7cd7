/* The bridge's entries in a session's configuration. docs/onnxruntime.md lists them. */
#ifndef OPH_ORT_SETTINGS_H
#define OPH_ORT_SETTINGS_H

#include "runtime.h"

#include <jansson.h>

struct oph_ort_settings {
    json_t *entries; /* as they were given, but for the timeout, which is not the connection's */
    json_t *definitions;     /* an array of manifests */
    char *address, *plugins; /* NULL or absolute */
    double wait_s, timeout_s;
    bool shares_memory;
};

/* Consumes the configuration. The caller finishes the settings, all zero at first, in any case. */
OPH_MUST_CHECK oph_status oph_ort_settings_read(struct oph_ort_settings *settings,
                                                OrtKeyValuePairs *configuration, oph_error *err);
void oph_ort_settings_fini(struct oph_ort_settings *settings);
#define OPH_ORT_SETTINGS(name) OPH_AUTO(oph_ort_settings_fini) struct oph_ort_settings name = {0}

/* Whether one connection does for both. */
bool oph_ort_settings_agree(const struct oph_ort_settings *a, const struct oph_ort_settings *b);

#endif
