/* Status names, and errors that need no heap. */
#include "protocol/base.h"

#include <errno.h>

#define NAME_OF(code, name) [code] = (name),
static const char *const names[] = {OPH_STATUSES(NAME_OF)};

const char *oph_status_name(oph_status status)
{
    return (size_t)status < OPH_COUNT(names) ? names[status] : "unknown";
}

oph_status oph_status_parse(const char *name)
{
    for (size_t i = 1; i < OPH_COUNT(names); i++)
        if (oph_streq(name, names[i]))
            return (oph_status)i;
    return OPH_UNAVAILABLE;
}

__attribute__((format(printf, 4, 0))) static void
write_error(oph_error *err, oph_status status, int error_number, const char *format, va_list args)
{
    if (!err)
        return;
    err->status = status;
    size_t length = (size_t)vsnprintf(err->message, sizeof err->message, format, args);
    char text[128];
    if (error_number && length < sizeof err->message)
        snprintf(err->message + length, sizeof err->message - length, ": %s",
                 strerror_r(error_number, text, sizeof text));
}

void oph_error_write(oph_error *err, oph_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_error(err, status, 0, format, args);
    va_end(args);
}

bool oph_error_write_errno(oph_error *err, oph_status status, const char *format, ...)
{
    int number = errno;
    bool exhausted = number == ENOMEM || number == EMFILE || number == ENFILE || number == ENOSPC ||
                     number == EDQUOT;
    va_list args;
    va_start(args, format);
    write_error(err, exhausted ? OPH_LIMIT_EXCEEDED : status, number, format, args);
    va_end(args);
    return exhausted;
}

void oph_error_prepend(oph_error *err, oph_status status, const char *format, ...)
{
    if (!err)
        return;
    char prefix[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(prefix, sizeof prefix, format, args);
    va_end(args);

    size_t length = strlen(prefix);
    size_t kept = strnlen(err->message, sizeof err->message - 1 - length);
    memmove(err->message + length, err->message, kept);
    memcpy(err->message, prefix, length);
    err->message[length + kept] = '\0';
    err->status = status;
}
