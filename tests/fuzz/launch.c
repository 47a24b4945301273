/* All that happens to a job before anything is claimed. What the head encodes, agents must read. */
#include <stdlib.h>

#include "launcher/cli/cli.h"
#include "launcher/job/jobspec.h"
#include "launcher/job/layout.h"
#include "tests/fuzz/fuzz.h"

/* Beyond this, more of the same only takes time. */
enum { MANY_RANKS = 256 };

static void send_jobspec(const struct job *job)
{
    struct pin_error err;
    struct jobspec jobspec;
    json_object *json = must(jobspec_to_json(job, &err));
    int result = jobspec_from_json(&jobspec, json, &err);
    assert(result == 0 && jobspec.job.nsegments == job->nsegments);
    job_clear(&jobspec.job);
    json_object_put(json);
}

static void send_layout(const struct plan *plan, const struct job *job)
{
    struct pin_error err;
    struct layout layout;
    json_object *json = layout_to_json(plan, job);
    int result = layout_from_json(&layout, json, &err);
    assert(result == 0 && layout.size == plan->size);
    for (size_t s = 0; s < plan->nparts; s++)
        assert(layout_run_of(&layout, (size_t)plan->parts[s].ranks->rank)->node_id == s);
    layout_clear(&layout);
    json_object_put(json);
}

static void place_part(const struct planned_part *part)
{
    struct pin_error err;
    struct pin_request request;
    struct pin_placement placement = {0};
    json_object *json = must(pin_request_to_json(&part->request));
    int result = pin_request_from_json(&request, json, &err);
    assert(result == 0);
    if (pin_place(fuzz_machine(), &(struct pin_occupancy){0}, &request, &placement, &err) == 0)
        assert(placement.nranks == part->nranks &&
               hwloc_bitmap_isincluded(placement.cpus, fuzz_machine()->cpus));
    pin_placement_clear(&placement);
    pin_request_clear(&request);
    json_object_put(json);
}

void fuzz_plan(const struct job *job)
{
    struct pin_error err;
    struct pin_shape shape;
    struct plan plan;
    pin_shape(fuzz_machine(), &(struct pin_request){0}, &shape, &err);
    struct host_facts *facts = xcalloc(job->hosts.count, sizeof *facts);
    for (size_t i = 0; i < job->hosts.count; i++) /* the third name is the first one's machine */
        facts[i] = (struct host_facts){.same_as = i == 2 ? 0 : i, .shape = shape};
    if (plan_make(&plan, job, facts, &err) == 0 && plan.size <= MANY_RANKS) {
        send_layout(&plan, job);
        place_part(plan.parts);
    }
    plan_clear(&plan);
    free(facts);
}

void fuzz_launch(char **argv, char **envp)
{
    struct pin_error err = {0};
    struct job job;
    int argc = 0;
    while (argv[argc])
        argc++;
    int result = cli_parse(&job, argc, argv, envp, &err);
    assert(result >= 0 || *err.text);
    if (result == 0) {
        if (job.check_fabric) /* its mode names the program */
            strings_add(&job.segments->argv, "pinrun");
        send_jobspec(&job);
        fuzz_plan(&job);
    }
    job_clear(&job);
}
