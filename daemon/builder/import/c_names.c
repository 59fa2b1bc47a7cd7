/* Knows the names that C has a use for. */
#include "c_names.h"

#include <ctype.h>
#include <dlfcn.h>
#include <gnu/lib-names.h>

#define C_KEYWORDS                                                                                 \
    "alignas alignof asm auto bool break case char const constexpr continue default do double "    \
    "else enum extern false float for goto if inline int long nullptr register restrict return "   \
    "short signed sizeof static static_assert struct switch thread_local true typedef typeof "     \
    "typeof_unqual union unsigned void volatile while"
/* Macros and types of the compiler and the usual headers. */
#define C_WORDS                                                                                    \
    "assert complex errno fpclassify i386 isfinite isgreater isless isnormal linux main offsetof " \
    "signbit stderr stdin stdout unix va_arg va_copy va_end va_list va_start"

bool oph_c_is_keyword(const char *name)
{
    return oph_text_is_among(name, C_KEYWORDS);
}

/* Whether it may mean something once op.h is included. Macros in capitals are not listed. */
static bool is_taken_in_c(const char *name)
{
    bool is_type = oph_text_ends_with(name, "_t") && strlen(name) > strlen("ab_t");
    return !islower((unsigned char)name[0]) || is_type || oph_text_after(name, "oph_") ||
           oph_text_is_among(name, C_KEYWORDS " " C_WORDS);
}

/* A function called exp or index would clash with a header, or hide the real one from its op. */
static bool is_in_c_library(const char *name)
{
    void *library = dlopen(LIBM_SO, RTLD_LAZY);
    bool found = library && dlsym(library, name);
    if (library)
        dlclose(library);
    return found;
}

const char *oph_c_parameter(const char *name, struct oph_words *taken)
{
    name = oph_text_in_small_letters(name);
    if (is_taken_in_c(name))
        name = oph_pool_format("arg_%s", name);
    while (oph_words_has(taken, name))
        name = oph_pool_format("%s_", name);
    oph_words_add(taken, name);
    return name;
}

bool oph_c_may_define(const char *name)
{
    bool in_camel_case = isupper((unsigned char)name[0]) && islower((unsigned char)name[1]);
    return (in_camel_case || !is_taken_in_c(name)) && !is_in_c_library(name);
}
