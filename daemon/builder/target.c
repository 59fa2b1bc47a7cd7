/* Knows the levels and features of x86-64 and AArch64. */
#include "target.h"

#include "protocol/scanner.h"

#define MAX_NAME 63

static const struct {
    const char *name, *features; /* besides those of the level below */
} levels[] = {{"x86-64", "sse2"},
              {"x86-64-v2", "pni ssse3 sse4_1 sse4_2 popcnt"},
              {"x86-64-v3", "avx avx2 bmi1 bmi2 f16c fma abm movbe"},
              {"x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"}};

/* MACRO=FEATURE, for the instructions that compute. A CPU's name also stands for features of the
 * system, such as protection keys, which virtual machines hide and no op needs. */
#define X86_FEATURES                                                                               \
    "SSE2=sse2 SSE3=pni SSSE3=ssse3 SSE4_1=sse4_1 SSE4_2=sse4_2 SSE4A=sse4a POPCNT=popcnt "        \
    "LZCNT=abm MOVBE=movbe BMI=bmi1 BMI2=bmi2 TBM=tbm ADX=adx AES=aes PCLMUL=pclmulqdq "           \
    "SHA=sha_ni GFNI=gfni VAES=vaes VPCLMULQDQ=vpclmulqdq F16C=f16c FMA=fma FMA4=fma4 XOP=xop "    \
    "AVX=avx AVX2=avx2 AVXVNNI=avx_vnni AVX512F=avx512f AVX512CD=avx512cd AVX512BW=avx512bw "      \
    "AVX512DQ=avx512dq AVX512VL=avx512vl AVX512ER=avx512er AVX512PF=avx512pf "                     \
    "AVX512IFMA=avx512ifma AVX512VBMI=avx512vbmi AVX512VBMI2=avx512_vbmi2 "                        \
    "AVX512VNNI=avx512_vnni AVX512BITALG=avx512_bitalg AVX512VPOPCNTDQ=avx512_vpopcntdq "          \
    "AVX512BF16=avx512_bf16 AVX512FP16=avx512_fp16 AVX512VP2INTERSECT=avx512_vp2intersect "        \
    "AMX_TILE=amx_tile AMX_INT8=amx_int8 AMX_BF16=amx_bf16"
#define ARM_FEATURES                                                                               \
    "ATOMICS=atomics CRC32=crc32 AES=aes SHA2=sha2 SHA3=sha3 QRDMX=asimdrdm DOTPROD=asimddp "      \
    "FP16_SCALAR_ARITHMETIC=fphp FP16_VECTOR_ARITHMETIC=asimdhp FP16_FML=asimdfhm COMPLEX=fcma "   \
    "JCVT=jscvt FRINT=frint RCPC=lrcpc MATMUL_INT8=i8mm BF16_VECTOR_ARITHMETIC=bf16 SVE=sve "      \
    "SVE2=sve2"

#ifdef __aarch64__
static const bool is_arm = true;
#else
static const bool is_arm = false;
#endif

oph_status oph_target_check_name(const char *name, oph_error *err)
{
    if (!oph_text_is_label(name, MAX_NAME) || !oph_is_name_start(name[0]))
        return oph_refuse(err,
                          "a target is a CPU or a level, such as znver3 or x86-64-v3, and "
                          "\"%.200s\" is none",
                          name);
    struct oph_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < OPH_COUNT(levels); i++) {
        if (oph_streq(name, levels[i].name))
            return OPH_OK;
        oph_suggestion_add(&suggestion, levels[i].name);
    }
    if (strncasecmp(name, "x86", 3) != 0)
        return OPH_OK;
    return oph_unknown_word(err, &suggestion, "level", "there are x86-64 and x86-64-v2 to -v4");
}

const char *oph_target_flag(const char *name)
{
    bool names_core =
        is_arm && !oph_text_after(name, "armv") && !oph_streq(name, OPH_TARGET_NATIVE);
    return oph_pool_format("%s=%s", names_core ? "-mcpu" : "-march", name);
}

const char *oph_target_resolve(const char *name, const char *identity)
{
    static const char *const markers[] = {"\"-march=", "\"-target-cpu\" \""}; /* gcc, clang */
    for (size_t i = 0; i < OPH_COUNT(markers) && oph_streq(name, OPH_TARGET_NATIVE); i++) {
        const char *found = strstr(identity, markers[i]);
        if (found) {
            found += strlen(markers[i]);
            name = oph_pool_copy(found, strcspn(found, "\"+"));
        }
    }
    return name;
}

void oph_target_add_features(struct oph_words *features, const char *macros)
{
    char *rest = oph_pool_format("%s", is_arm ? ARM_FEATURES : X86_FEATURES);
    for (char *feature; (feature = strsep(&rest, " "));) {
        const char *macro = strsep(&feature, "=");
        if (strstr(macros, oph_pool_format(is_arm ? "#define __ARM_FEATURE_%s " : "#define __%s__ ",
                                           macro)))
            oph_words_add_new(features, feature);
    }
}

struct oph_words oph_target_levels(const struct oph_words *features)
{
    struct oph_words met = {0};
    for (size_t i = 0; i < OPH_COUNT(levels); i++) {
        struct oph_words needed = {0};
        oph_words_split(&needed, levels[i].features);
        for (size_t k = 0; k < needed.count; k++)
            if (!oph_words_has(features, needed.items[k]))
                return met;
        oph_words_add(&met, levels[i].name);
    }
    return met;
}

/* The kernel's list leaves out what it has switched off, which the CPU itself would still name. */
static oph_status read_own_features(struct oph_words *out_features, oph_error *err)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return oph_error_errno(err, OPH_BUILD_ERROR, "cannot read /proc/cpuinfo");
    OPH_AUTO_FREE char *line = NULL;
    for (size_t size = 0; !out_features->count && getline(&line, &size, file) > 0;)
        if (oph_text_after(line, is_arm ? "Features" : "flags"))
            oph_words_split(out_features, strchrnul(line, ':'));
    fclose(file);
    return OPH_OK;
}

oph_status oph_target_find_missing(const struct oph_words *features, struct oph_words *out_missing,
                                   oph_error *err)
{
    struct oph_words own = {0};
    OPH_TRY(read_own_features(&own, err));
    *out_missing = (struct oph_words){0};
    for (size_t i = 0; i < features->count; i++)
        if (!oph_words_has(&own, features->items[i]))
            oph_words_add(out_missing, features->items[i]);
    return OPH_OK;
}
