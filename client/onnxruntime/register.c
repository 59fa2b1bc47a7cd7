/* The library's one entry point, which ONNX Runtime calls with a session's options. */
#include "allocator.h"
#include "domain.h"

static oph_status register_domain(OrtSessionOptions *options, oph_error *err)
{
    OrtKeyValuePairs *configuration;
    OPH_ORT_SETTINGS(settings);
    OPH_ORT_TRY(GetSessionOptionsConfigEntries(options, &configuration), err);
    OPH_TRY(oph_ort_settings_read(&settings, configuration, err));
    struct oph_ort_client *client = oph_ort_client_get(&settings);
    if (!client)
        return oph_error_no_memory(err);
    struct oph_ort_domain *domain;
    OPH_TRY(oph_ort_domain_get(client, &domain, err));
    if (client->settings.shares_memory)
        OPH_TRY(oph_ort_allocator_install(client, options, err));
    OPH_ORT_TRY(AddCustomOpDomain(options, domain->handle), err);
    return OPH_OK;
}

OPH_API OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base)
{
    oph_error err;
    if (oph_ort_init(base, &err) != OPH_OK) /* every release has this much */
        return base->GetApi(1)->CreateStatus(ORT_FAIL, err.message);
    oph_status status = register_domain(options, &err);
    return status == OPH_OK ? NULL : oph_ort_failure(status, &err);
}
