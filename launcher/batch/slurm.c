/* Slurm. slurm_start.c starts its agents. */
#include <stdlib.h>
#include <string.h>

#include "launcher/batch/slurm.h"

/* Sets the entries' slots from a list such as "2(x2),1". False unless it has one for each. */
static bool scan_counts(const char *at, struct host_list *list)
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

static int read_hosts(struct allocation *allocation, const char *hosts, struct pin_error *err)
{
    const char *tasks = env_get(allocation->env, "SLURM_TASKS_PER_NODE");
    const char *step = env_get(allocation->env, "SLURM_STEP_NODELIST");
    if (host_list_read(allocation->list, allocation->known, hosts, err) < 0)
        return -1;
    if (!tasks || !*tasks || scan_counts(tasks, allocation->list))
        return 0;
    if (step && step != hosts) { /* srun rewrites the counts for the hosts of its step */
        host_list_clear(allocation->list);
        return read_hosts(allocation, step, err);
    }
    return refuse(err,
                  "SLURM_TASKS_PER_NODE='%.60s' does not give a count, as in 2(x2),1, for each of "
                  "the %zu hosts; correct it, or name the hosts with -hosts",
                  tasks, allocation->list->count);
}

static bool count_cpus(struct allocation *allocation, size_t cpus[])
{
    struct host_list *list = allocation->list;
    const char *counts = env_get(allocation->env, "SLURM_JOB_CPUS_PER_NODE");
    bool slots_are_cpus = counts && scan_counts(counts, list);
    size_t per_slot = slots_are_cpus ? 1 : batch_count_in(allocation->env, "SLURM_CPUS_PER_TASK");
    memset(cpus, 0, allocation->known->names.count * sizeof *cpus);
    for (size_t i = 0; i < list->count; i++)
        cpus[list->entries[i].host] += MAX(list->entries[i].slots, 1) * per_slot;
    return true;
}

static bool lacks_host(const struct strings *hosts, const struct strings *env)
{
    const char *allocated = env_get(env, "SLURM_JOB_NODELIST");
    struct host_names known = {0};
    struct host_list list = {0};
    struct pin_error err;
    bool lacks = false;
    if (allocated && host_list_read(&list, &known, allocated, &err) == 0) {
        size_t nallocated = known.names.count;
        for (size_t i = 0, host; i < hosts->count && !lacks; i++) {
            const char *name = hosts->items[i];
            if (!host_is_here(name))
                lacks = host_names_add(&known, name, &host, &err) < 0 || host >= nallocated;
        }
    }
    host_list_clear(&list);
    host_names_clear(&known);
    return lacks;
}

const struct batch_system slurm_system = {
    .mca_components = "slurm",
    .host_lists = {"SLURM_JOB_NODELIST", "SLURM_NODELIST"},
    .read_hosts = read_hosts,
    .count_cpus = count_cpus,
    .cpus_per_rank = "SLURM_CPUS_PER_TASK",
    .bind_gpus = slurm_bind_gpus,
    .job_id = "SLURM_JOB_ID",
    .host_variables = "@(SLURMD_NODENAME|SLINGSHOT_@(VNIS|SVC_IDS|DEVICES|TCS)|"
                      "SLURM_@(NODEID|*_ON_NODE|TOPOLOGY_ADDR*|TASK_PID|JOB_GPUS|STEP_GPUS))",
    .rank = "SLURM_PROCID",
    .local_rank = "SLURM_LOCALID",
    .starter = &slurm_starter,
    .starter_needs = "SLURM_JOB_ID",
    .lacks_host = lacks_host,
};
