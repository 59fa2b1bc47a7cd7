/* Fails each allocation in turn. The linker sends the allocator's calls here. */
#include "notation.h"
#include "protocol/type_list.h"

static long countdown = -1, n_live;

#define WRAP(function, parameters, arguments, is_new)                                              \
    void *__real_##function parameters;                                                            \
    void *__wrap_##function parameters                                                             \
    {                                                                                              \
        void *memory = countdown-- == 0 ? NULL : __real_##function arguments;                      \
        n_live += memory && (is_new);                                                              \
        return memory;                                                                             \
    }

WRAP(malloc, (size_t size), (size), true)
WRAP(calloc, (size_t count, size_t size), (count, size), true)
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size), !old)
WRAP(strdup, (const char *text), (text), true)
WRAP(strndup, (const char *text, size_t size), (text, size), true)

void __real_free(void *memory);
void __wrap_free(void *memory)
{
    n_live -= memory != NULL;
    __real_free(memory);
}

static oph_status make_and_free(const msgpack_object *map, const char *args, oph_error *err)
{
    SCHEMA(schema) = NULL;
    OPH_AUTO(oph_type_list_freep) struct oph_type_list *list = NULL;
    OPH_TRY(oph_schema_unpack(map, &schema, err));
    return oph_type_list_new(schema, CONVENTION(args, NULL), &list, err);
}

TEST_EACH(a_failed_allocation_is_an_error_and_leaks_nothing, 2)
{
    oph_error err;
    SCHEMA(schema) =
        make_schema("type T int8 bool; attr k int; attr mode str = near;"
                    "attr pads list[int] = [1, 2]; in x T[..., N]; opt b T[*A, M];"
                    "out y T[..., N + k, 2 * 3, N] |format=NHWC|init=1; out z int8[K <= N];"
                    "out ys bytes[i] |list|count=k|capacity=9; requires N > 0; scratch N");
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    oph_put_schema(&writer, "schema", schema);
    REQUIRE_OK(oph_message_from_writer(&message, &writer, &err));

    for (long failing = 0;; failing++) {
        long live_before = n_live;
        countdown = failing;
        oph_status status = make_and_free(oph_get(&message.root, "schema"),
                                          _i ? "ptr x, int N, float 1.5" : NULL, &err);
        bool none_failed = countdown >= 0;
        countdown = -1;
        REQUIRE(n_live == live_before, "allocation %ld leaks", failing);
        if (none_failed) {
            ck_assert(status == OPH_OK && failing > 30);
            return;
        }
        REQUIRE_ERROR(status, OPH_LIMIT_EXCEEDED, "out of memory");
    }
}
