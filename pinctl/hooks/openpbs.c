/* OpenPBS: only its Python hook can count a job's slots, so that passes them as --slots. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "pinctl/hooks/check.h"

/* As systemd spells it in a unit's name: 10[3].n1 becomes 10\x5b3\x5d.n1. */
static void escape(const char *id, char *escaped, size_t size)
{
    size_t used = 0;
    for (*escaped = '\0'; *id && used < size; id++) {
        unsigned char byte = (unsigned char)*id;
        bool stays = isalnum(byte) || strchr("_.", byte);
        used += (size_t)snprintf(escaped + used, size - used, stays ? "%c" : "\\x%02x", byte);
    }
}

/* Where pbs_cgroups puts it: from release 20, with the prefix of a new or an upgraded site; in 19;
 * and in 18, or in 19 without systemd. */
static bool adopt_cpuset(struct hook_job *job)
{
    const char *id = job->wanted.job;
    char escaped[NAME_MAX];
    escape(id, escaped, sizeof escaped);
    return pbs_adopt_cpuset(job, "pbs_jobs.service/jobid/%s", id) ||
           pbs_adopt_cpuset(job, "pbspro.service/jobid/%s", id) ||
           pbs_adopt_cpuset(job, "pbspro.slice/pbspro-%s.slice", escaped) ||
           pbs_adopt_cpuset(job, "pbspro/%s", id);
}

static int find_cpus(struct hook_job *job, struct pin_error *err)
{
    job->wanted.keeps_size = job->pid; /* only execjob_begin asks the server about the vnodes */
    if (adopt_cpuset(job) || job->wanted.slots)
        return 0;
    return pin_fail(err, PIN_INVALID, "it has no ncpus on this host");
}

/* A job that has only just begun may lack its record, and so lose its reservation to another's
 * begin. The hook therefore reserves again at each launch, and drops nothing then. */
static json_object *list_jobs(const struct hook_job *job, struct pin_error *err)
{
    const char *home = pin_getenv("PBS_HOME", "/var/spool/pbs");
    return job->pid ? NULL : pbs_list_jobs(job, home, err);
}

const struct hook_system openpbs_hook = {
    .name = "openpbs", .find_cpus = find_cpus, .list_jobs = list_jobs, .checker = &openpbs_checker};
