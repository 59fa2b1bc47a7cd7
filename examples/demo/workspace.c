/* The demo's own copy of the example plugin, so that its edits leave the original alone. */
#include "demo.h"

#include "protocol/files.h"

#include <errno.h>
#include <ftw.h>

#define ORIGINAL EXAMPLES_DIR "/plugins/cosine"
#define STATEMENT "return cosine;"

static char root[PATH_MAX], plugin[PATH_MAX];

/* The caller frees it. */
static char *read_text(const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t capacity = 0;
    CHECK(file && getdelim(&text, &capacity, '\0', file) > 0, "cannot read %s", path);
    fclose(file);
    return text;
}

/* As an editor saves: under a hidden name, and then by rename. */
static void save(const char *name, const char *text)
{
    char draft[PATH_MAX], path[PATH_MAX];
    oph_error err;
    CHECK_OK(oph_path_join(draft, plugin, ".draft", &err));
    CHECK_OK(oph_path_join(path, plugin, name, &err));
    FILE *file = fopen(draft, "we");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0 && rename(draft, path) == 0,
          "cannot write %s: %s", path, strerror(errno));
}

void workspace_edit(const char *statement)
{
    OPH_AUTO_FREE char *source = read_text(ORIGINAL "/cosine.c"), *edited = NULL;
    const char *place = strstr(source, STATEMENT);
    CHECK(place, "%s/cosine.c has no \"%s\" to edit", ORIGINAL, STATEMENT);
    CHECK(asprintf(&edited, "%.*s%s%s", (int)(place - source), source, statement,
                   place + strlen(STATEMENT)) >= 0,
          "out of memory");
    save("cosine.c", edited);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_root(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *workspace_open(void)
{
    const char *temporary = getenv("TMPDIR");
    oph_error err;
    CHECK_OK(oph_path_join(root, temporary && *temporary ? temporary : "/tmp", "ophost-demo-XXXXXX",
                           &err));
    CHECK(mkdtemp(root), "cannot make %s: %s", root, strerror(errno));
    atexit(remove_root);

    /* With an empty cache every edit is really compiled, and nothing is left behind. */
    char cache[PATH_MAX];
    CHECK_OK(oph_path_join(cache, root, "cache", &err));
    setenv("OPHOST_CACHE", cache, 1);

    CHECK_OK(oph_path_join(plugin, root, "cosine", &err));
    CHECK_OK(oph_make_folders(plugin, &err));
    OPH_AUTO_FREE char *manifest = read_text(ORIGINAL "/" OPH_MANIFEST_NAME);
    save(OPH_MANIFEST_NAME, manifest);
    workspace_edit(STATEMENT);
    return plugin;
}
