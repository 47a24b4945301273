/* LSF: a job's hosts and slots, from LSB_MCPU_HOSTS. One blaunch starts the agents. */
#include <stdlib.h>

#include "launcher/batch/tasks.h"

/* "n1 4 n2 2" */
static int read_hosts(struct allocation *allocation, const char *text, struct pin_error *err)
{
    struct strings words = split_words(text);
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i += 2)
        result = allocation_add(allocation, words.items[i], words.items[i + 1], err);
    strings_clear(&words);
    return result;
}

/* Where LSF binds a job, a slot is any number of CPUs, and only the mask tells how many. */
static bool count_cpus(struct allocation *allocation, size_t cpus[])
{
    (void)cpus;
    return !env_get(allocation->env, "LSB_BIND_CPU_LIST");
}

static bool lacks_host(const struct strings *hosts, const struct strings *env)
{
    return env_get(env, "LSB_JOBID") && tasks_lack_host(hosts, env);
}

static const struct cure cures[] = {{"", "check that blaunch can start a task there", false}};

static void *find_blaunch(struct event_base *base, const struct start_settings *settings)
{
    (void)base, (void)settings;
    struct strings env = env_copy_own();
    char *blaunch = batch_find_command(&env, env_get(&env, "LSF_BINDIR") ?: "", "blaunch");
    strings_clear(&env);
    return blaunch;
}

static struct shell_command blaunch_command(void *blaunch, const struct strings *hosts)
{
    struct shell_command command = {.keeps_words = true, .env = tasks_env(), .cures = cures};
    char *list = tasks_join(hosts, " ");
    const char *words[] = {blaunch, "-n", "-no-shell", "-z", list};
    for (size_t i = 0; i < PIN_COUNT(words); i++)
        strings_add(&command.argv, words[i]);
    free(list);
    return command;
}

static const struct batch_starter starter = {.name = "LSF",
                                             .create = find_blaunch,
                                             .destroy = free,
                                             .step = blaunch_command,
                                             .is_optional = true};

const struct batch_system lsf_system = {
    .mca_components = "lsf",
    .host_lists = {"LSB_MCPU_HOSTS"},
    .read_hosts = read_hosts,
    .count_cpus = count_cpus,
    .host_variables = "@(LSB_BIND_*|LSB_TASK@(ID|INDEX)|LSF_PM_TASKID|CUDA_VISIBLE_DEVICES_ORIG)",
    .starter = &starter,
    .job_id = "LSB_JOBID",
    .starter_needs = "LSB_JOBID",
    .lacks_host = lacks_host,
};
