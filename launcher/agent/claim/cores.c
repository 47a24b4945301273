#include "launcher/agent/claim/cores.h"

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/agent/claim/delay.h"
#include "launcher/util/exit.h"
#include "libpin/client/details.h"
#include "libpin/sys/cgroup.h"

void cores_init(struct cores *cores, struct event_base *base, const struct jobspec *jobspec,
                const struct uplink *up)
{
    *cores = (struct cores){.up = up, .jobspec = jobspec, .base = base};
    pin_ask_init(&cores->ask);
    cores->ask.job = jobspec->id;
    cores->ask.nonblocking = true;
    cores->ask.gpus.shares = jobspec->job.when_full == PIN_WHEN_FULL_SHARE;
    cores->ask.timeout = MAX(jobspec->job.timeout, 0);
    /* An agent that came by ssh is not itself in the batch job. */
    const struct strings *inherited = &jobspec->job.segments[0].inherited;
    cores->ask.batch_job = pin_batch_job_id(inherited->items) ?: cores->ask.batch_job;
    if (jobspec->job.ignore_inherited_mask)
        pin_affinity_widen();
}

static hwloc_bitmap_t own_mask(void)
{
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    if (pin_affinity_get(0, mask) < 0)
        die("cannot read the CPU mask");
    return mask;
}

/* NULL, for all, on a kernel without NUMA or where the call is forbidden. */
static hwloc_bitmap_t own_memory_nodes(void)
{
    unsigned long words[1024 / (8 * sizeof(long))];
    if (syscall(SYS_get_mempolicy, NULL, words, 8 * sizeof words, NULL, MPOL_F_MEMS_ALLOWED) < 0)
        return NULL;
    hwloc_bitmap_t nodes = must(hwloc_bitmap_alloc());
    hwloc_bitmap_from_ulongs(nodes, PIN_COUNT(words), words);
    return nodes;
}

void cores_add_what_was_given(struct pin_request *request)
{
    if (!request->allowed) {
        request->allowed = own_mask();
        request->allowed_mems = own_memory_nodes();
    }
}

/* A library such as libgomp can narrow its caller's mask unasked, which few would think of. */
static struct pin_error explain_mask(const struct cores *cores, const char *text)
{
    hwloc_bitmap_t mask = own_mask(), cpuset;
    pin_affinity_widen();
    cpuset = own_mask();
    pin_affinity_set(0, mask);
    struct pin_error explained;
    if (cores->ask.nested)
        pin_fail(&explained, PIN_OK,
                 "%s (a launch inside a rank or a batch job has only its cores)", text);
    else if (!cores->ask.pretend && !hwloc_bitmap_isequal(mask, cpuset))
        pin_fail(&explained, PIN_OK,
                 "%s (pinrun inherited the CPU mask %s from its caller; --ignore-inherited-mask "
                 "uses %s)",
                 text, pin_set_text(mask).text, pin_set_text(cpuset).text);
    else
        pin_fail(&explained, PIN_OK, "%s", text);
    hwloc_bitmap_free(mask);
    hwloc_bitmap_free(cpuset);
    return explained;
}

void cores_report_grant(const struct cores *cores)
{
    size_t spare = (size_t)pin_get_int(cores->ask.reply.body, "spare_cores", PIN_MAX_CPUS, NULL);
    size_t quota = spare > 0 ? pin_cpus_within_quota() : 0;
    if (quota > 0) /* or a pool of spawned workers would be sized for all cores */
        spare = MIN(spare, quota - MIN(quota, cores->part->nranks));
    uplink_send(cores->up, FRAME_GRANTED, cores->attempt,
                must(PIN_OBJECT({"spare_cores", pin_json_int(spare)},
                                {"absent", pin_json_int(cores->part->absent_hardware)})));
}

static void warn_of_old_daemon(const struct cores *cores, json_object *turn)
{
    bool has_order = pin_get(cores->ask.turn, "detached") || pin_get(cores->ask.turn, "promoted");
    if (has_order && !pin_get(turn, "held"))
        uplink_warn(cores->up, "order",
                    "the running pind is from before an upgrade, and keeps no order among your "
                    "jobs; have it restarted with 'pinctl shutdown', which harms no job");
}

static void report_waiting(struct cores *cores, const char *text, json_object *turn)
{
    cores->has_waited = true;
    uplink_send(cores->up, FRAME_WAITING, cores->attempt,
                must(PIN_OBJECT({"text", pin_json_text(text)},
                                {turn ? "turn" : NULL, json_object_get(turn)})));
}

/* A turn tells the head that the job is in the queue. An older daemon sends none. */
static void report_queued(struct cores *cores)
{
    json_object *turn =
        must(json_object_get(pin_get(cores->ask.reply.body, "turn")) ?: json_object_new_object());
    warn_of_old_daemon(cores, turn);
    report_waiting(cores, cores->ask.reason, turn);
    json_object_put(turn);
}

static void report_failure(const struct cores *cores, const struct pin_error *err)
{
    const struct job *job = &cores->jobspec->job;
    if (err->code == PIN_FULL)
        uplink_fail(cores->up, FAILURE_OF_HOST, EXIT_FULL,
                    "no free %s: the job %s; try later, or use --when-full wait%s", job_awaits(job),
                    err->text, job->mem_per_rank > 0 ? "" : " or share");
    else
        uplink_fail(cores->up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s",
                    strstr(err->text, "PIND_") || strstr(err->text, "memory")
                        ? err->text
                        : explain_mask(cores, err->text).text);
}

/* A daemon from before an upgrade grants a paused claim, which then has to start over. */
static void become_ready(struct cores *cores)
{
    if (cores->ask.paused) {
        pin_ask_release(&cores->ask);
        return;
    }
    cores->is_ready = true;
    event_active(cores->granted, EV_TIMEOUT, 0);
}

static void claim(void *context);

static void wait_for_daemon(struct cores *cores)
{
    const struct pin_error *why = &cores->ask.delay;
    enum delay_verdict verdict = delay_judge(&cores->jobspec->job, &cores->ask);
    if (verdict == DELAY_FAIL) {
        report_failure(cores, why);
    } else if (verdict == DELAY_UNCLAIMED) {
        cores->absent = *why;
        pin_ask_release(&cores->ask);
        become_ready(cores);
    } else {
        char *text =
            xformat("%s%s", why->code == PIN_FULL ? "" : "cannot be placed yet, as ", why->text);
        if (verdict == DELAY_WAIT && !cores->ask.paused)
            report_waiting(cores, text, NULL);
        free(text);
        cores->changed = delay_ask_again(cores->base, &cores->ask, claim, cores);
    }
}

/* Where no daemon can be reached, the job runs unpinned unless it needs its claim. */
static void claim(void *context)
{
    struct cores *cores = context;
    struct pin_ask *ask = &cores->ask;
    bool needs_claim = delay_needs_claim(&cores->jobspec->job, ask);
    if (needs_claim || ask->heard)
        cores->absent.code = PIN_OK;
    struct pin_error err = cores->absent; /* one wait for a daemon that hangs is enough */
    event_drop(&cores->changed);
    bool failed = err.code || pin_ask_claim(ask, &err) < 0;
    if (failed && (needs_claim || err.code == PIN_FULL || err.code == PIN_INVALID)) {
        report_failure(cores, &err);
    } else if (failed) {
        cores->absent = err;
        become_ready(cores);
    } else if (ask->delayed) {
        wait_for_daemon(cores);
    } else if (ask->granted) {
        become_ready(cores);
    } else {
        if (!ask->paused)
            report_queued(cores);
        cores->changed = delay_ask_again(cores->base, &cores->ask, claim, cores);
    }
}

/* Forgets an answer that would be out of date, whether it has come or not. */
static void stop_asking(struct cores *cores)
{
    event_drop(&cores->changed);
    event_del(cores->granted);
    pin_close(&cores->ask.pending);
    cores->is_ready = false;
}

void cores_pause(struct cores *cores, bool paused)
{
    bool was_ready = cores->is_ready;
    if (!cores->is_wanted || paused == cores->ask.paused)
        return;
    stop_asking(cores);
    cores->ask.paused = paused;
    if (was_ready)
        report_waiting(cores, "gave its cores back while pinrun was stopped", NULL);
    if (paused && cores->ask.when_full == PIN_WHEN_FULL_FAIL) /* it has no place to keep */
        pin_ask_release(&cores->ask);
    else
        claim(cores);
}

/* A claim of memory has to fit into the NUMA nodes that the job is bound to. */
static void keep_to_bound_nodes(struct pin_request *request, const struct job *job)
{
    if (request->memory && request->allowed_mems && job->memory_nodes &&
        job->memory_policy == MEMORY_BIND &&
        pin_set_keep(request->allowed_mems, job->memory_nodes) < 0)
        must(NULL);
}

static json_object *describe(const struct job *job, const struct segment *segment)
{
    struct strings arguments = {segment->argv.items + 1, segment->argv.count - 1};
    json_object *whole = must(PIN_OBJECT({"name", pin_json_text(job->name)},
                                         {"arguments", strings_to_json(&arguments)},
                                         {"directory", pin_json_text(segment->directory)}));
    json_object *details = must(pin_details_copy(whole));
    json_object_put(whole);
    return details;
}

static void prepare_request(struct cores *cores, struct part *part, const struct frame *frame)
{
    cores_add_what_was_given(&part->request);
    keep_to_bound_nodes(&part->request, &cores->jobspec->job);
    cores->part = part;
    cores->attempt = frame->arg;
    cores->ask.request = &part->request;
    cores->ask.ranks = part->ranks;
    json_object_put(cores->ask.turn);
    cores->ask.turn = json_object_get(pin_get(frame->json, "turn"));
    cores->ask.command = part->of_rank[0]->segment->argv.items[0];
    json_object_put(cores->ask.details);
    cores->ask.details = describe(&cores->jobspec->job, part->of_rank[0]->segment);
    cores->ask.when_full =
        (enum pin_when_full)pin_get_choice(frame->json, "when_full", pin_when_full_names, NULL);
}

void cores_claim(struct cores *cores, struct part *part, const struct frame *frame)
{
    prepare_request(cores, part, frame);
    stop_asking(cores);
    cores->is_wanted = true;
    cores->ask.paused = false;
    cores->ask.heard |= pin_get_bool(frame->json, "heard", NULL);
    claim(cores);
}

void cores_preview(struct cores *cores, struct part *part, const struct frame *frame)
{
    struct pin_error err = cores->absent;
    prepare_request(cores, part, frame);
    cores->ask.nonblocking = false;
    if (err.code || pin_ask_preview(&cores->ask, &err) < 0) {
        report_failure(cores, &err);
    } else if (!cores->ask.granted) {
        uplink_fail(cores->up, FAILURE_OF_HOST, EXIT_FULL, "the job would wait: it %s",
                    cores->ask.reason);
    } else {
        cores_warn(cores);
        json_object *json = pin_placement_to_json(&cores->ask.placement);
        pin_json_put(&json, "absent", pin_json_int(part->absent_hardware));
        pin_json_put(&json, "tuning", strings_to_json(&part->tuning));
        uplink_send(cores->up, FRAME_PREVIEWED, frame->arg, must(json));
    }
}

void cores_release(struct cores *cores)
{
    stop_asking(cores);
    cores->is_wanted = false;
    pin_ask_release(&cores->ask);
}

void cores_forget_part(struct cores *cores)
{
    cores->part = NULL;
    cores->ask.request = NULL;
    cores->ask.ranks = NULL;
}

const struct pin_placement *cores_placement(const struct cores *cores)
{
    return cores->ask.granted ? &cores->ask.placement : NULL;
}

const struct pin_placement *cores_claimed(const struct cores *cores)
{
    return cores->jobspec->job.floating ? NULL : cores_placement(cores);
}

const struct pin_placement *cores_binding(const struct cores *cores)
{
    return cores->ask.pretend ? NULL : cores_placement(cores);
}

static bool warn_of_quota(const struct cores *cores)
{
    const struct pin_placement *placement = &cores->ask.placement;
    size_t wanted = 0;
    for (size_t i = 0; i < placement->nranks; i++)
        wanted += cores->jobspec->job.floating ? 1 : placement->domains[i].width;
    double quota = wanted > 1 && !cores->ask.pretend ? pin_cpu_quota("") : 0;
    if (quota <= 0 || (double)wanted <= quota)
        return false;
    uplink_warn(cores->up, "quota",
                "the job wants %zu CPUs, but its cgroup's CPU quota is %.3g, so it will be "
                "throttled; run fewer ranks or threads, or raise the quota",
                wanted, quota);
    return true;
}

enum contention cores_warn(const struct cores *cores)
{
    const struct pin_ask *ask = &cores->ask;
    const struct uplink *up = cores->up;
    if (!ask->granted) {
        uplink_warn(up, "unpinned", "running unpinned: %s", cores->absent.text);
        return CONTENTION_NONE;
    }
    if (ask->pretend && !getenv("PIND_DIR") && !getenv("PIND_TOPOLOGY"))
        uplink_warn(up, "unpinned",
                    "running unpinned: pind serves a pretend machine, until its owner runs 'pinctl "
                    "shutdown'");
    struct pin_error of_gpus = pin_gpu_check_warning(ask);
    if (of_gpus.code)
        uplink_warn(up, "gpus", "%s", of_gpus.text);
    const char *warning = ask->placement.warning;
    if (*warning)
        uplink_warn(up, "placement", "%s",
                    ask->placement.crowded ? explain_mask(cores, warning).text : warning);
    if (ask->shared)
        uplink_warn(
            up, "shared", "too few cores are free, so the job shares some with %s%s", ask->reason,
            ask->when_full == PIN_WHEN_FULL_SHARE ? "" : "; --when-full wait would wait instead");
    if (warn_of_quota(cores) || ask->placement.doubled)
        return CONTENTION_OWN_JOB;
    return ask->shared ? CONTENTION_OTHER_JOBS : CONTENTION_NONE;
}
