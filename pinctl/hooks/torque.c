/* Torque: a job's CPUs on this host, and the jobs that are here. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pinctl/args.h"
#include "pinctl/hooks/check.h"

const char *torque_home(void)
{
    return pin_getenv("PBS_HOME", "/var/spool/torque");
}

/* This host's place among the job's hosts, from 0. */
static int64_t node_number(void)
{
    return ctl_number(pin_getenv("PBS_NODENUM", "0"), INT32_MAX);
}

static const char *usual_node_file(const char *job, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/aux/%s", torque_home(), job);
    return path;
}

/* The file's first line is this host, under whatever name Torque knows it. */
static int count_node_file(struct reservation *wanted, struct pin_error *err)
{
    char usual[PATH_MAX], first[512] = "", line[sizeof first];
    const char *path = pin_getenv("PBS_NODEFILE", usual_node_file(wanted->job, usual));
    FILE *file = fopen(path, "re");
    if (!file)
        return pin_fail_errno(err, "cannot read the node file %s", path);
    while (fscanf(file, "%511s", line) == 1) {
        if (!*first)
            memcpy(first, line, sizeof first);
        wanted->slots += hook_same_host(first, line);
    }
    fclose(file);
    return wanted->slots ? 0 : pin_fail(err, PIN_INVALID, "the node file %s is empty", path);
}

/* The entry after this one in an exec_host such as "n2/0-1,4+n3/0", or NULL. */
static const char *next_entry(const char *entry)
{
    entry += strcspn(entry, "+\n");
    return *entry == '+' ? entry + 1 : NULL;
}

static long count_slots(const char *exec_host, const char *host)
{
    long slots = 0;
    for (const char *entry = exec_host; entry; entry = next_entry(entry)) {
        char list[4096];
        if (!hook_same_host(entry, host) || sscanf(entry, "%*[^/+\n]/%4095[0-9,-]", list) != 1)
            continue;
        hwloc_bitmap_t numbers = pin_set_parse(list, NULL);
        slots += numbers ? hwloc_bitmap_weight(numbers) : 0;
        hwloc_bitmap_free(numbers);
    }
    return slots;
}

static const char *host_numbered(const char *exec_host, int64_t number)
{
    for (const char *entry = exec_host; entry; entry = next_entry(entry)) {
        const char *first = exec_host;
        while (first != entry && !hook_same_host(first, entry))
            first = next_entry(first);
        if (first == entry && number-- == 0)
            return entry;
    }
    return "";
}

static bool setting_is(const char *listing, const char *key, const char *word)
{
    const char *value = hook_find_setting(listing, key);
    return value && strcspn(value, " \r\n") == strlen(word) &&
           strncasecmp(value, word, strlen(word)) == 0;
}

/* The job's attributes, for the caller to free. No argument or variable of a prologue tells of
 * qsub -n, so they also say whether it is exclusive. naccesspolicy is for Maui and Moab. */
static char *read_attributes(struct hook_job *job, struct pin_error *err)
{
    char *listing =
        hook_run_command(job, (const char *[]){"qstat", "-f", "-1", job->wanted.job, NULL}, err);
    job->wanted.exclusive |=
        listing && (setting_is(listing, "node_exclusive", "True") ||
                    setting_is(listing, "Resource_List.naccesspolicy", "singlejob") ||
                    setting_is(listing, "x", "naccesspolicy:singlejob"));
    return listing;
}

static int ask_server(struct hook_job *job, struct pin_error *err)
{
    char *listing = read_attributes(job, err);
    if (!listing)
        return pin_fail(err, err->code,
                        "%s; on sister hosts it must be in PATH, trqauthd must run, and the server "
                        "must have query_other_jobs set",
                        err->text);
    char host[256];
    pin_host_name(host, sizeof host);
    const char *exec_host = hook_find_setting(listing, "exec_host");
    job->wanted.slots = count_slots(exec_host, host);
    if (!job->wanted.slots) /* Torque may know this host by another interface's name */
        job->wanted.slots = count_slots(exec_host, host_numbered(exec_host, node_number()));
    free(listing);
    if (!job->wanted.slots)
        return pin_fail(err, PIN_INVALID, "qstat shows no slots of %s in exec_host", host);
    return 0;
}

static int find_cpus(struct hook_job *job, struct pin_error *err)
{
    bool sister = node_number() != 0;
    if (sister)
        job->pid = 0; /* there, a prologue's parent is pbs_mom itself */
    if (pbs_adopt_cpuset(job, "torque/%s", job->wanted.job))
        return 0;
    if (sister)
        return ask_server(job, err);
    free(read_attributes(job, &(struct pin_error){0})); /* the first host can do without them */
    return count_node_file(&job->wanted, err);
}

/* A job may be recorded only after its prologue, but pbs_mom starts no other in between. On the
 * first host, the node file proves that the folder is that of the pbs_mom that runs. */
static json_object *list_jobs(const struct hook_job *job, struct pin_error *err)
{
    char path[PATH_MAX];
    if (node_number() != 0 || access(usual_node_file(job->wanted.job, path), F_OK) == 0)
        return pbs_list_jobs(job, torque_home(), err);
    pin_fail_errno(err, "set PBS_HOME in the hook, since it cannot find %s", path);
    return NULL;
}

const struct hook_system torque_hook = {
    .name = "torque", .find_cpus = find_cpus, .list_jobs = list_jobs, .checker = &torque_checker};
