#include "launcher/batch/batch.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/batch/system.h"
#include "launcher/reach/child.h"

/* Sites set one system's variables under another, for old scripts. So each question goes to every
 * system, and the first that has an answer wins. Flux is first, as it also runs
 * inside the others' jobs. */
extern const struct batch_system flux_system, pbs_system, slurm_system, lsf_system,
    grid_engine_system;
static const struct batch_system *const systems[] = {&flux_system, &pbs_system, &slurm_system,
                                                     &lsf_system, &grid_engine_system};

static const char *value_of(const struct strings *env, const char *name)
{
    return name ? env_get(env, name) : NULL;
}

static bool is_present(const struct batch_system *system, const struct strings *env)
{
    return !system->is_present || system->is_present(env);
}

/* The system that names the job's hosts, and in which variable. */
static const struct batch_system *find_system(const struct strings *env, const char **variable)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        for (const char *const *name = systems[i]->host_lists; *name; name++) {
            *variable = *name;
            if (*(env_get(env, *name) ?: "") && is_present(systems[i], env))
                return systems[i];
        }
    }
    return NULL;
}

int batch_read_hosts(struct host_list *list, struct host_names *known, const struct strings *env,
                     struct pin_error *err)
{
    const char *variable;
    const struct batch_system *system = find_system(env, &variable);
    struct allocation allocation = {list, known, env};
    if (system && system->read_hosts(&allocation, env_get(env, variable), err) < 0)
        return refuse(err, "%s: %s", variable, err->text);
    return 0;
}

static size_t *count_cpus(struct allocation *allocation)
{
    const struct host_list *list = allocation->list;
    size_t *cpus = xcalloc(allocation->known->names.count, sizeof *cpus);
    for (size_t i = 0; i < list->count; i++)
        cpus[list->entries[i].host] += MAX(list->entries[i].slots, 1);
    for (size_t i = PIN_COUNT(systems); i-- > 0;) {
        if (systems[i]->count_cpus && !systems[i]->count_cpus(allocation, cpus)) {
            free(cpus);
            return NULL;
        }
    }
    return cpus;
}

int batch_read_cpus(size_t **cpus, struct host_names *known, const struct strings *env,
                    struct pin_error *err)
{
    struct host_list list = {0};
    int result = batch_read_hosts(&list, known, env, err);
    *cpus = result == 0 && list.count ? count_cpus(&(struct allocation){&list, known, env}) : NULL;
    host_list_clear(&list);
    return result;
}

const char *batch_mca_components(const struct strings *env)
{
    const char *variable;
    const struct batch_system *system = find_system(env, &variable);
    return system ? system->mca_components : NULL;
}

const char *batch_cpus_per_rank(const struct strings *env)
{
    const char *value = NULL;
    for (size_t i = 0; i < PIN_COUNT(systems) && !value; i++)
        value = value_of(env, systems[i]->cpus_per_rank);
    return value;
}

size_t batch_default_threads(const struct strings *env)
{
    size_t threads = 0;
    for (size_t i = 0; i < PIN_COUNT(systems) && !threads; i++)
        threads = systems[i]->default_threads ? systems[i]->default_threads(env) : 0;
    return threads;
}

struct slot_widths *batch_slot_widths(const struct strings *hosts, const struct strings *env,
                                      bool *asked)
{
    const char *variable;
    const struct batch_system *system = find_system(env, &variable);
    return system && system->slot_widths ? system->slot_widths(hosts, env, asked) : NULL;
}

bool batch_is_exclusive(const struct strings *env)
{
    const char *variable;
    const struct batch_system *system = find_system(env, &variable);
    return system && system->is_exclusive && system->is_exclusive(env);
}

static struct strings borrow_own_env(void)
{
    struct strings env = {environ, 0};
    while (environ && environ[env.count])
        env.count++;
    return env;
}

bool batch_is_inside(void)
{
    struct strings env = borrow_own_env();
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (value_of(&env, systems[i]->job_id))
            return true;
    }
    const char *variable;
    return find_system(&env, &variable);
}

const struct batch_starter *batch_find_starter(void)
{
    struct strings env = borrow_own_env();
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (systems[i]->starter && getenv(systems[i]->starter_needs) &&
            is_present(systems[i], &env))
            return systems[i]->starter;
    }
    return NULL;
}

bool batch_lacks_host(const struct strings *hosts, const struct strings *env)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (systems[i]->lacks_host && systems[i]->lacks_host(hosts, env))
            return true;
    }
    return false;
}

bool batch_is_host_variable(const char *name)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        const char *pattern = systems[i]->host_variables;
        if (pattern && fnmatch(pattern, name, FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

void batch_clean_agent_env(struct strings *env)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (systems[i]->default_threads && value_of(env, systems[i]->job_id))
            env_unset(env, "OMP_NUM_THREADS");
    }
}

void batch_set_rank(struct strings *env, int rank, size_t local_rank)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (systems[i]->rank && value_of(env, systems[i]->job_id)) {
            env_set(env, systems[i]->rank, "%d", rank);
            env_set(env, systems[i]->local_rank, "%zu", local_rank);
        }
    }
}

void batch_bind_gpus(struct strings *env, const struct strings *typed,
                     const struct batch_rank *rank)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (systems[i]->bind_gpus && value_of(env, systems[i]->job_id))
            systems[i]->bind_gpus(env, typed, rank);
    }
}

int allocation_add(struct allocation *allocation, const char *name, const char *slots,
                   struct pin_error *err)
{
    struct host_entry entry = {0};
    if (!slots || read_count(slots, JOB_MAX_RANKS, &entry.slots, err) < 0)
        return refuse(err, "a number of slots must follow '%.60s'", name);
    return host_list_add(allocation->list, allocation->known, name, entry, err);
}

size_t batch_count_in(const struct strings *env, const char *name)
{
    size_t count;
    return read_count(env_get(env, name) ?: "", PIN_MAX_CPUS, &count, NULL) == 0 ? count : 1;
}

char *batch_find_command(const struct strings *env, const char *more_folders, const char *name)
{
    char *folders = xformat("%s:%s:/usr/local/bin", env_get(env, "PATH") ?: "", more_folders);
    char *path = NULL;
    for (char *rest = folders, *folder; !path && (folder = strsep(&rest, ":"));) {
        path = xformat("%s/%s", folder, name);
        if (*folder != '/' || access(path, X_OK) < 0)
            replace_text(&path, NULL);
    }
    free(folders);
    return path;
}

char *batch_output_of(char **argv, char **envp)
{
    enum { TIMEOUT_MS = 5000 };
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        die("cannot ask the batch system");
    pid_t pid = child_run(argv, envp, -1, ends[1], -1);
    close(ends[1]);
    struct evbuffer *bytes = must(evbuffer_new());
    struct pollfd readable = {.fd = ends[0], .events = POLLIN};
    ssize_t got = 1;
    for (int64_t deadline = pin_now() + TIMEOUT_MS; got > 0;) {
        int64_t left = deadline - pin_now();
        if (left <= 0 || poll(&readable, 1, (int)left) <= 0)
            break;
        got = buffer_read(bytes, ends[0]);
    }
    close(ends[0]);
    child_end(pid);
    char *text = got == 0 ? must(strndup(buffer_bytes(bytes), evbuffer_get_length(bytes))) : NULL;
    evbuffer_free(bytes);
    return text;
}
