/* pinctl cancel. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pinctl/commands.h"
#include "pinctl/jobs/arguments.h"
#include "pinctl/jobs/lookup.h"

enum { PATIENCE_MS = 6000, LOOK_MICROSECONDS = 2000 };

/* 0 if the word names none. */
static int read_signal(const char *word)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"HUP", SIGHUP},   {"INT", SIGINT},   {"QUIT", SIGQUIT},     {"ILL", SIGILL},
                   {"TRAP", SIGTRAP}, {"ABRT", SIGABRT}, {"BUS", SIGBUS},       {"FPE", SIGFPE},
                   {"KILL", SIGKILL}, {"USR1", SIGUSR1}, {"SEGV", SIGSEGV},     {"USR2", SIGUSR2},
                   {"PIPE", SIGPIPE}, {"ALRM", SIGALRM}, {"TERM", SIGTERM},     {"CHLD", SIGCHLD},
                   {"CONT", SIGCONT}, {"STOP", SIGSTOP}, {"TSTP", SIGTSTP},     {"URG", SIGURG},
                   {"XCPU", SIGXCPU}, {"XFSZ", SIGXFSZ}, {"VTALRM", SIGVTALRM}, {"PROF", SIGPROF},
                   {"IO", SIGIO},     {"PWR", SIGPWR},   {"WINCH", SIGWINCH},   {"SYS", SIGSYS}};
    const char *name = strncasecmp(word, "SIG", 3) == 0 ? word + 3 : word;
    for (size_t i = 0; i < PIN_COUNT(signals); i++) {
        if (strcasecmp(name, signals[i].name) == 0)
            return signals[i].number;
    }
    int64_t number = ctl_number(word, SIGRTMAX);
    return number < 0 ? 0 : (int)number;
}

static int send_request(const struct live_job *job, int signal, struct pin_error *err)
{
    bool ends = pin_signal_ends_job(signal);
    if (!ends && signal != SIGCONT && job->state != PIN_JOB_RUNNING)
        return pin_fail(err, PIN_INVALID,
                        "job %s has not started, so no rank can take the signal; without --signal "
                        "it is taken out of the queue",
                        job->id);
    if (live_job_request(job,
                         PIN_OBJECT({"request", pin_json_text("signal")},
                                    {"signal", pin_json_int(signal)},
                                    {"uid", pin_json_int(getuid())}),
                         err) < 0)
        return -1;
    bool stays_stopped = !ends && signal != SIGCONT && live_job_is_stopped(job);
    return stays_stopped ? 0 : live_job_signal(job, SIGCONT, err);
}

static bool await_end(struct live_job *job, int64_t deadline)
{
    while (live_job_update(job)) {
        if (pin_now() >= deadline)
            return false;
        usleep(LOOK_MICROSECONDS);
    }
    return true;
}

/* A head that does not answer is killed as a last resort, and its agents then kill the ranks. */
static void give_up_on(const struct live_job *job, int signal)
{
    if (signal == SIGKILL)
        live_job_signal(job, SIGKILL, NULL);
    else
        ctl_say("job %s is still ending, and will be killed after its --kill-after; --signal KILL "
                "does that now",
                job->id);
}

/* From the back of the queue to its front, and then those that run; or one would start as another
 * leaves. */
static int by_urgency(const void *left, const void *right)
{
    const struct live_job *one = left, *other = right;
    return PIN_COMPARE(one->state, other->state)
               ?: PIN_COMPARE(one->promoted, other->promoted)
                      ?: PIN_COMPARE(other->started, one->started)
                             ?: PIN_COMPARE(other->pid, one->pid);
}

static int cancel_all(struct live_job jobs[], size_t count, int signal)
{
    struct pin_error err;
    int status = 0;
    int64_t patience = pin_signal_ends_job(signal) ? PATIENCE_MS : 0;
    int64_t deadline = pin_now() + patience;
    qsort(jobs, count, sizeof *jobs, by_urgency);
    for (struct live_job *job = jobs; job < jobs + count; job++) {
        if (job > jobs && job->pid == job[-1].pid) { /* it was named twice */
            live_job_close(job);
        } else if (send_request(job, signal, &err) < 0) {
            status = ctl_refuse(&err);
            live_job_close(job);
        } else if (job->state != PIN_JOB_RUNNING) {
            await_end(job, deadline);
        }
    }
    deadline = pin_now() + patience;
    for (struct live_job *job = jobs; job < jobs + count; job++) {
        if (patience > 0 && !await_end(job, deadline))
            give_up_on(job, signal);
        live_job_close(job);
    }
    return status;
}

int ctl_cancel(char **args)
{
    struct ctl_option option = {.name = "--signal", .takes_value = true};
    int status = jobs_parse("cancel", args, &option, 1, SIZE_MAX);
    if (status)
        return status;
    int signal = option.value ? read_signal(option.value) : SIGTERM;
    if (!signal)
        return ctl_usage("--signal needs a name such as USR1, or a number, not '%s'", option.value);
    size_t nwords = 0, count = 0;
    while (args[nwords])
        nwords++;
    struct pin_error err;
    struct live_job *jobs = pin_calloc(nwords, sizeof *jobs, &err);
    if (!jobs)
        return ctl_refuse(&err);
    pin_raise_limit(RLIMIT_NOFILE);
    struct job_lookup lookup = JOB_LOOKUP_NONE;
    for (size_t i = 0; i < nwords; i++) {
        if (job_require_live(&lookup, args[i], &jobs[count], &err) == 0)
            count++;
        else
            status = ctl_refuse(&err);
    }
    job_lookup_clear(&lookup);
    status |= cancel_all(jobs, count, signal);
    free(jobs);
    return status;
}
