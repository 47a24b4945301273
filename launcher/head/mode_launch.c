/* The usual mode: it launches the job's first world, and each world that ranks spawn. They have
 * agents of their own, and share the output, the ending, MPI's names and the report. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/collective.h"
#include "launcher/head/head.h"
#include "launcher/head/launch.h"
#include "launcher/head/names.h"
#include "launcher/head/recorder.h"
#include "launcher/head/report.h"
#include "launcher/head/spawn.h"
#include "launcher/job/jobspec.h"
#include "launcher/util/exit.h"

struct worlds {
    struct launch first;
    struct spawned *spawned; /* each until it is over */
    struct collectives collectives;
    struct names names;
    struct report report;
    bool (*is_explained)(const struct frame *failure); /* or NULL */
};

struct spawned {
    struct worlds *worlds;
    struct job job;
    struct world world;
    struct launch launch;
    struct requester parent;
    struct spawned *next;
};

static void receive_of(struct worlds *worlds, struct launch *launch, const struct frame *frame);

static int compare_to_rank(const void *key, const void *item)
{
    size_t wanted = *(const size_t *)key, rank = (size_t)((const struct planned_rank *)item)->rank;
    return (wanted > rank) - (wanted < rank);
}

/* NULL if the launch has no such rank running. */
static const struct planned_rank *find_rank(const struct launch *launch, size_t rank,
                                            uint32_t *host)
{
    if (!launch || launch->phase != LAUNCH_RUNNING)
        return NULL;
    const struct plan *plan = &launch->world->plan;
    for (const struct planned_part *part = plan->parts; part < plan->parts + plan->nparts; part++) {
        const struct planned_rank *found =
            bsearch(&rank, part->ranks, part->nranks, sizeof *found, compare_to_rank);
        *host = (uint32_t)part->host;
        if (found)
            return found;
    }
    return NULL;
}

static const struct launch *find_launch(const struct worlds *worlds, size_t number)
{
    for (const struct spawned *each = worlds->spawned; each; each = each->next) {
        if (each->world.info.world == number)
            return &each->launch;
    }
    return number == 0 ? &worlds->first : NULL;
}

/* The head has changed its own limits by now, and all worlds' namespaces stem from one secret. */
static json_object *make_jobspec(const struct job *job, const struct world *first, size_t number,
                                 struct pin_error *err)
{
    static const char *const kept[] = {"limits", "secret"};
    json_object *jobspec = jobspec_to_json(job, err);
    if (!jobspec)
        return NULL;
    for (size_t i = 0; i < PIN_COUNT(kept); i++)
        pin_json_put(&jobspec, kept[i], json_object_get(pin_get(first->jobspec, kept[i])));
    char *id = xformat("%s+%zu", pin_get_text(first->jobspec, "id", NULL), number);
    pin_json_put(&jobspec, "id", pin_json_text(id));
    free(id);
    return must(jobspec);
}

static void receive_of_spawned(void *context, const struct frame *frame)
{
    struct spawned *spawned = context;
    bool was_running = spawned->launch.phase == LAUNCH_RUNNING;
    receive_of(spawned->worlds, &spawned->launch, frame);
    recorder_receive(spawned->worlds->first.world->job->recorder, &spawned->world, frame);
    if (!was_running && spawned->launch.phase == LAUNCH_RUNNING)
        requester_answer(&spawned->parent,
                         must(PIN_OBJECT({"world", pin_json_int(spawned->world.info.world)})));
}

static int start_spawned(struct worlds *worlds, const struct segment *parent,
                         const struct requester *requester, json_object *request,
                         struct pin_error *err)
{
    const struct world *first = worlds->first.world;
    size_t number = first->ending->world_trees->count;
    if (number == MAX_WORLDS)
        return pin_fail(err, PIN_INVALID, "a job can do that %d times at most", MAX_WORLDS - 1);

    struct spawned *spawned = xcalloc(1, sizeof *spawned);
    *spawned = (struct spawned){.worlds = worlds, .parent = *requester, .next = worlds->spawned};
    json_object *jobspec = NULL;
    if (spawn_describe_job(&spawned->job, request, parent, first->job, err) == 0)
        jobspec = make_jobspec(&spawned->job, first, number, err);
    if (!jobspec) {
        job_clear(&spawned->job);
        free(spawned);
        return -1;
    }
    worlds->spawned = spawned;
    spawned->world = (struct world){.job = &spawned->job,
                                    .info = {.world = number,
                                             .universe = first->plan.world_info.universe,
                                             .awaited = pin_get_bool(request, "awaited", NULL),
                                             .notes = json_object_get(pin_get(request, "notes"))},
                                    .base = first->base,
                                    .ending = first->ending,
                                    .receive = receive_of_spawned,
                                    .context = spawned};
    local_fork_and_exec(&spawned->world.local, &spawned->job);
    /* The head's other children are the job's own now. */
    spawned->world.local.adopts_orphans = first->local.adopts_orphans;
    world_init(&spawned->world, jobspec);
    world_note_other(&spawned->world, first);
    for (const struct spawned *each = spawned->next; each; each = each->next)
        world_note_other(&spawned->world, &each->world);
    launch_start(&spawned->launch, &spawned->world);
    return 0;
}

static void spawn(struct worlds *worlds, const struct launch *launch,
                  const struct requester *requester, json_object *request)
{
    const struct world *world = launch->world;
    size_t rank = (size_t)pin_get_int(request, "rank", JOB_MAX_RANKS, NULL);
    const struct planned_rank *parent = find_rank(launch, rank, &(uint32_t){0});
    struct pin_error err;
    if (!parent || world->ending->state.stage != STAGE_RUNNING)
        requester_answer(requester, NULL);
    else if (start_spawned(worlds, &world->job->segments[parent->segment], requester, request,
                           &err) < 0)
        ending_fail(world->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER,
                    "cannot spawn for rank %d: %s", parent->rank, err.text);
}

static int answer(struct worlds *worlds, const struct launch *launch, const struct frame *frame,
                  struct pin_error *err)
{
    const struct world *world = launch->world;
    struct requester requester = {world->ending->world_trees, world->info.world, frame->host,
                                  frame->arg};
    const char *verb = pin_get_text(frame->json, "verb", NULL);
    if (strcmp(verb, "publish") == 0)
        return names_publish(&worlds->names, &requester, frame->json, err);
    if (strcmp(verb, "spawn") == 0)
        spawn(worlds, launch, &requester, frame->json);
    else if (strcmp(verb, "lookup") == 0)
        names_lookup(&worlds->names, &requester, frame->json);
    else
        names_unpublish(&worlds->names, &requester, frame->json);
    return 0;
}

/* To the agent of this world and rank, if that is still there. */
static bool forward(const struct worlds *worlds, const size_t address[2], struct frame frame)
{
    if (!find_rank(find_launch(worlds, address[0]), address[1], &frame.host))
        return false;
    world_trees_send(worlds->first.world->ending->world_trees, address[0], &frame);
    return true;
}

/* A fetch from a rank that is gone goes back as an empty answer. */
static void route(const struct worlds *worlds, struct frame frame)
{
    char *tag = (char *)frame.body;
    size_t numbers[4];
    if (!memchr(tag, '\0', frame.length))
        return;
    for (size_t i = 0; i < PIN_COUNT(numbers); i++)
        numbers[i] = strtoul(tag, &tag, 10);
    if (frame.type == FRAME_FETCH && forward(worlds, numbers, frame))
        return;
    frame.type = FRAME_FETCHED;
    forward(worlds, numbers + 2, frame);
}

static bool has_ranks(const struct launch *launch)
{
    return launch->phase != LAUNCH_RUNNING || running_has_ranks(&launch->running);
}

/* After a tolerated failure, what the ranks left running is ended once no world has ranks. */
static void end_leftovers_of_failed_job(const struct worlds *worlds)
{
    struct ending *ending = worlds->first.world->ending;
    if (!ending->state.has_failed || ending->state.stage != STAGE_RUNNING ||
        has_ranks(&worlds->first))
        return;
    for (const struct spawned *each = worlds->spawned; each; each = each->next) {
        if (has_ranks(&each->launch))
            return;
    }
    ending_fail(ending, FAILURE_OF_RANK, ending->state.status, NULL);
}

static void receive_of(struct worlds *worlds, struct launch *launch, const struct frame *frame)
{
    const struct world *world = launch->world;
    struct pin_error err;
    int result = 0;
    stack_queries_receive(&world->ending->stacks, world, frame);
    if (frame->type == FRAME_REQUEST)
        result = answer(worlds, launch, frame, &err);
    else if (frame->type == FRAME_COLLECT)
        result = collectives_join(&worlds->collectives, world->ending->world_trees, &world->plan,
                                  frame, &err);
    else if (frame->type == FRAME_FETCH || frame->type == FRAME_FETCHED)
        route(worlds, *frame);
    else if (frame->type == FRAME_USED)
        report_add(&worlds->report, world->info.world, frame->json);
    else if (frame->type == FRAME_FAILED && worlds->is_explained && worlds->is_explained(frame))
        ending_fail(world->ending, frame->arg,
                    (int)pin_get_int(frame->json, "status", UINT8_MAX, NULL), NULL);
    else
        launch_receive(launch, frame);
    if (result < 0)
        ending_fail(world->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER, "%s", err.text);
    end_leftovers_of_failed_job(worlds);
}

static void remove_first(struct spawned **list)
{
    struct spawned *spawned = *list;
    *list = spawned->next;
    /* After a failure its parent is ended, and should not bury the cause under messages. */
    if (spawned->launch.phase != LAUNCH_RUNNING && !spawned->world.ending->state.has_failed)
        requester_answer(&spawned->parent, NULL);
    launch_clear(&spawned->launch);
    world_clear(&spawned->world);
    json_object_put(spawned->world.info.notes);
    job_clear(&spawned->job);
    free(spawned);
}

static void start(void *self, struct world *world)
{
    launch_start(&((struct worlds *)self)->first, world);
}

static void receive(void *self, const struct frame *frame)
{
    struct worlds *worlds = self;
    receive_of(worlds, &worlds->first, frame);
}

static void resume(void *self)
{
    struct worlds *worlds = self;
    running_resume_output(&worlds->first.running);
    for (struct spawned **list = &worlds->spawned; *list;) {
        running_resume_output(&(*list)->launch.running);
        if (launch_is_over(&(*list)->launch))
            remove_first(list);
        else
            list = &(*list)->next;
    }
    if (!worlds->spawned && launch_is_over(&worlds->first))
        ending_complete(worlds->first.world->ending);
}

static void ask_hosts_of(const struct launch *launch, struct stack_query *query)
{
    hwloc_const_bitmap_t hosts = launch->running.busy_hosts;
    if (launch->phase != LAUNCH_RUNNING)
        return;
    for (int host = -1; (host = hwloc_bitmap_next(hosts, host)) >= 0;)
        stack_query_send(query, launch->world, (uint32_t)host, 0);
}

static void ask_for_stacks(void *self, struct stack_query *query)
{
    const struct worlds *worlds = self;
    ask_hosts_of(&worlds->first, query);
    for (const struct spawned *each = worlds->spawned; each; each = each->next)
        ask_hosts_of(&each->launch, query);
}

/* Returns the job's status, or pinrun's own if that was 0 and the report is lost. */
static int deliver_report(struct report *report, const struct world *world, int status)
{
    const char *file = world->job->report_file;
    struct pin_error err;
    report->status = status;
    if (!file && world->ending->state.stage != STAGE_ABANDONED) {
        if (report->nranks > 0 && world->ending->output->errors->mid_line)
            fputc('\n', stderr);
        report_print(report, stderr);
    } else if (file && report_save(report, file, &err) < 0) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        return status ?: EXIT_LAUNCHER;
    }
    return status;
}

static int finish(void *self, int status)
{
    struct worlds *worlds = self;
    status = deliver_report(&worlds->report, worlds->first.world, status);
    while (worlds->spawned)
        remove_first(&worlds->spawned);
    launch_clear(&worlds->first);
    collectives_clear(&worlds->collectives);
    names_clear(&worlds->names);
    report_clear(&worlds->report);
    return status;
}

int mode_launch_run_pinrun(struct job *job, bool (*is_explained)(const struct frame *))
{
    static const struct mode mode = {start, receive, resume, finish, ask_for_stacks};
    struct pin_error err;
    if (job->report_file && report_check_file(job->report_file, &err) < 0) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        return EXIT_LAUNCHER;
    }
    return head_run(job, &mode, &(struct worlds){.is_explained = is_explained});
}

int mode_launch_run(struct job *job)
{
    return mode_launch_run_pinrun(job, NULL);
}
