/* Edits, breaks, mends and crashes the example op under traffic, and says what the caller saw. */
#include "traffic.h"

#include <jansson.h>
#include <math.h>

#define PATIENCE_S 60
#define DETAIL "           "

struct story {
    oph_connection *host;
    struct seen before, now; /* at the start of this step, and at the last look */
    uint64_t start_ns;
};

static void begin_step(struct story *story, const char *name, const char *action)
{
    printf("   %-7s %s\n", name, action);
    story->before = story->now;
    story->start_ns = oph_now_ns();
}

static void look(struct story *story, const char *awaited)
{
    CHECK(oph_now_ns() - story->start_ns < PATIENCE_S * OPH_SECOND, "waited %d s for %s",
          PATIENCE_S, awaited);
    traffic_look(&story->now);
}

static void end_step(const struct story *story, double score, long expected_failures)
{
    const struct seen *now = &story->now;
    long failures = now->failures - story->before.failures;
    printf(DETAIL "-> %s %.8s scores %.2f; %ld calls, %ld failed\n",
           oph_streq(now->version, story->before.version) ? "still version" : "new version",
           now->version, now->score, now->calls - story->before.calls, failures);
    CHECK(failures == expected_failures, "%ld calls failed, not %ld: %s", failures,
          expected_failures, now->error.message);
    CHECK(fabs(now->score - score) < 1e-5 * score, "the score should be %g", score);
}

/* The error of the plugin's newest edit, or NULL. The caller frees it. */
static char *build_error(oph_connection *host)
{
    OPH_AUTO_FREE char *text = NULL;
    oph_error err;
    CHECK_OK(oph_describe(host, "cosine_scores", &text, &err));
    json_auto_t *description = json_loads(text, 0, NULL);
    CHECK(description, "the description is not JSON: %s", text);
    const char *message = json_string_value(json_object_get(description, "error"));
    return message ? strdup(message) : NULL;
}

static void edit(struct story *story, const char *name, const char *statement, double score)
{
    begin_step(story, name, statement);
    workspace_edit(statement);
    while (oph_streq(story->now.version, story->before.version))
        look(story, "the new version");
    end_step(story, score, 0);
    OPH_AUTO_FREE char *error = build_error(story->host);
    CHECK(!error, "a good edit has the error: %s", error);
}

static void break_the_build(struct story *story, const char *statement)
{
    begin_step(story, "break", statement);
    workspace_edit(statement);
    OPH_AUTO_FREE char *error = NULL;
    while (!(error = build_error(story->host)))
        look(story, "the compiler's error");
    const char *line = strstr(error, "cosine.c:");
    while (line && !memmem(line, strcspn(line, "\n"), "error", strlen("error")))
        line = strstr(line + 1, "cosine.c:");
    CHECK(line, "the error has no line from the compiler: %s", error);
    printf(DETAIL "-> %.*s\n", (int)strcspn(line, "\n"), line);

    traffic_look(&story->now);
    for (long calls = story->now.calls; story->now.calls < calls + 2;)
        look(story, "a call after the error");
    end_step(story, story->before.score, 0);
    CHECK(oph_streq(story->now.version, story->before.version), "a broken edit is serving");
}

static void crash(struct story *story)
{
    begin_step(story, "crash", "the caller sends one vector of zeros");
    traffic_send_zeros();
    while (story->now.failures == story->before.failures || story->now.calls_since_failure == 0)
        look(story, "the crash and a call after it");
    const oph_error *error = &story->now.error;
    printf(DETAIL "-> %s: %.*s\n", oph_status_name(error->status),
           (int)strcspn(error->message, "\n"), error->message);
    CHECK(error->status == OPH_OP_CRASHED, "that is not a crash");
    CHECK(strstr(error->message, "cosine_scores") && strstr(error->message, story->before.version),
          "the error does not name the op and its version");
    end_step(story, story->before.score, 1);
}

void show_reloads(oph_connection *host, const oph_tensor *embeddings)
{
    printf("\n3. A thread scores A against B without pause, while cosine.c is edited and saved.\n"
           "   The daemon's own log, which starts with \"ophostd:\", goes to standard error.\n\n");
    struct story story = {.host = host};
    traffic_start(host, embeddings);
    traffic_look(&story.now);
    double cosine = story.now.score;
    printf("   start   return cosine;\n" DETAIL "-> version %.8s scores %.2f\n", story.now.version,
           cosine);

    edit(&story, "edit", "return 100 * cosine;", 100 * cosine);
    break_the_build(&story, "return 1 - cosnie;");
    edit(&story, "mend", "return 1 - cosine;", 1 - cosine);
    edit(&story, "bug", "return lengths ? cosine : *(volatile double *)NULL;", cosine);
    crash(&story);

    traffic_stop();
    traffic_look(&story.now);
    CHECK(story.now.failures == 1, "a later call failed: %s", story.now.error.message);
    printf("\nOf %ld calls, only the one that crashed failed, and the very next one worked.\n",
           story.now.calls);
}
