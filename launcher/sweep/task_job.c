#include "launcher/sweep/task_job.h"

#include <stdio.h>
#include <unistd.h>

#include "launcher/head/head.h"
#include "launcher/job/jobspec.h"
#include "launcher/util/exit.h"

static void add_rank(struct pin_group *group, const struct pin_group *asked,
                     const struct pin_domain *domain)
{
    group->nranks++;
    group->unit = asked->unit == PIN_UNIT_THREAD ? PIN_UNIT_THREAD : PIN_UNIT_CORE;
    group->gpus = asked->gpus;
    if (!domain)
        return;
    group->named = xgrow(group->named, group->nnamed, sizeof *group->named);
    group->named[group->nnamed++].numbers = must(hwloc_bitmap_dup(domain->cpus));
}

static int locate_ranks(struct job *job, json_object *description, struct pin_error *err)
{
    struct pin_request request;
    struct pin_placement placement = {0};
    job->floating |= !pin_get(description, "placement");
    if (pin_request_from_json(&request, pin_get(description, "request"), err) < 0)
        return -1;
    int result = job->floating
                     ? 0
                     : pin_placement_from_json(&placement, pin_get(description, "placement"), err);
    for (size_t g = 0, rank = 0; result == 0 && g < request.ngroups; g++) {
        for (size_t end = rank + request.groups[g].nranks; rank < end; rank++) {
            size_t segment =
                (size_t)json_object_get_int(pin_get_item(description, "segments", rank));
            add_rank(&job->segments[MIN(segment, job->nsegments - 1)].group, &request.groups[g],
                     rank < placement.nranks ? &placement.domains[rank] : NULL);
        }
    }
    pin_placement_clear(&placement);
    pin_request_clear(&request);
    return result;
}

/* The worker has done the waiting, the warning about crowds, and the leaving out. */
static void confine_to_worker(struct job *job, const char *host)
{
    strings_add(&job->hosts, host);
    job->entries =
        (struct host_list){.entries = xcalloc(1, sizeof *job->entries.entries), .count = 1};
    job->starter = START_HERE;
    job->fanout = 1;
    job->share_after = job->wait_timeout = job->timeout = NO_LIMIT;
    job->crowding = PIN_CROWDING_ALLOW;
    job->ignore_inherited_mask = false;
}

int task_job_run(void)
{
    struct jobspec jobspec;
    struct pin_error err;
    json_object *description = json_object_from_fd(STDIN_FILENO);
    int status = EXIT_LAUNCHER;
    if (jobspec_from_json(&jobspec, pin_get(description, "jobspec"), &err) < 0 ||
        jobspec.job.nsegments == 0 || locate_ranks(&jobspec.job, description, &err) < 0) {
        fputs("pinrun: that option is for pinrun's own use; see --sweep\n", stderr);
    } else {
        confine_to_worker(&jobspec.job, pin_get_text(description, "host", NULL));
        status = mode_launch_run(&jobspec.job);
    }
    job_clear(&jobspec.job);
    json_object_put(description);
    return status;
}
