#include "launcher/head/head.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/preview.h"
#include "launcher/head/signals.h"
#include "launcher/head/worlds.h"
#include "launcher/job/jobspec.h"
#include "launcher/util/exit.h"

struct head {
    struct event_base *base;
    struct event *news; /* from the output, the ending or a world */
    struct output output;
    bool has_lost_output;
    struct ending ending;
    struct signals signals;
    struct report report;
    struct world first;
    struct worlds worlds;
};

static void judge_output(struct head *head)
{
    if (head->ending.stage == STAGE_OVER && output_queued(&head->output) == 0)
        output_check(&head->output);
    int problem = output_failure(&head->output);
    if (!problem || head->has_lost_output)
        return;
    head->has_lost_output = true;
    if (problem == EPIPE) { /* as in `pinrun ... | head` */
        ending_fail(&head->ending, FAILURE_ON_PURPOSE, EXIT_SIGNAL + SIGPIPE, NULL);
        return;
    }
    output_say(&head->output, "cannot write the job's output: %s; send it elsewhere",
               strerror(problem));
    ending_fail(&head->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER, NULL);
}

static void on_news(void *context)
{
    struct head *head = context;
    worlds_tend(&head->worlds);
    if (head->first.errand)
        head->first.errand->resume(head->first.errand);
    judge_output(head);
    if (head->ending.stage == STAGE_ABANDONED ||
        (head->ending.stage == STAGE_OVER && output_queued(&head->output) == 0))
        event_base_loopbreak(head->base);
}

/* epoll refuses regular files, which any of the standard streams may be. */
static struct event_base *make_loop(void)
{
    struct event_config *config = must(event_config_new());
    event_config_require_features(config, EV_FEATURE_FDS);
    struct event_base *base = must(event_base_new_with_config(config));
    event_config_free(config);
    return base;
}

static void print_result(const struct world *world)
{
    if (world->census) {
        json_object *census = discovery_census(&world->discovery);
        puts(must((char *)pin_json_line(census)));
        json_object_put(census);
    } else {
        preview_print(world->job, &world->plan, world->acquire.placements, &world->acquire.tuning);
    }
}

/* Returns the job's status, or pinrun's own if that was 0 and the report is lost. */
static int deliver_report(struct head *head, int status)
{
    const char *file = head->first.job->report_file;
    struct pin_error err;
    head->report.status = status;
    if (!file && head->ending.stage != STAGE_ABANDONED) {
        if (head->report.nranks > 0 && head->output.errors->mid_line)
            fputc('\n', stderr);
        report_print(&head->report, stderr);
    } else if (file && report_save(&head->report, file, &err) < 0) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        return status ? status : EXIT_LAUNCHER;
    }
    return status;
}

static void head_init(struct head *head, json_object *jobspec)
{
    head->first.base = head->base = make_loop();
    head->first.ending = &head->ending;
    head->first.report = &head->report;
    head->news = timer_new(head->base, on_news, head);
    output_init(&head->output, head->base, head->news);
    ending_init(&head->ending, head->base, &head->worlds.world_trees, &head->output, head->news);
    signals_init(&head->signals, head->base, &head->ending, head->first.job->kill_after);
    worlds_found(&head->worlds, &head->first, jobspec);
}

static void head_clear(struct head *head)
{
    worlds_clear(&head->worlds);
    signals_clear(&head->signals);
    report_clear(&head->report);
    ending_clear(&head->ending);
    output_clear(&head->output);
    event_drop(&head->news);
    event_base_free(head->base);
}

static int run(struct job *job, bool census, struct errand *errand, agent_main_t *agent_main)
{
    struct head head = {.first = {.job = job, .census = census, .errand = errand}};
    struct pin_error err;
    json_object *jobspec = NULL;
    if ((job->report_file && !job->dry_run && report_check_file(job->report_file, &err) < 0) ||
        !(jobspec = jobspec_to_json(job, &err))) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        return EXIT_LAUNCHER;
    }
    local_fork(&head.first.local, job, agent_main);
    head_init(&head, jobspec);
    event_base_dispatch(head.base);
    if (errand)
        errand->stop(errand);
    if (head.first.has_result && !head.ending.decided)
        print_result(&head.first);
    int status = deliver_report(&head, head.ending.status);
    head_clear(&head);
    signals_pass_on_interrupt(&head.signals, status);
    return status;
}

int head_run(struct job *job, bool census, agent_main_t *agent_main)
{
    return run(job, census, NULL, agent_main);
}

int head_run_errand(struct job *job, struct errand *errand, agent_main_t *agent_main)
{
    return run(job, false, errand, agent_main);
}
