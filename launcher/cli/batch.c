#include "launcher/cli/batch.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/cli/qstat.h"
#include "launcher/reach/site.h"
#include "launcher/util/lines.h"
#include "launcher/util/value.h"

struct allocation {
    struct host_list *list;
    struct host_names *known;
    const struct strings *env;
};

static int read_pbs(struct allocation *allocation, const char *path, struct pin_error *err)
{
    return host_list_read_file(allocation->list, allocation->known, path, err);
}

/* Sets the entries' slots from a list such as "2(x2),1". False unless it has one for each. */
static bool scan_slurm_counts(const char *at, struct host_list *list)
{
    for (size_t done = 0, slots;; at++) {
        size_t repeats = 1;
        if (!scan_number(&at, JOB_MAX_RANKS, &slots) || !slots)
            return false;
        if (after_prefix(at, "(x")) {
            at += 2;
            if (!scan_number(&at, JOB_MAX_HOSTS, &repeats) || *at++ != ')')
                return false;
        }
        if (repeats > list->count - done)
            return false;
        while (repeats--)
            list->entries[done++].slots = slots;
        if (*at != ',')
            return !*at && done == list->count;
    }
}

static int read_slurm(struct allocation *allocation, const char *hosts, struct pin_error *err)
{
    const char *tasks = env_get(allocation->env, "SLURM_TASKS_PER_NODE");
    const char *step = env_get(allocation->env, "SLURM_STEP_NODELIST");
    if (host_list_read(allocation->list, allocation->known, hosts, err) < 0)
        return -1;
    if (!tasks || !*tasks || scan_slurm_counts(tasks, allocation->list))
        return 0;
    if (step && step != hosts) { /* srun rewrites the counts for the hosts of its step */
        host_list_clear(allocation->list);
        return read_slurm(allocation, step, err);
    }
    return refuse(err,
                  "SLURM_TASKS_PER_NODE='%.60s' does not give a count, as in 2(x2),1, for each of "
                  "the %zu hosts; correct it, or name the hosts with -hosts",
                  tasks, allocation->list->count);
}

static int add_counted(struct allocation *allocation, const char *name, const char *count,
                       struct pin_error *err)
{
    struct host_entry entry = {0};
    if (!count || read_count(count, JOB_MAX_RANKS, &entry.slots, err) < 0)
        return refuse(err, "a number of slots must follow '%.60s'", name);
    return host_list_add(allocation->list, allocation->known, name, entry, err);
}

static int read_lsf(struct allocation *allocation, const char *text, struct pin_error *err)
{
    struct strings words = split_words(text);
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i += 2)
        result = add_counted(allocation, words.items[i], words.items[i + 1], err);
    strings_clear(&words);
    return result;
}

static int read_grid_engine_line(void *context, char *line, size_t number, struct pin_error *err)
{
    (void)number;
    struct strings words = split_words(line); /* host, slots, queue, processors */
    int result = add_counted(context, words.items[0], words.items[1], err);
    strings_clear(&words);
    return result;
}

static int read_grid_engine(struct allocation *allocation, const char *path, struct pin_error *err)
{
    if (lines_read(path, read_grid_engine_line, allocation, err) < 0)
        return -1;
    return allocation->list->count ? 0 : refuse(err, "%.200s names no host; use -hosts", path);
}

static const struct system {
    const char *variable;
    int (*read)(struct allocation *allocation, const char *value, struct pin_error *err);
    const char *components;
} systems[] = {
    {"PBS_NODEFILE", read_pbs, "tm pbs"},
    {"SLURM_JOB_NODELIST", read_slurm, "slurm"},
    {"SLURM_NODELIST", read_slurm, "slurm"},
    {"LSB_MCPU_HOSTS", read_lsf, "lsf"},
    {"PE_HOSTFILE", read_grid_engine, "gridengine"},
};

static const struct system *find_system(const struct strings *env)
{
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (*(env_get(env, systems[i].variable) ?: ""))
            return &systems[i];
    }
    return NULL;
}

const char *batch_components(const struct strings *env)
{
    const struct system *system = find_system(env);
    return system ? system->components : NULL;
}

int batch_read_hosts(struct host_list *list, struct host_names *known, const struct strings *env,
                     struct pin_error *err)
{
    const struct system *system = find_system(env);
    struct allocation allocation = {list, known, env};
    if (system && system->read(&allocation, env_get(env, system->variable), err) < 0)
        return refuse(err, "%s: %s", system->variable, err->text);
    return 0;
}

static size_t count_in(const struct strings *env, const char *name)
{
    size_t count;
    return read_count(env_get(env, name) ?: "", PIN_MAX_CPUS, &count, NULL) == 0 ? count : 1;
}

/* OpenPBS's node file counts ranks, and its NCPUS is a rank's or a whole chunk's. So they give
 * only lower bounds, which stand if its server does not answer. */
static void count_chunks(size_t cpus[], const struct strings *names, const struct strings *env)
{
    const struct chunks *chunks = qstat_chunks(env);
    size_t least = count_in(env, "NCPUS");
    for (size_t host = 0; host < names->count; host++) {
        size_t sum = 0;
        for (size_t i = 0; cpus[host] && i < chunks->hosts.count; i++)
            sum += site_same_host(chunks->hosts.items[i], names->items[host]) ? chunks->cpus[i] : 0;
        if (cpus[host])
            cpus[host] = sum ?: MAX(cpus[host], least);
    }
}

int batch_read_cpus(size_t **cpus, struct host_names *known, const struct strings *env,
                    struct pin_error *err)
{
    struct host_list list = {0};
    /* Where LSF binds a job, a slot is any number of CPUs, and the mask says which. */
    int result = env_get(env, "LSB_BIND_CPU_LIST") ? 0 : batch_read_hosts(&list, known, env, err);
    *cpus = result == 0 && list.count ? xcalloc(known->names.count, sizeof **cpus) : NULL;
    if (*cpus) {
        const char *slurm = env_get(env, "SLURM_JOB_CPUS_PER_NODE");
        size_t per_slot =
            slurm && scan_slurm_counts(slurm, &list) ? 1 : count_in(env, "SLURM_CPUS_PER_TASK");
        for (size_t i = 0; i < list.count; i++)
            (*cpus)[list.entries[i].host] += MAX(list.entries[i].slots, 1) * per_slot;
        if (env_get(env, "NCPUS"))
            count_chunks(*cpus, &known->names, env);
    }
    host_list_clear(&list);
    return result;
}

size_t batch_made_up_threads(const struct strings *env)
{
    size_t threads = count_in(env, "OMP_NUM_THREADS");
    if (!env_get(env, "PBS_NODEFILE") || threads == 1 || threads != count_in(env, "NCPUS"))
        return 0;
    /* With ompthreads in the request, both variables are that. */
    const struct chunks *chunks = qstat_chunks(env);
    return chunks->hosts.count > 0 && chunks->cpus[0] > threads ? 0 : threads;
}

bool batch_slurm_lacks(const struct strings *hosts, const struct strings *env)
{
    const char *allocated = env_get(env, "SLURM_JOB_NODELIST");
    struct host_names known = {0};
    struct host_list list = {0};
    struct pin_error err;
    bool lacks = false;
    if (allocated && host_list_read(&list, &known, allocated, &err) == 0) {
        size_t count = known.names.count;
        for (size_t i = 0, host; i < hosts->count && !lacks; i++)
            lacks = !host_is_here(hosts->items[i]) &&
                    (host_names_add(&known, hosts->items[i], &host, &err) < 0 || host >= count);
    }
    host_list_clear(&list);
    host_names_clear(&known);
    return lacks;
}
