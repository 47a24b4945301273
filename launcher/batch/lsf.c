/* LSF: a job's hosts and slots, from LSB_MCPU_HOSTS. */
#include "launcher/batch/system.h"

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

const struct batch_system lsf_system = {
    .mca_components = "lsf",
    .host_lists = {"LSB_MCPU_HOSTS"},
    .read_hosts = read_hosts,
    .count_cpus = count_cpus,
};
