#include "launcher/head/running.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/head/terminal.h"
#include "launcher/job/layout.h"
#include "launcher/job/tools.h"
#include "launcher/util/exit.h"

/* While more than this waits for the reader, hosts are not told to send more. */
enum { MOST_QUEUED = 1 << 20 };

/* On top of their own, so that a few hosts need not stop for every credit. */
enum { SHARED_WINDOW = 1 << 20 };

static size_t share_of_window(const struct plan *plan)
{
    return SHARED_WINDOW / MAX(plan->nparts, 1);
}

static void on_time_limit(void *context)
{
    struct running *running = context;
    if (running->ending->state.stage >= STAGE_OVER) /* only its reader is late */
        return;
    ending_time_out(running->ending, running->job, running->most_joined > 0);
    ending_fail(running->ending, FAILURE_TOLERATED, EXIT_TIMEOUT,
                "the job ran past its --timeout of %g s, and is being ended",
                (double)running->job->timeout / 1000);
}

void running_start(struct running *running, struct event_base *base, const struct job *job,
                   const struct plan *plan, struct ending *ending)
{
    *running = (struct running){.job = job,
                                .plan = plan,
                                .ending = ending,
                                .tree = ending->world_trees->trees[plan->world_info.world],
                                .redirect = redirect_create(job, plan),
                                .scratch = must(evbuffer_new()),
                                .time_limit = timer_new(base, on_time_limit, running),
                                .busy_hosts = must(hwloc_bitmap_alloc()),
                                .without_ranks = must(hwloc_bitmap_alloc()),
                                .with_leftovers = must(hwloc_bitmap_alloc()),
                                .owed = xcalloc(job->hosts.count, sizeof *running->owed),
                                .most_joined = plan->world_info.awaited,
                                .least_left = SIZE_MAX};
    struct pin_error err;
    if (redirect_create_files(running->redirect, &err) < 0) {
        ending_fail(ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        return;
    }
    for (size_t i = 0; i < plan->nparts; i++)
        hwloc_bitmap_set(running->busy_hosts, (unsigned)plan->parts[i].host);
    running->nbusy = plan->nparts;
    ending_state_launch(&ending->state);
    json_object *layout = layout_to_json(plan, job);
    bool lends_stdin = terminal_lend(base, job, plan, ending, &layout);
    tree_send(running->tree, &(struct frame){FRAME_LAUNCH, ALL_HOSTS, .json = must(layout)});
    tree_send(running->tree,
              &(struct frame){FRAME_CREDIT, ALL_HOSTS, .arg = (uint32_t)share_of_window(plan)});
    input_start(&running->input, base, running->tree, plan, job->stdin_rank, lends_stdin);
    timer_start(running->time_limit, job->timeout);
}

void running_clear(struct running *running)
{
    if (running->job && running->job->pty.when != PTY_NEVER)
        terminal_take_back();
    redirect_destroy(running->redirect);
    if (running->scratch)
        evbuffer_free(running->scratch);
    input_clear(&running->input);
    causes_clear(&running->causes);
    event_drop(&running->time_limit);
    hwloc_bitmap_free(running->busy_hosts);
    hwloc_bitmap_free(running->without_ranks);
    hwloc_bitmap_free(running->with_leftovers);
    free(running->owed);
}

static bool has_room(const struct running *running)
{
    return output_queued(running->ending->output) <= MOST_QUEUED;
}

static void grant_credit(struct running *running, size_t host)
{
    /* Each credit wakes the agent, so they come in large steps. */
    if (running->owed[host] < (OUTPUT_WINDOW + share_of_window(running->plan)) / 3)
        return;
    tree_send(running->tree,
              &(struct frame){FRAME_CREDIT, (uint32_t)host, .arg = (uint32_t)running->owed[host]});
    running->owed[host] = 0;
}

void running_resume_output(struct running *running)
{
    if (!running->held_back || !has_room(running))
        return;
    for (size_t i = 0; i < running->plan->nparts; i++)
        grant_credit(running, running->plan->parts[i].host);
    running->held_back = false;
}

/* That is worth saying even of a job that has failed already. */
static void lose_output(struct running *running, const struct pin_error *err)
{
    if (output_is_first(running->ending->output, "file"))
        output_say(running->ending->output, "%s", err->text);
    ending_fail(running->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, NULL);
}

static void acknowledge_output(struct running *running, const struct frame *frame)
{
    running->owed[frame->host] += frame->length;
    if (has_room(running))
        grant_credit(running, frame->host);
    else
        running->held_back = true;
}

static void take_output(struct running *running, const struct frame *frame, int fd)
{
    struct pin_error err;
    struct output *output = running->ending->output;
    if (frame->arg >= running->plan->size)
        return;
    if (redirect_apply(running->redirect, (int)frame->arg, fd, frame->body, frame->length,
                       running->scratch, &err) < 0)
        lose_output(running, &err);
    output_add(output, fd, running->scratch);
    acknowledge_output(running, frame);
}

static void blame_early_rank(struct running *running)
{
    const struct job *job = running->job;
    struct strings tool = tools_command(&job->tools, running->early_rank);
    bool has_terminal = job->pty.when != PTY_NEVER && job->pty.rank == running->early_rank;
    char *cure = tool.count == 0 ? xstrdup("every rank must run the MPI program")
                 : has_terminal
                     ? xformat("%s must run the program", tool.items[0])
                     : xformat("%s must run the program, and if it takes commands, add --pty=%d",
                               tool.items[0], running->early_rank);
    ending_fail(running->ending, FAILURE_OF_RANK, EXIT_FAILURE,
                "%srank %d on %s exited without calling MPI_Init, where the others wait for it; %s",
                running->plan->world_info.world ? "spawned " : "", running->early_rank,
                job->hosts.items[running->early_host], cure);
    free(cure);
    strings_clear(&tool);
}

static void check_mpi_entries(struct running *running, const struct frame *frame)
{
    if (frame->type == FRAME_JOINED) {
        running->most_joined = MAX(running->most_joined, frame->arg);
    } else if (frame->arg < running->least_left) {
        running->least_left = frame->arg;
        running->early_rank = json_object_get_int(pin_get(frame->json, "rank"));
        running->early_host = frame->host;
    }
    if (running->least_left < running->most_joined)
        blame_early_rank(running);
}

bool running_has_ranks(const struct running *running)
{
    return !hwloc_bitmap_isincluded(running->busy_hosts, running->without_ranks);
}

/* Once they are all that is left on any host. Those of a job that has failed are ended with it. */
static void disown_leftovers(struct running *running)
{
    const struct ending_state *ending = &running->ending->state;
    if (running->nbusy == 0 || ending->stage != STAGE_RUNNING || ending->has_failed ||
        !hwloc_bitmap_isincluded(running->busy_hosts, running->with_leftovers))
        return;
    hwloc_bitmap_zero(running->with_leftovers);
    tree_send(running->tree, &(struct frame){.type = FRAME_DISOWN, .host = ALL_HOSTS});
}

static void host_is_done(struct running *running, uint32_t host)
{
    input_taken(&running->input, host, false);
    if (!hwloc_bitmap_isset(running->busy_hosts, host))
        return;
    hwloc_bitmap_clr(running->busy_hosts, host);
    struct pin_error err;
    if (--running->nbusy == 0 && redirect_close_files(running->redirect, &err) < 0)
        lose_output(running, &err);
    if (running->nbusy == 0)
        causes_say(&running->causes, running->job, running->plan, running->ending->output);
}

void running_receive(struct running *running, const struct frame *frame)
{
    if (running->job->pty.when != PTY_NEVER)
        terminal_receive(frame);
    switch (frame->type) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        take_output(running, frame, frame->type == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO);
        break;
    case FRAME_SCREEN:
        output_add_screen(running->ending->output, frame->body, frame->length);
        acknowledge_output(running, frame);
        break;
    case FRAME_INPUT_TAKEN:
        input_taken(&running->input, frame->host, frame->arg);
        break;
    case FRAME_JOINED:
    case FRAME_LEFT:
        check_mpi_entries(running, frame);
        break;
    case FRAME_VANISHED:
        tree_send(running->tree, &(struct frame){FRAME_PEER_GONE, ALL_HOSTS, frame->arg,
                                                 .json = json_object_get(frame->json)});
        break;
    case FRAME_LEFTOVERS:
        hwloc_bitmap_set(running->with_leftovers, frame->host);
    /* fall through */
    case FRAME_EXITED:
        hwloc_bitmap_set(running->without_ranks, frame->host);
        disown_leftovers(running);
        break;
    case FRAME_FAILED:
        causes_add(&running->causes, running->job, frame);
        break;
    case FRAME_DONE:
    case FRAME_LOST:
        causes_add(&running->causes, running->job, frame);
        host_is_done(running, frame->host);
        disown_leftovers(running);
        break;
    default:
        break;
    }
}
