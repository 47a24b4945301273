/* Slurm: a job's CPUs on this host, and the jobs that are here. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pinctl/hooks/check.h"

/* Where `host` stands among the numbers in brackets at *at, as in "n[01-04,7]", which `stem`
 * begins; -1 if nowhere. Adds to *count how many there are, and moves *at past the name. */
static long find_in_ranges(const char *stem, const char **at, const char *host, long *count)
{
    int stem_length = (int)(*at - stem);
    const char *suffix = strchrnul(*at, ']');
    suffix += *suffix == ']';
    int suffix_length = (int)strcspn(suffix, ", \n");
    long number = strtol(host + strnlen(host, (size_t)stem_length), NULL, 10);
    long found = -1;
    for (char *end = (char *)*at; (*end == '[' || *end == ',') && isdigit(end[1]);) {
        int width = (int)strspn(end + 1, "0123456789");
        long low = strtol(end + 1, &end, 10);
        long high = *end == '-' ? strtol(end + 1, &end, 10) : low;
        char name[256];
        snprintf(name, sizeof name, "%.*s%0*ld%.*s", stem_length, stem, width, number,
                 suffix_length, suffix);
        if (number >= low && number <= high && strcmp(name, host) == 0)
            found = *count + number - low;
        *count += high - low + 1;
    }
    *at = suffix + suffix_length;
    return found;
}

/* The host's index in a list such as "a,n[01-04,7]", which ends at a blank; -1 if it is absent. */
static long find_host(const char *list, const char *host)
{
    long count = 0, found = -1;
    do {
        const char *stem = list;
        size_t length = strcspn(list, "[, \n");
        list += length;
        if (*list == '[')
            found = find_in_ranges(stem, &list, host, &count);
        else if (strlen(host) == length && strncmp(stem, host, length) == 0)
            found = count;
        else
            count++;
    } while (found < 0 && *list++ == ',');
    return found;
}

/* One entry of a list such as "8(x2),3", or 0. */
static long count_at(const char *counts, long index)
{
    for (char *at = (char *)counts; index >= 0 && isdigit(*at); at += strspn(at, "),")) {
        long count = strtol(at, &at, 10);
        index -= strncmp(at, "(x", 2) == 0 ? strtol(at + 2, &at, 10) : 1;
        if (index < 0)
            return count;
    }
    return 0;
}

static const char *this_host(void)
{
    return pin_getenv("SLURMD_NODENAME", "");
}

static int count_slots(struct reservation *wanted, struct pin_error *err)
{
    const char *hosts = pin_getenv("SLURM_JOB_NODELIST", pin_getenv("SLURM_NODELIST", ""));
    const char *counts = pin_getenv("SLURM_JOB_CPUS_PER_NODE", "");
    wanted->slots = count_at(counts, find_host(hosts, this_host()));
    if (wanted->slots)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "SLURM_JOB_CPUS_PER_NODE='%.60s' has no count for host '%s' of '%.60s'", counts,
                    this_host(), hosts);
}

static bool setting_has(const char *config, const char *key, const char *word)
{
    const char *value = hook_find_setting(config, key);
    return value && memmem(value, strcspn(value, "\n"), word, strlen(word));
}

/* Returns 1, 0 or -1. It does not guess, since CPUs that Pin chose would conflict with Slurm's. */
static int confines_jobs(const struct hook_job *job, struct pin_error *err)
{
    char *config = hook_run_command(job, (const char *[]){"scontrol", "show", "config", NULL}, err);
    if (!config)
        return -1;
    bool confines = setting_has(config, "TaskPlugin", "affinity") ||
                    (setting_has(config, "TaskPlugin", "cgroup") &&
                     setting_has(config, "ConstrainCores", "yes"));
    free(config);
    return confines;
}

/* One member of an array has the array's id, for which scontrol shows all of them. */
static const char *find_record(const char *details, const char *job)
{
    char start[256];
    snprintf(start, sizeof start, "\n\nJobId=%s ", job);
    return strstr(details, start) ?: details;
}

/* Finds this host's line "     Nodes=n[1-2] CPU_IDs=0-3 Mem=0" in a job's details. */
static hwloc_bitmap_t read_cpu_ids(const char *details, struct pin_error *err)
{
    static const char start[] = "\n     Nodes=";
    const char *at = strstr(details, "\n   JOB_GRES=") ?: details; /* past the job's own name */
    while ((at = strstr(at, start))) {
        char list[4096];
        at += strlen(start);
        if (find_host(at, this_host()) >= 0 && sscanf(at, "%*s CPU_IDs=%4095[0-9,-]", list) == 1)
            return pin_set_parse(list, err);
    }
    pin_fail(err, PIN_INVALID, "scontrol shows no CPU_IDs for host '%s'", this_host());
    return NULL;
}

/* Slurm numbers hardware threads core by core, which is the order of the daemon's status. */
static hwloc_bitmap_t cpus_numbered(hwloc_const_bitmap_t ids, long most_cores,
                                    struct pin_error *err)
{
    json_object *status = reservation_status(err);
    hwloc_bitmap_t cpus = status ? pin_set_parse("", err) : NULL;
    unsigned id = 0;
    for (size_t i = 0; i < pin_get_length(status, "cores", err) && !err->code; i++) {
        hwloc_bitmap_t threads = pin_get_set(pin_get_item(status, "cores", i), "cpus", err);
        if (!threads)
            break;
        PIN_FOREACH (cpu, threads) {
            if (hwloc_bitmap_isset(ids, id++) && hwloc_bitmap_set(cpus, (unsigned)cpu) < 0)
                pin_fail_memory(err);
        }
        most_cores -= hwloc_bitmap_intersects(threads, cpus) != 0;
        hwloc_bitmap_free(threads);
    }
    if (most_cores < 0 && !err->code) /* a job's name can imitate lines of that listing */
        pin_fail(err, PIN_INVALID, "scontrol shows more cores than the job has CPUs here");
    json_object_put(status);
    return cpus;
}

/* The Prolog runs before the job has a cpuset or a task, so only slurmctld knows its CPUs. */
static int adopt(struct hook_job *job, struct pin_error *err)
{
    const char *argv[] = {"scontrol", "--details", "show", "job", job->wanted.job, NULL};
    char *details = hook_run_command(job, argv, err);
    hwloc_bitmap_t ids = details ? read_cpu_ids(find_record(details, job->wanted.job), err) : NULL;
    job->wanted.cpus = ids ? cpus_numbered(ids, job->wanted.slots, err) : NULL;
    job->wanted.adopted = true;
    hwloc_bitmap_free(ids);
    free(details);
    return err->code ? -1 : 0;
}

static int find_cpus(struct hook_job *job, struct pin_error *err)
{
    int confines = confines_jobs(job, err);
    if (confines < 0 || count_slots(&job->wanted, err) < 0)
        return -1;
    return confines ? adopt(job, err) : 0;
}

/* slurmd's folder knows only the jobs that have a step here at the moment. */
json_object *slurm_list_jobs(const struct hook_job *job, const char *node, struct pin_error *err)
{
    const char *argv[] = {"squeue", "--noheader", "--all", "-o", "%A", "-w", node, NULL};
    char *listing = hook_run_command(job, argv, err), *rest = listing;
    json_object *ids = listing ? json_object_new_array() : NULL;
    for (char *id; ids && (id = strtok_r(NULL, " \n", &rest));)
        pin_json_append(&ids, pin_json_text(id));
    free(listing);
    return ids;
}

static json_object *list_jobs(const struct hook_job *job, struct pin_error *err)
{
    json_object *ids = slurm_list_jobs(job, this_host(), err);
    if (!ids || pin_json_lists(ids, job->wanted.job))
        return ids;
    pin_fail(err, PIN_INVALID, "squeue does not list this job on '%s'", this_host());
    json_object_put(ids);
    return NULL;
}

/* A Prolog's output is lost, but a TaskProlog can have a line printed for the job's script. */
static void after_enter(const struct hook_job *job)
{
    json_object *status = getenv("SLURM_STEP_ID") ? NULL : reservation_status(NULL);
    for (size_t i = 0; i < pin_get_length(status, "jobs", NULL); i++) {
        json_object *each = pin_get_item(status, "jobs", i);
        if (strcmp(pin_get_text(each, "job", NULL), job->wanted.job) == 0 &&
            pin_get_bool(each, "shared", NULL))
            printf("print pinctl: job %s shares cores with other work; see 'pinctl status' on %s\n",
                   pin_get_text(each, "job", NULL), pin_get_text(status, "host", NULL));
    }
    json_object_put(status);
}

const struct hook_system slurm_hook = {.name = "slurm",
                                       .find_cpus = find_cpus,
                                       .list_jobs = list_jobs,
                                       .after_enter = after_enter,
                                       .binds_tasks = true,
                                       .checker = &slurm_checker};
