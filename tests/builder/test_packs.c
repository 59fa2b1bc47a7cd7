/* The pack format, and the jobs that write packs outside the cache. */
#include "driver.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MANIFEST "library: libm.so.6\ndata: [../t]\n" ANSWER_OP
#define PINNED_HASH "57be13c2ab50313c780b605dd097c8cc6d8ad103475c96aa5da6f43e73bdecf4"

/* State folders hold packs like this one. No release may stop reading it. */
static const char pinned[] = "OPHPACK\n\1\0\0\0\2\0\0\0"
                             "\4\0\0\0\3\0\0\0\0\0\0\0../tabc"
                             "\13\0\0\0\115\0\0\0\0\0\0\0ophost.yaml" MANIFEST;

static int file_of(const void *bytes, size_t size)
{
    int fd = memfd_create("pack", MFD_CLOEXEC);
    REQUIRE(write(fd, bytes, size) == (ssize_t)size, "write: %m");
    return fd;
}

static int with_hash(const char *bytes, size_t size)
{
    unsigned char hash[32];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)bytes, size, NULL, 0);
    int fd = file_of(bytes, size);
    REQUIRE(write(fd, hash, sizeof hash) == sizeof hash, "write: %m");
    return fd;
}

static const char *path_of(int fd)
{
    return test_format("/proc/self/fd/%d", fd);
}

TEST(the_pack_format_stays_as_it_is)
{
    int old = with_hash(pinned, sizeof pinned - 1);
    struct reply from_pack = GOOD(read_pack(old));
    ck_assert_str_eq(oph_get_str(from_pack.map, "hash"), PINNED_HASH);
    ck_assert_uint_eq(oph_get_array(from_pack.map, "files").size, 0);
    ck_assert_int_eq(lseek(old, 0, SEEK_CUR), sizeof pinned - 1 + 32);

    test_remove_tree("cache");
    write_plugin(MANIFEST, NULL);
    test_write("t", "abc");
    int fresh = file_of(test_format("%1000s", "longer than the pack"), 1000);
    struct reply packed = GOOD(pack_folder("plugin", fresh));
    ck_assert(test_files_equal(path_of(fresh), path_of(old)));
    ck_assert_str_eq(oph_get_str(packed.map, "version"), test_format("%.12s", PINNED_HASH));
    ck_assert_int_gt(stamp_in(packed, "t"), OPH_STAMP_MISSING);
    ck_assert_int_ne(access("cache", F_OK), 0);
    ck_assert(test_files_equal(path_of(GOOD(read_folder("plugin")).fd), path_of(old)));
}

TEST(a_pack_that_is_cut_or_changed_anywhere_is_refused)
{
    size_t size;
    char *bytes = test_read(path_of(with_hash(pinned, sizeof pinned - 1)), &size);
    for (size_t at = 0; at < size; at += 5) {
        REQUIRE_REFUSED(read_pack(file_of(bytes, at)), "the pack is damaged");
        bytes[at] ^= 1;
        REQUIRE_REFUSED(store_pack(file_of(bytes, size), "state/pack"), "the pack ");
        bytes[at] ^= 1;
    }
    ck_assert(access("cache", F_OK) != 0 && access("state", F_OK) != 0);
}

TEST(a_pack_with_a_right_hash_is_still_checked)
{
    static const struct {
        size_t at;
        const char *bytes, *cause;
    } changes[] = {{8, "\2", "the pack has format 2, and this release reads format 1"},
                   {12, "\3", "entry is malformed"},
                   {12, "\1", "bytes follow its last file"},
                   {15, "\1", "too many files"},
                   {27, "\377", "entry is malformed"},
                   {28, "a/..", "no file may be named \"a/..\""},
                   {28, "/../", "no file may be named"},
                   {28, "a//b", "no file may be named"},
                   {28, "././", "no file may be named"},
                   {28, "zzzz", "out of order"},
                   {28, "aaaa", "ophost.yaml:2: the pack does not hold ../t"},
                   {47, "p", "it has no manifest"}};
    for (size_t i = 0; i < COUNT(changes); i++) {
        char bytes[sizeof pinned - 1];
        memcpy(bytes, pinned, sizeof bytes);
        memcpy(bytes + changes[i].at, changes[i].bytes, strlen(changes[i].bytes));
        REQUIRE_REFUSED(read_pack(with_hash(bytes, sizeof bytes)), changes[i].cause);
    }
}

TEST(files_from_outside_the_plugin_stay_inside_the_version)
{
    const char *absolute = test_path("far/b.h");
    test_write("a/b/c/plugin/ophost.yaml", ANSWER_MANIFEST "data: [../../../../pack]\n");
    test_write("a/b/c/plugin/op.c", test_format("#include \"%s\"\n", absolute));
    test_write("pack", "data");
    test_write(absolute, "header");
    int pack = file_of("", 0);
    const char *hash = oph_get_str(GOOD(pack_folder("a/b/c/plugin", pack)).map, "hash");
    test_remove_tree("far");

    GOOD(read_pack(pack));
    const char *version = test_format("cache/versions/%s", hash);
    ck_assert_str_eq(test_read(test_format("%s/files/pack", version), NULL), "data");
    ck_assert_str_eq(test_read(test_format("%s/files/.ophost-root%s", version, absolute), NULL),
                     "header");
    /* The pack, the files and the note of their size. */
    ck_assert(count_entries(version) == 3 && access("far", F_OK) != 0);
}

static ino_t inode_of(const char *path)
{
    struct stat about;
    REQUIRE(stat(path, &about) == 0, "%s: %m", path);
    return about.st_ino;
}

TEST(a_stored_pack_is_replaced_only_by_another)
{
    int first = GOOD(read_text("library: a\n" ANSWER_OP)).fd;
    int second = GOOD(read_text("library: b\n" ANSWER_OP)).fd;
    const char *path = "state/plugins/a.pack";
    GOOD(store_pack(first, path));
    ck_assert(test_files_equal(path, path_of(first)));
    ino_t inode = inode_of(path);
    GOOD(store_pack(first, path));
    ck_assert(inode_of(path) == inode);

    test_write("state/plugins/.ophost-draft-of-a-killed-builder", "OPH");
    GOOD(store_pack(second, path));
    ck_assert(test_files_equal(path, path_of(second)) && inode_of(path) != inode);
    ck_assert(test_files_equal("state/plugins/a.pack.before", path_of(first)));
    ck_assert_uint_eq(count_entries("state/plugins"), 2);
}

TEST(a_store_that_is_killed_leaves_a_whole_pack)
{
    write_plugin(MANIFEST, NULL);
    int packs[2];
    for (size_t i = 0; i < COUNT(packs); i++) {
        test_write("t", test_format("%500000zu", i));
        packs[i] = GOOD(read_folder("plugin")).fd;
    }
    GOOD(store_pack(packs[0], "state/pack"));
    uint64_t seed = 3;
    for (int i = 0; i < 30; i++) {
        OPH_WRITER(request);
        oph_put_str(&request, "destination", test_path("state/pack"));
        int other = packs[test_files_equal("state/pack", path_of(packs[0]))];
        struct running builder = builder_start(&request, "store", other);
        usleep((useconds_t)(test_random(&seed) % 6000));
        kill(builder.pid, SIGKILL);
        test_wait(builder.pid);
        ck_assert(test_files_equal("state/pack", path_of(packs[0])) ||
                  test_files_equal("state/pack", path_of(packs[1])));
    }
    GOOD(store_pack(packs[1], "state/pack"));
    GOOD(store_pack(packs[0], "state/pack"));
    ck_assert(test_files_equal("state/pack.before", path_of(packs[1])));
    ck_assert_uint_eq(count_entries("state"), 2);
}
