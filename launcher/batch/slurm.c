/* Slurm. Agents are started by srun, as steps of the job. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* Stdin goes to every task of a step, so each host gets a step of its own. */
static const char *const options[] = {"--job-name=pinrun",   "--nodes=1",       "--ntasks=1",
                                      "--ntasks-per-node=1", "--overlap",       "--whole",
                                      "--mpi=none",          "--cpu-bind=none", "--export=ALL",
                                      "--unbuffered",        "--chdir=/",       "--quiet"};

/* What srun and the agent need. The agent's environment counts as its host's own, so this host's
 * name and devices must stay out of it. The ranks get the rest from the head. */
static const char *const needed[] = {"SLURM_*",   "_SLURM_*",         "SPANK_*", "KRB5*",
                                     "PIND_*",    "PATH=*",           "HOME=*",  "USER=*",
                                     "LOGNAME=*", "LD_LIBRARY_PATH=*"};

/* srun reads these as options, but they were meant for ranks. They would start several agents, hide
 * CPUs from the agent, or change its stdin and stdout. */
static const char *const meant_for_ranks[] = {
    "SLURM_*_PER_TASK",   "SLURM_NTASKS*",  "SLURM_NPROCS",
    "SLURM_*_BIND*",      "SLURM_HINT",     "SLURM_THREADS_PER_CORE",
    "SLURM_CPUS_PER_GPU", "SLURM_EXACT",    "SLURM_EXCLUSIVE",
    "SLURM_DIST*",        "SLURM_HOSTFILE", "SLURM_ARBITRARY*",
    "SLURM_LABELIO",      "SLURM_STD*MODE", "SLURM_DEBUG",
    "SLURM_BCAST*",       "SLURM_GPUS"};

static const struct cure cures[] = {
    {"expired", "the job is over; if this shell is not in a job, unset SLURM_JOB_ID", false},
    {"Invalid job id", "if this shell is not in a job, unset SLURM_JOB_ID", false},
    {"unrecognized option", "this Slurm lacks an option that Pin needs, so set PIN_RSH=ssh", false},
    {"Resource temporarily unavailable", "end some processes, or raise 'ulimit -u'", true},
    {"", "check that srun can start a task there, or set PIN_RSH=ssh", false},
};

static void *find_srun(struct event_base *base, const struct start_settings *settings)
{
    (void)base, (void)settings;
    struct strings env = env_copy_own();
    char *srun = batch_find_command(&env, "", "srun");
    strings_clear(&env);
    return srun;
}

/* One task on the host, which sees all of the job's CPUs there. */
static struct shell_command srun_command(void *srun, const char *host)
{
    struct shell_command command = {.keeps_words = true, .cures = cures};
    strings_add(&command.argv, srun);
    for (size_t i = 0; i < PIN_COUNT(options); i++)
        strings_add(&command.argv, options[i]);
    strings_add(&command.argv, "--nodelist");
    strings_add(&command.argv, host);
    for (char **assignment = environ; *assignment; assignment++) {
        if (pin_matches_any(needed, PIN_COUNT(needed), *assignment))
            strings_add(&command.env, *assignment);
    }
    for (size_t i = 0; i < PIN_COUNT(meant_for_ranks); i++)
        env_unset(&command.env, meant_for_ranks[i]);
    return command;
}

static const struct batch_starter starter = {"Slurm", find_srun, free, .command = srun_command};

const struct batch_system slurm_system = {
    .mca_components = "slurm",
    .host_lists = {"SLURM_JOB_NODELIST", "SLURM_NODELIST"},
    .read_hosts = read_hosts,
    .count_cpus = count_cpus,
    .cpus_per_rank = "SLURM_CPUS_PER_TASK",
    .bind_gpus = slurm_bind_gpus,
    .job_id = "SLURM_JOB_ID",
    .host_variables = "SLURM@(D_NODENAME|_NODEID|_*_ON_NODE|_TOPOLOGY_ADDR*|_TASK_PID)",
    .rank = "SLURM_PROCID",
    .local_rank = "SLURM_LOCALID",
    .starter = &starter,
    .starter_needs = "SLURM_JOB_ID",
    .lacks_host = lacks_host,
};
