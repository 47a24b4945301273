/* Starts agents as the tasks of one step, each of which has all that the job holds on its host. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/batch/batch.h"
#include "launcher/batch/slurm.h"

/* With --mem=0 a step may use all of the job's memory and holds none, so it neither waits for
 * another nor blocks one; --overlap covers memory only from 22.05. pinrun decides what the loss of
 * one task or host means for the others. */
static const char *const options[] = {"--job-name=pinrun",
                                      "--ntasks-per-node=1",
                                      "--overlap",
                                      "--whole",
                                      "--mem=0",
                                      "--mpi=none",
                                      "--cpu-bind=none",
                                      "--export=ALL",
                                      "--chdir=/",
                                      "--no-kill",
                                      "--kill-on-bad-exit=0",
                                      "--wait=0",
                                      "--quiet"};

/* What srun and the agent need. The agent's environment counts as its host's own, so this host's
 * name and devices must stay out of it. The ranks get the rest from the head. */
static const char *const needed[] = {"SLURM_*", "_SLURM_*",       "SPANK_*", "KRB5*",
                                     "PIND_*",  "PATH",           "HOME",    "USER",
                                     "LOGNAME", "LD_LIBRARY_PATH"};

/* srun reads these as options, but they were meant for ranks. They would start several agents, hide
 * CPUs or GPUs from the agent, or change its output. */
static const char *const meant_for_ranks[] = {"SLURM_*_PER_@(TASK|GPU)",
                                              "SLURM_NTASKS*",
                                              "SLURM_NPROCS",
                                              "SLURM_*_BIND*",
                                              "SLURM_HINT",
                                              "SLURM_THREADS_PER_CORE",
                                              "SLURM_MEM_PER_*",
                                              "SLURM_EXACT",
                                              "SLURM_EXCLUSIVE",
                                              "SLURM_DIST*",
                                              "SLURM_HOSTFILE",
                                              "SLURM_ARBITRARY*",
                                              "SLURM_LABELIO",
                                              "SLURM_STD*MODE",
                                              "SLURM_DEBUG",
                                              "SLURM_BCAST*",
                                              "SLURM_GPUS*",
                                              "SLURM_?(STEP_)GRES*"};

static const struct cure cures[] = {
    {"expired", "the job is over; if this shell is not in a job, unset SLURM_JOB_ID", false},
    {"Invalid job id", "if this shell is not in a job, unset SLURM_JOB_ID", false},
    {"unrecognized option", "this Slurm lacks an option that Pin needs, so set PIN_RSH=ssh", false},
    {"Resource temporarily unavailable", "end some processes, or raise 'ulimit -u'", false},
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

static bool is_passed_on(const char *assignment)
{
    char *name = must(strndup(assignment, strcspn(assignment, "=")));
    bool is_passed = pin_matches_any(needed, PIN_COUNT(needed), name) &&
                     !pin_matches_any(meant_for_ranks, PIN_COUNT(meant_for_ranks), name) &&
                     !batch_is_host_variable(name);
    free(name);
    return is_passed;
}

/* From 23.11 a step can simply have all of the job's resources, and Slurm tells launchers so in
 * these variables. Before, it inherits the job's request for GPUs, which is wrong for one task a
 * host or for some of the hosts. A count for each socket replaces that request, and as steps do not
 * support one, it gives them all of the job's GPUs on each host. */
static void ask_for_all_resources(struct strings *argv, const struct strings *env)
{
    static const char option[] = "--external-launcher";
    if (strstr(env_get(env, "PRTE_MCA_plm_slurm_args") ?: "", option) ||
        strstr(env_get(env, "OMPI_MCA_plm_slurm_args") ?: "", option))
        strings_add(argv, option);
    else if (slurm_gpus_are_counted_across_hosts(env))
        strings_add(argv, "--gpus-per-socket=1");
}

/* In ranges if they are all of the job's, since the length of one argument is limited. */
static char *list_hosts(const struct strings *hosts, const struct strings *env)
{
    const char *allocated = env_get(env, "SLURM_JOB_NODELIST");
    struct host_names known = {0};
    struct host_list list = {0};
    struct pin_error err;
    bool are_all = allocated && host_list_read(&list, &known, allocated, &err) == 0 &&
                   known.names.count == hosts->count;
    host_list_clear(&list);
    host_names_clear(&known);
    if (are_all)
        return xformat("--nodelist=%s", allocated);
    struct evbuffer *names = must(evbuffer_new());
    for (size_t i = 0; i < hosts->count; i++)
        evbuffer_add_printf(names, "%s%s", i ? "," : "--nodelist=", hosts->items[i]);
    char *option = must(strndup(buffer_bytes(names), evbuffer_get_length(names)));
    evbuffer_free(names);
    return option;
}

static struct shell_command srun_command(void *srun, const struct strings *hosts)
{
    struct shell_command command = {.keeps_words = true, .cures = cures};
    struct strings env = env_copy_own();
    char *for_hosts[] = {list_hosts(hosts, &env), xformat("--nodes=%zu", hosts->count),
                         xformat("--ntasks=%zu", hosts->count)};
    strings_add(&command.argv, srun);
    for (size_t i = 0; i < PIN_COUNT(options); i++)
        strings_add(&command.argv, options[i]);
    for (size_t i = 0; i < PIN_COUNT(for_hosts); i++) {
        strings_add(&command.argv, for_hosts[i]);
        free(for_hosts[i]);
    }
    ask_for_all_resources(&command.argv, &env);
    for (size_t i = 0; i < env.count; i++) {
        if (is_passed_on(env.items[i]))
            strings_add(&command.env, env.items[i]);
    }
    strings_clear(&env);
    return command;
}

/* Only the controller is sure to know: the settings may be in several files, or in none here. */
static struct port_range ask_for_ports(void)
{
    struct strings env = env_copy_own();
    char *argv[] = {batch_find_command(&env, "", "scontrol"), (char *)"show", (char *)"config",
                    NULL};
    char *settings = argv[0] ? batch_output_of(argv, environ) : NULL;
    const char *at = strstr(settings ?: "", "\nSrunPortRange") ?: "";
    at += strcspn(at, "0123456789");
    size_t first, last;
    bool is_range =
        scan_number(&at, UINT16_MAX, &first) && *at++ == '-' && scan_number(&at, UINT16_MAX, &last);
    free(settings);
    free(argv[0]);
    strings_clear(&env);
    return is_range ? (struct port_range){(uint16_t)first, (uint16_t)last} : (struct port_range){0};
}

static struct port_range srun_ports(void)
{
    static bool asked;
    static struct port_range ports;
    if (!asked)
        ports = ask_for_ports();
    asked = true;
    return ports;
}

const struct batch_starter slurm_starter = {
    .name = "Slurm",
    .create = find_srun,
    .destroy = free,
    .step = srun_command,
    .ports = srun_ports,
    .host_variable = "SLURMD_NODENAME",
    .address_variable = "SLURM_LAUNCH_NODE_IPADDR",
    /* Slingshot lets ranks talk only within the network id of one step. */
    .step_variables = "@(SLINGSHOT_*|SLURM_STEP?(_)ID=*)",
};
