/* Reads words, numbers and signs. */
#include "protocol/scanner.h"

#include <errno.h>
#include <locale.h>
#include <math.h>

#define WHITE_SPACE " \t\r\n"

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (oph_is_name_start(text[length]) || oph_is_digit(text[length]))
        length++;
    return length;
}

size_t oph_trimmed_length(const char *text, size_t length)
{
    while (length && strchr(WHITE_SPACE, text[length - 1]))
        length--;
    return length;
}

static oph_status check_name_length(const char *name, size_t length, oph_error *err)
{
    if (length >= OPH_MAX_NAME)
        return oph_over_limit(err, "the name \"%.32s...\" is over the limit of %d characters", name,
                              OPH_MAX_NAME - 1);
    return OPH_OK;
}

oph_status oph_name_check(const char *name, oph_error *err)
{
    if (!oph_is_name_start(name[0]) || name[word_length(name)])
        return oph_refuse(err,
                          "the name \"%.200s\" is not a C identifier: use letters, digits and _, "
                          "and no digit first",
                          name);
    return check_name_length(name, strlen(name), err);
}

char oph_scan_peek(struct oph_scanner *scanner)
{
    scanner->at += strspn(scanner->at, WHITE_SPACE);
    return *scanner->at;
}

bool oph_scan_take(struct oph_scanner *scanner, const char *token)
{
    size_t length = strlen(token);
    if (oph_scan_peek(scanner) != token[0] || strncmp(scanner->at, token, length) != 0 ||
        (oph_is_name_start(token[0]) && word_length(scanner->at) != length))
        return false;
    scanner->at += length;
    return true;
}

void oph_scan_write_unexpected(struct oph_scanner *scanner, const char *expected)
{
    if (!oph_scan_peek(scanner)) {
        oph_error_write(scanner->err, OPH_INVALID_ARGUMENT, "expected %s at the end", expected);
        return;
    }
    size_t length = strnlen(scanner->at, 32);
    while ((scanner->at[length] & 0xc0) == 0x80 && length > 0) /* Keeps UTF-8 whole. */
        length--;
    oph_error_write(scanner->err, OPH_INVALID_ARGUMENT, "expected %s at \"%.*s\"", expected,
                    (int)oph_trimmed_length(scanner->at, length), scanner->at);
}

oph_status oph_scan_expect(struct oph_scanner *scanner, const char *token)
{
    if (oph_scan_take(scanner, token))
        return OPH_OK;
    char quoted[16];
    snprintf(quoted, sizeof quoted, "\"%s\"", token);
    return oph_scan_unexpected(scanner, quoted);
}

oph_status oph_scan_end(struct oph_scanner *scanner)
{
    return oph_scan_peek(scanner) ? oph_scan_unexpected(scanner, "nothing more") : OPH_OK;
}

oph_status oph_scan_name(struct oph_scanner *scanner, const char *what, char out_name[OPH_MAX_NAME])
{
    if (!oph_is_name_start(oph_scan_peek(scanner)))
        return oph_scan_unexpected(scanner, what);
    size_t length = word_length(scanner->at);
    OPH_TRY(check_name_length(scanner->at, length, scanner->err));
    *(char *)mempcpy(out_name, scanner->at, length) = '\0';
    scanner->at += length;
    return OPH_OK;
}

static oph_status end_number(struct oph_scanner *scanner, const char *end, bool too_large,
                             const char *what)
{
    if (end == scanner->at || *end == '.' || word_length(end))
        return oph_scan_unexpected(scanner, what);
    if (too_large)
        return oph_refuse(scanner->err, "%.*s is too large for %s of 64 bits",
                          (int)OPH_MIN(end - scanner->at, 200), scanner->at, what);
    scanner->at = end;
    return OPH_OK;
}

oph_status oph_scan_int(struct oph_scanner *scanner, int64_t *out_value)
{
    oph_scan_peek(scanner);
    char *end;
    errno = 0;
    *out_value = strtoll(scanner->at, &end, 10);
    return end_number(scanner, end, errno == ERANGE, "an integer");
}

oph_status oph_scan_float(struct oph_scanner *scanner, double *out_value)
{
    oph_scan_peek(scanner);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return oph_error_no_memory(scanner->err);
    char *end;
    errno = 0;
    *out_value = strtod_l(scanner->at, &end, plain);
    bool too_large = errno == ERANGE && isinf(*out_value);
    freelocale(plain);
    return end_number(scanner, end, too_large, "a number");
}
