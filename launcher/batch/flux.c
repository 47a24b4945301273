/* Flux. A batch job or an allocation is a Flux instance of the user's own, with a broker on each
 * host. Its resource set names the hosts and their cores, and one `flux exec` starts the agents as
 * children of those brokers. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/batch/tasks.h"

/* Each host once. Only test instances have several brokers on one, and those share its cores. */
struct instance {
    struct strings hosts;
    struct broker {
        int rank;
        size_t cores;
    } * brokers;
};

/* FLUX_URI is also set in a task of `flux run`, which has only its own cores; under `flux proxy`;
 * for a site's instance, which spans the cluster; and by an instance that has ended. */
static bool is_present(const struct strings *env)
{
    const char *socket = after_prefix(env_get(env, "FLUX_URI") ?: "", "local://");
    struct stat info;
    return socket && !env_get(env, "FLUX_JOB_ID") && !env_get(env, "FLUX_PROXY_REMOTE") &&
           stat(socket, &info) == 0 && info.st_uid == geteuid();
}

static hwloc_bitmap_t read_ids(json_object *object, const char *key)
{
    hwloc_bitmap_t ids = must(hwloc_bitmap_alloc());
    if (hwloc_bitmap_list_sscanf(ids, pin_get_text(object, key, NULL)) < 0 ||
        hwloc_bitmap_weight(ids) < 0 || hwloc_bitmap_last(ids) > JOB_MAX_RANKS)
        hwloc_bitmap_zero(ids);
    return ids;
}

static int by_rank(const void *one, const void *other)
{
    return PIN_COMPARE(((const struct broker *)one)->rank, ((const struct broker *)other)->rank);
}

/* From entries such as {"rank": "0-2", "children": {"core": "0-11"}}. The caller frees them. */
static struct broker *read_brokers(json_object *execution, size_t *count)
{
    struct broker *brokers = NULL;
    *count = 0;
    for (size_t i = 0; i < pin_get_length(execution, "R_lite", NULL); i++) {
        json_object *entry = pin_get_item(execution, "R_lite", i);
        hwloc_bitmap_t ranks = read_ids(entry, "rank");
        hwloc_bitmap_t cores = read_ids(pin_get(entry, "children"), "core");
        PIN_FOREACH (rank, ranks) {
            brokers = xgrow(brokers, *count, sizeof *brokers);
            brokers[(*count)++] = (struct broker){rank, (size_t)hwloc_bitmap_weight(cores)};
        }
        hwloc_bitmap_free(ranks);
        hwloc_bitmap_free(cores);
    }
    if (brokers)
        qsort(brokers, *count, sizeof *brokers, by_rank);
    return brokers;
}

/* The node list names the brokers' hosts in the order of their ranks (Flux's RFC 20). */
static void read_resource_set(struct instance *instance, json_object *execution)
{
    struct host_names known = {0};
    struct host_list list = {0};
    for (size_t i = 0; i < pin_get_length(execution, "nodelist", NULL); i++) {
        const char *names = json_object_get_string(pin_get_item(execution, "nodelist", i));
        host_list_read(&list, &known, names ?: "", &(struct pin_error){0});
    }
    size_t count;
    struct broker *brokers = read_brokers(execution, &count);
    if (brokers && count == list.count) {
        instance->hosts = strings_copy(&known.names);
        instance->brokers = xcalloc(known.names.count, sizeof *instance->brokers);
        for (size_t i = count; i-- > 0;)
            instance->brokers[list.entries[i].host] = brokers[i];
    }
    free(brokers);
    host_list_clear(&list);
    host_names_clear(&known);
}

/* It asks once. There are no hosts if that failed. */
static const struct instance *find_instance(const struct strings *env)
{
    static struct instance instance;
    static bool asked;
    if (asked)
        return &instance;
    asked = true;
    char *argv[] = {batch_find_command(env, "", "flux"), (char *)"kvs", (char *)"get",
                    (char *)"resource.R", NULL};
    char *text = argv[0] ? batch_output_of(argv, env->items) : NULL;
    json_object *set = text ? pin_json_parse(text, strlen(trim(text)), NULL) : NULL;
    read_resource_set(&instance, pin_get(set, "execution"));
    json_object_put(set);
    free(text);
    free(argv[0]);
    return &instance;
}

static int read_hosts(struct allocation *allocation, const char *uri, struct pin_error *err)
{
    (void)uri;
    const struct instance *instance = find_instance(allocation->env);
    for (size_t i = 0; i < instance->hosts.count; i++) {
        struct host_entry entry = {.slots = instance->brokers[i].cores};
        if (entry.slots && host_list_add(allocation->list, allocation->known,
                                         instance->hosts.items[i], entry, err) < 0)
            return -1;
    }
    if (allocation->list->count)
        return 0;
    return refuse(err, "'flux kvs get resource.R' names no cores; put flux in PATH, or if this "
                       "shell is in no allocation, unset FLUX_URI");
}

static bool lacks_host(const struct strings *hosts, const struct strings *env)
{
    return is_present(env) && tasks_lack_host(hosts, env);
}

/* A task gets the command's environment, but its host's GPUs are named in its broker's. */
static const char take_gpus[] =
    "exec env $(tr '\\0' '\\n' </proc/$PPID/environ | "
    "grep -Ex '([A-Z]+_VISIBLE_DEVICES|ZE_AFFINITY_MASK)=[[:alnum:],./-]*') \"$@\"";

static const struct cure cures[] = {
    {"No route to host", "its broker is down; see 'flux overlay status', and name other hosts",
     false},
    {"", "check that 'flux exec' can start a program there", false}};

static void *find_flux(struct event_base *base, const struct start_settings *settings)
{
    (void)base, (void)settings;
    struct strings env = env_copy_own();
    char *flux = batch_find_command(&env, "", "flux");
    strings_clear(&env);
    return flux;
}

/* "--rank=1-3,5", for the caller to free. */
static char *rank_option(const struct instance *instance, const struct strings *hosts)
{
    hwloc_bitmap_t ranks = must(hwloc_bitmap_alloc());
    for (size_t i = 0; i < hosts->count; i++) {
        long index = tasks_find_host(&instance->hosts, hosts->items[i]);
        if (index >= 0)
            hwloc_bitmap_set(ranks, (unsigned)instance->brokers[index].rank);
    }
    char *list = NULL;
    hwloc_bitmap_list_asprintf(&list, ranks);
    char *option = xformat("--rank=%s", (char *)must(list));
    free(list);
    hwloc_bitmap_free(ranks);
    return option;
}

static struct shell_command exec_command(void *flux, const struct strings *hosts)
{
    struct shell_command command = {.keeps_words = true, .env = tasks_env(), .cures = cures};
    char *ranks = rank_option(find_instance(&command.env), hosts);
    const char *words[] = {flux,      "exec", "--noinput", "--dir=/", ranks,
                           "/bin/sh", "-c",   take_gpus,   "sh"};
    for (size_t i = 0; i < PIN_COUNT(words); i++)
        strings_add(&command.argv, words[i]);
    free(ranks);
    return command;
}

static const struct batch_starter starter = {.name = "Flux",
                                             .create = find_flux,
                                             .destroy = free,
                                             .step = exec_command,
                                             .is_optional = true};

const struct batch_system flux_system = {
    .mca_components = "flux",
    .host_lists = {"FLUX_URI"},
    .read_hosts = read_hosts,
    .is_present = is_present,
    .host_variables = "FLUX_URI",
    .starter = &starter,
    .job_id = "FLUX_JOB_ID",
    .starter_needs = "FLUX_URI",
    .lacks_host = lacks_host,
};
