/* The daemon's part of a sample: its jobs, and the state of each core. */
#include <stdlib.h>
#include <string.h>

#include "libpin/client/client.h"
#include "libpin/sys/proc.h"
#include "pinctl/display/snapshot.h"
#include "pinctl/sample/sources.h"

/* A rank, the agent, the head: Ctrl-Z stops the first and the last. */
enum { GENERATIONS_TO_HEAD = 2 };

static void add_if_stopped(struct job *job, pid_t pid)
{
    struct pin_proc info;
    if (pin_proc_read(pid, &info) == 0 && info.state == 'T')
        job->stopped_pids[job->nstopped++] = pid;
}

static void find_stopped(struct job *job)
{
    for (size_t i = 0; i < job->nranks; i++)
        add_if_stopped(job, job->ranks[i].pid);
    job->uid = pin_proc_owner(job->stopped_pids[0]);
    pid_t ancestor = job->stopped_pids[0];
    for (int i = 0; i < GENERATIONS_TO_HEAD; i++) {
        ancestor = pin_proc_parent(ancestor);
        add_if_stopped(job, ancestor);
    }
}

static void read_ranks(struct job *job, json_object *json, struct pin_error *err)
{
    size_t count = pin_get_length(json, "ranks", err);
    job->ranks = calloc(count + 1, sizeof *job->ranks);
    job->stopped_pids = calloc(count + GENERATIONS_TO_HEAD, sizeof *job->stopped_pids);
    if (!job->ranks || !job->stopped_pids) {
        pin_fail_memory(err);
        return;
    }
    for (; job->nranks < count; job->nranks++) {
        json_object *rank = pin_get_item(json, "ranks", job->nranks);
        job->ranks[job->nranks] = (struct job_rank){(int)pin_get_int(rank, "rank", INT32_MAX, err),
                                                    (pid_t)pin_get_int(rank, "pid", INT32_MAX, err),
                                                    pin_get_text(rank, "cpus", err)};
    }
    if (job->stopped)
        find_stopped(job);
}

static void read_jobs(struct sample *sample, struct pin_error *err)
{
    size_t count = pin_get_length(sample->status, "jobs", err);
    if (!(sample->jobs = pin_calloc(count + 1, sizeof *sample->jobs, err)))
        return;
    for (; sample->njobs < count; sample->njobs++) {
        json_object *json = pin_get_item(sample->status, "jobs", sample->njobs);
        struct job *job = &sample->jobs[sample->njobs];
        *job = (struct job){
            .id = pin_get_text(json, "job", err),
            .user = pin_get_text(json, "user", err),
            .command = pin_get_text(json, "command", err),
            .parent = pin_get_text(json, "parent", NULL),
            .cpus = pin_get_set(json, "cpus", err),
            .seconds = pin_get_int(json, "seconds", INT64_MAX, err),
            .reservation = pin_get_bool(json, "reservation", err),
            .stopped = pin_get_bool(json, "stopped", err),
            .favoured = pin_get_bool(json, "favoured", err),
            .favour_note = pin_get_text(json, "favour_note", err),
        };
        read_ranks(job, json, err);
    }
}

static void read_core(struct sample *sample, json_object *core, struct pin_error *err)
{
    const char *state = pin_get_text(core, "state", err);
    bool reserved = strcmp(state, core_states[CORE_RESERVED].name) == 0;
    if (reserved)
        core_add_cpus(sample->reserved, core, err);
    if (pin_get_bool(core, "drained", err))
        core_add_cpus(sample->drained, core, err);
    else if (reserved ? pin_get_length(core, "foreign", err) == 0
                      : strcmp(state, core_states[CORE_FREE].name) == 0)
        core_add_cpus(sample->free_cpus, core, err);
}

int jobs_read(struct sample *sample, struct pin_error *err)
{
    sample->status = pin_call_status(err);
    if (!sample->status)
        return -1;
    *err = (struct pin_error){0};
    sample->pretend = pin_get_bool(pin_get(sample->status, "daemon"), "pretend", err);
    sample->system = pin_get_bool(pin_get(sample->status, "daemon"), "system", err);
    read_jobs(sample, err);
    for (size_t i = 0; i < pin_get_length(sample->status, "cores", err); i++)
        read_core(sample, pin_get_item(sample->status, "cores", i), err);
    return err->code ? -1 : 0;
}

const struct job *jobs_find_rank(const struct sample *sample, pid_t pid,
                                 const struct job_rank **rank)
{
    for (size_t j = 0; j < sample->njobs; j++) {
        const struct job *job = &sample->jobs[j];
        for (size_t i = 0; i < job->nranks; i++) {
            if (job->ranks[i].pid == pid) {
                *rank = &job->ranks[i];
                return job;
            }
        }
    }
    return NULL;
}
