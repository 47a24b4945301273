#include "launcher/batch/pbs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* A job's PATH is often short, so this also searches the submitter's, and OpenPBS's own folder. */
char *pbs_find_command(const struct strings *env, const char *name)
{
    static const char key[] = "\nPBS_EXEC=";
    char conf[8192] = "\n";
    pin_read_text(AT_FDCWD, env_get(env, "PBS_CONF_FILE") ?: "/etc/pbs.conf", conf + 1,
                  sizeof conf - 1);
    const char *line = strstr(conf, key);
    const char *prefix = line ? line + strlen(key) : "/opt/pbs";
    char *folders = xformat("%s:%.*s/bin", env_get(env, "PBS_O_PATH") ?: "",
                            (int)strcspn(prefix, "\r\n"), prefix);
    char *path = batch_find_command(env, folders, name);
    free(folders);
    return path;
}

bool pbs_same_host(const char *one, const char *other)
{
    size_t length = MIN(strlen(one), strlen(other));
    return strncasecmp(one, other, length) == 0 && strchr(".", one[length]) &&
           strchr(".", other[length]);
}

static int read_hosts(struct allocation *allocation, const char *path, struct pin_error *err)
{
    return host_list_read_file(allocation->list, allocation->known, path, err);
}

static size_t cpus_of_host(const struct chunks *chunks, const char *host)
{
    size_t sum = 0;
    for (size_t i = 0; i < chunks->hosts.count; i++) {
        if (pbs_same_host(chunks->hosts.items[i], host))
            sum += chunks->items[i].cpus;
    }
    return sum;
}

/* OpenPBS's node file counts ranks, and its NCPUS is a rank's or a whole chunk's. So they give
 * only lower bounds, which are used if its server does not answer. */
static bool count_cpus(struct allocation *allocation, size_t cpus[])
{
    if (!env_get(allocation->env, "NCPUS"))
        return true;
    const struct strings *names = &allocation->known->names;
    const struct chunks *chunks = qstat_chunks(allocation->env);
    size_t least = batch_count_in(allocation->env, "NCPUS");
    for (size_t host = 0; host < names->count; host++) {
        if (cpus[host])
            cpus[host] = cpus_of_host(chunks, names->items[host]) ?: MAX(cpus[host], least);
    }
    return true;
}

static size_t width_of(const struct chunk *chunk)
{
    return chunk->threads ?: MAX(chunk->cpus / MAX(chunk->ranks, 1), 1);
}

static bool are_uneven(const struct chunks *chunks)
{
    size_t first = 0;
    for (size_t i = 0; i < chunks->hosts.count; i++) {
        if (chunks->items[i].ranks == 0)
            continue;
        first = first ?: width_of(&chunks->items[i]);
        if (width_of(&chunks->items[i]) != first)
            return true;
    }
    return false;
}

/* OpenPBS sets OMP_NUM_THREADS by the first chunk alone. Unless that has ompthreads, it tells each
 * of its ranks to use all its CPUs. */
static size_t default_threads(const struct strings *env)
{
    size_t threads = batch_count_in(env, "OMP_NUM_THREADS");
    if (!env_get(env, "PBS_NODEFILE") || !env_get(env, "NCPUS") ||
        !env_get(env, "OMP_NUM_THREADS") || threads != batch_count_in(env, "NCPUS"))
        return 0;
    const struct chunks *chunks = qstat_chunks(env);
    bool has_ompthreads = chunks->hosts.count > 0 && chunks->items->cpus > threads;
    return are_uneven(chunks) || (threads > 1 && !has_ompthreads) ? threads : 0;
}

static void add_slots(struct slot_widths *slots, const struct chunk *chunk)
{
    for (size_t i = 0; i < chunk->ranks && slots->count < PIN_MAX_HOST_RANKS; i++) {
        slots->widths = xgrow(slots->widths, slots->count, sizeof *slots->widths);
        slots->widths[slots->count++] = width_of(chunk);
    }
}

static struct slot_widths *slot_widths(const struct strings *hosts, const struct strings *env,
                                       bool *asked)
{
    const struct chunks *chunks = qstat_chunks(env);
    if (!are_uneven(chunks))
        return NULL;
    struct slot_widths *slots = xcalloc(hosts->count, sizeof *slots);
    for (size_t i = 0; i < chunks->hosts.count; i++) {
        *asked |= chunks->items[i].threads > 0;
        for (size_t host = 0; host < hosts->count; host++) {
            if (pbs_same_host(chunks->hosts.items[i], hosts->items[host]))
                add_slots(&slots[host], &chunks->items[i]);
        }
    }
    return slots;
}

static bool is_exclusive(const struct strings *env)
{
    return qstat_chunks(env)->exclusive;
}

const struct batch_system pbs_system = {
    .mca_components = "tm pbs",
    .host_lists = {"PBS_NODEFILE"},
    .read_hosts = read_hosts,
    .count_cpus = count_cpus,
    .default_threads = default_threads,
    .slot_widths = slot_widths,
    .is_exclusive = is_exclusive,
    .job_id = "PBS_JOBID",
    .host_variables = "PBS_@(*NODENUM|TASKNUM)",
    .starter = &pbs_starter,
    .starter_needs = "PBS_JOBCOOKIE",
};
