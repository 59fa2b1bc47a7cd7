/* examples/kubernetes, with the test doing what the kubelet would. */
#include "image.h"
#include "workload.h"

#include <signal.h>
#include <sys/mount.h>
#include <yaml.h>

/* Scalars stay strings. */
static json_t *json_of(yaml_document_t *document, int index)
{
    const yaml_node_t *node = yaml_document_get_node(document, index);
    if (node->type == YAML_SCALAR_NODE)
        return json_string((const char *)node->data.scalar.value);
    json_t *json = node->type == YAML_SEQUENCE_NODE ? json_array() : json_object();
    if (json_is_array(json)) {
        for (int *at = node->data.sequence.items.start; at < node->data.sequence.items.top; at++)
            json_array_append_new(json, json_of(document, *at));
        return json;
    }
    for (yaml_node_pair_t *at = node->data.mapping.pairs.start; at < node->data.mapping.pairs.top;
         at++) {
        json_auto_t *key = json_of(document, at->key);
        json_object_set_new(json, json_string_value(key), json_of(document, at->value));
    }
    return json;
}

static json_t *read_example(const char *name)
{
    size_t size;
    char *text = test_read(test_format(TEST_SOURCE_DIR "/examples/kubernetes/%s", name), &size);
    yaml_parser_t parser;
    yaml_document_t document;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (unsigned char *)text, size);
    REQUIRE(yaml_parser_load(&parser, &document), "%s: %s", name, parser.problem);
    json_auto_t *json = json_of(&document, 1);
    yaml_document_delete(&document);
    yaml_parser_delete(&parser);
    return test_parse(json_dumps(json, 0));
}

/* Follows a path like "spec/containers/0". NULL if it leads nowhere. */
static json_t *get(json_t *json, const char *path)
{
    char *rest = test_format("%s", path);
    for (const char *step; (step = strsep(&rest, "/"));)
        json = json_is_array(json) ? json_array_get(json, strtoul(step, NULL, 10))
                                   : json_object_get(json, step);
    return json;
}

static const char *text(json_t *json, const char *path)
{
    const char *value = json_string_value(get(json, path));
    REQUIRE(value, "there is no %s", path);
    return value;
}

static unsigned id(json_t *json, const char *path)
{
    return (unsigned)strtoul(text(json, path), NULL, 10);
}

/* Writes a new hidden folder, swaps ..data to it, and removes the old one. A key may have a folder
 * in front, as with `items`. */
static void project(const char *folder, json_t *data)
{
    static int generation;
    const char *key, *name = test_format("..2026_01_01_00_00_00.%d", ++generation);
    json_t *value;
    json_object_foreach (data, key, value)
        test_write(test_format("%s/%s/%s", folder, name, key), json_string_value(value));
    const char *draft = test_format("%s/..data_tmp", folder);
    REQUIRE(symlink(name, draft) == 0 && rename(draft, test_format("%s/..data", folder)) == 0,
            "cannot swap ..data: %m");
    json_object_foreach (data, key, value) {
        const char *top = test_format("%.*s", (int)strcspn(key, "/"), key);
        const char *link = test_format("%s/%s", folder, top);
        REQUIRE(access(link, F_OK) == 0 || symlink(test_format("..data/%s", top), link) == 0,
                "%s: %m", link);
    }
    test_remove_tree(test_format("%s/..2026_01_01_00_00_00.%d", folder, generation - 1));
}

struct pod {
    json_t *spec, *config_map, *sidecar, *service;
};

static struct pod read_pod(void)
{
    json_t *spec = get(read_example("deployment.yaml"), "spec/template/spec");
    return (struct pod){spec, read_example("plugin.yaml"), get(spec, "initContainers/0"),
                        get(spec, "containers/0")};
}

static void make_volumes(struct pod pod)
{
    size_t i;
    json_t *volume;
    json_array_foreach (get(pod.spec, "volumes"), i, volume) {
        const char *folder = box_volume(test_format("volumes/%s", text(volume, "name")), 0,
                                        id(pod.spec, "securityContext/fsGroup"), 02777);
        if (get(volume, "emptyDir"))
            continue;
        ck_assert_str_eq(text(volume, "configMap/name"), text(pod.config_map, "metadata/name"));
        project(folder, get(pod.config_map, "data"));
    }
}

static struct box box_of(struct pod pod, json_t *container)
{
    struct box box = image_box();
    box.user = id(container, "securityContext/runAsUser");
    box.group = id(container, "securityContext/runAsGroup");
    box.extra_group = id(pod.spec, "securityContext/fsGroup");
    size_t i;
    json_t *entry;
    json_array_foreach (get(container, "env"), i, entry)
        box_setenv(&box, test_format("%s=%s", text(entry, "name"), text(entry, "value")));
    json_array_foreach (get(container, "volumeMounts"), i, entry)
        box_mount(&box, test_format("volumes/%s", text(entry, "name")), text(entry, "mountPath"),
                  get(entry, "readOnly") ? MS_RDONLY : 0);
    return box;
}

static pid_t start(struct pod pod, json_t *container, const char *log)
{
    struct box box = box_of(pod, container);
    box.log = log;
    const json_t *command = get(container, "command") ?: image_list("ENTRYPOINT ");
    return box_spawn(&box, join_words(command, get(container, "args")));
}

static bool passes(struct pod pod, const char *probe)
{
    const json_t *command = get(pod.sidecar, test_format("%sProbe/exec/command", probe));
    REQUIRE(command, "there is no %s probe", probe);
    return box_run(box_of(pod, pod.sidecar), join_words(command, NULL)).status == 0;
}

/* Changes the op's formula, which is `values[i] * (float)factor` in the example. */
static void edit(struct pod pod, const char *formula)
{
    json_t *data = get(pod.config_map, "data");
    const char *source = text(read_example("plugin.yaml"), "data/scale.c");
    const char *at = strstr(source, "values[i] * ");
    REQUIRE(at, "the example has changed");
    json_object_set_new(
        data, "scale.c",
        json_string(test_format("%.*s%s%s", (int)(at - source), source, formula, at)));
}

static void apply(struct pod pod, const char *formula)
{
    edit(pod, formula);
    project("volumes/scale", get(pod.config_map, "data"));
}

static int scale(oph_op *op)
{
    float value = 3, result = 0;
    oph_tensor x = oph_tensor_wrap(&value, OPH_FLOAT32, SHAPE(1));
    oph_tensor y = oph_tensor_wrap(&result, OPH_FLOAT32, SHAPE(1));
    oph_error err;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err));
    return (int)result;
}

static void follow_the_config_map(void)
{
    oph_connection *connection = workload_connect();
    oph_op *op = test_bind(connection, "scale");
    ck_assert_int_eq(scale(op), 6);
    oph_error err;
    REQUIRE_ERROR(oph_define(connection, workload_manifest("1"), NULL, &err), OPH_INVALID_ARGUMENT,
                  "read-only");
    guest_yield();
    WAIT_UNTIL(scale(op) == 106);
    guest_yield();
    ck_assert_int_eq(scale(op), 106);
    guest_yield();
    WAIT_UNTIL(scale(op) == 6);
}

TEST(the_pod_serves_and_a_version_rolls_out_and_back)
{
    if (!box_prepare())
        return;
    struct pod pod = read_pod();
    make_volumes(pod);
    REQUIRE(!passes(pod, "startup"), "it has started with no daemon");
    pid_t daemon = start(pod, pod.sidecar, "daemon.log");
    WAIT_UNTIL(passes(pod, "startup"));
    pid_t service = start(pod, pod.service, "service.log");
    WAIT_UNTIL(strstr(test_read("service.log", NULL), "following the events"));
    struct box box = box_of(pod, pod.service);
    struct guest client = guest_start(&box, follow_the_config_map);

    apply(pod, "100 + ");
    guest_resume(client);
    apply(pod, "misspelt + ");
    WAIT_UNTIL(strstr(test_read("service.log", NULL), "build_failed scale 1.0.0+"));
    REQUIRE(passes(pod, "readiness") && passes(pod, "liveness"), "a broken edit fails a probe");

    /* The volumes outlast the container, and with them the last good version. */
    test_daemon_stop(daemon, SIGKILL);
    ck_assert_int_eq(test_wait(service), 1);
    REQUIRE(!passes(pod, "readiness") && !passes(pod, "liveness"), "a dead daemon passes a probe");
    daemon = start(pod, pod.sidecar, "daemon.log");
    WAIT_UNTIL(passes(pod, "startup"));
    guest_resume(client);

    apply(pod, "");
    guest_finish(client);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
}

TEST(a_new_pod_with_a_broken_plugin_starts_once_it_is_mended)
{
    if (!box_prepare())
        return;
    struct pod pod = read_pod();
    edit(pod, "misspelt + ");
    make_volumes(pod);
    start(pod, pod.sidecar, "daemon.log");
    await_log("misspelt");
    struct test_run run = BOX_RUN(box_of(pod, pod.sidecar), "ophost", "status");
    REQUIRE_CONTAINS(run.out, "misspelt");
    REQUIRE(!passes(pod, "startup"), "it has started");
    apply(pod, "");
    WAIT_UNTIL(passes(pod, "startup"));
}

TEST(one_config_map_may_hold_a_folder_of_plugins)
{
    json_auto_t *data = json_pack("{s:s}", "work/ophost.yaml", workload_manifest("1"));
    project("ops", data);
    START_DAEMON("--plugins", "ops", "--strict");
    oph_connection *connection = test_connect();
    oph_op *number = test_bind(connection, "number");
    ck_assert_int_eq(test_result(number, 0), 1);

    json_t *example = get(read_example("plugin.yaml"), "data");
    json_object_set_new(data, "work/ophost.yaml", json_string(workload_manifest("2")));
    json_object_set(data, "scale/ophost.yaml", get(example, "ophost.yaml"));
    json_object_set(data, "scale/scale.c", get(example, "scale.c"));
    project("ops", data);
    WAIT_UNTIL(test_result(number, 0) == 2);
    await_log("loaded scale");
    ck_assert_int_eq(scale(test_bind(connection, "scale")), 6);
    /* With the bundled one, and none for the hidden folders. */
    ck_assert_int_eq(json_array_size(get(test_status(connection), "plugins")), 3);
}
