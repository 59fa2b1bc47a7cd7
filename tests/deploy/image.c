/* As much of a Dockerfile's syntax as ours uses. */
#include "image.h"

#include "support/daemon.h"

static const char *find(const char *start, bool wants_last)
{
    char *text = test_read(TEST_SOURCE_DIR "/Dockerfile", NULL);
    for (char *at = text; (at = strstr(at, "\\\n"));)
        at[0] = at[1] = ' ';
    const char *found = NULL;
    for (const char *line; (line = strsep(&text, "\n"));)
        if (strncmp(line, start, strlen(start)) == 0 && (wants_last || !found))
            found = line + strlen(start);
    REQUIRE(found, "the Dockerfile has no %s", start);
    return found;
}

const char *image_first(const char *start)
{
    return find(start, false);
}

const char *image_last(const char *start)
{
    return find(start, true);
}

json_t *image_list(const char *start)
{
    const char *list = strchr(image_last(start), '[');
    REQUIRE(list, "%s is not in the form that runs no shell", start);
    return test_parse(strdup(list));
}

struct box image_box(void)
{
    char *end;
    struct box box = {.user = (uid_t)strtoul(image_last("USER "), &end, 10)};
    box.group = *end == ':' ? (gid_t)strtoul(end + 1, NULL, 10) : 0;
    REQUIRE(box.user && box.group, "the image's user and group must be numbers, and not root");
    for (const char **at = join_words(split_words(image_last("ENV ")), NULL); *at; at++)
        box_setenv(&box, *at);
    return box;
}

const char **join_words(const json_t *first, const json_t *second)
{
    size_t n_first = json_array_size(first), count = n_first + json_array_size(second);
    const char **words = (void *)test_format("%*s", (int)((count + 1) * sizeof *words), "");
    for (size_t i = 0; i <= count; i++)
        words[i] = json_string_value(i < n_first ? json_array_get(first, i)
                                                 : json_array_get(second, i - n_first));
    return words;
}

json_t *split_words(const char *text)
{
    json_t *words = test_parse(strdup("[]"));
    char *rest = test_format("%s", text);
    for (const char *word; (word = strsep(&rest, " \n"));)
        if (*word)
            json_array_append_new(words, json_string(word));
    return words;
}
