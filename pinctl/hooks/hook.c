/* pinctl hook: all that a batch system's hooks do. Whatever goes wrong, it succeeds in seconds. */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "libpin/client/rundir.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/hooks/check.h"

/* The batch system's commands get the first part of the time, so that some is left for pind. */
enum { TOTAL_SECONDS = HOOK_COMMAND_SECONDS + 3 };

struct hook {
    const struct hook_system *system;
    const struct event *event;
    struct hook_job job;
};

struct event {
    const char *name;
    size_t noperands;
    bool quiet; /* its stderr is that of each of the job's tasks */
    void (*run)(struct hook *hook);
};

PIN_PRINTF(2, 3) static void log_warning(const struct hook *hook, const char *format, ...)
{
    char text[1024];
    int length = snprintf(text, sizeof text, "job %.200s ", hook->job.wanted.job);
    va_list args;
    va_start(args, format);
    vsnprintf(text + length, sizeof text - (size_t)length, format, args);
    va_end(args);
    if (!hook->event->quiet)
        ctl_say("%s", text);
    syslog(LOG_DAEMON | LOG_WARNING, "%s", pin_make_printable(text));
}

static void enter(struct hook *hook)
{
    struct pin_error err = {0};
    struct entrant entrant = {hook->job.pid, hook->job.attached, !hook->system->binds_tasks};
    json_object *reply = reservation_enter(hook->job.wanted.job, entrant, &err);
    if (!reply)
        log_warning(hook, "has process %d outside its cores: %s", hook->job.pid, err.text);
    else if (hook->system->after_enter)
        hook->system->after_enter(&hook->job);
    json_object_put(reply);
}

static void extend_path(void)
{
    char *path;
    if (asprintf(&path, "%s:" HOOK_EXTRA_PATH, pin_getenv("PATH", HOOK_DEFAULT_PATH)) < 0)
        return;
    setenv("PATH", path, 1);
    free(path);
}

static json_object *reserve(struct hook *hook, struct pin_error *err)
{
    struct hook_job *job = &hook->job;
    extend_path();
    if (hook->system->find_cpus(job, err) < 0)
        return NULL;
    job->wanted.alive_at = pin_now();
    job->wanted.alive = hook->system->list_jobs(job, err);
    if (err->code)
        log_warning(hook, "leaves ended jobs' reservations in place: %s", err->text);
    return reservation_make(&job->wanted, err);
}

static void begin(struct hook *hook)
{
    struct pin_error err = {0};
    json_object *reply = reserve(hook, &err);
    if (!reply)
        log_warning(hook, "runs without cores of its own: %s", err.text);
    if (*pin_get_text(reply, "warning", NULL))
        log_warning(hook, "%s", pin_get_text(reply, "warning", NULL));
    if (pin_get_bool(reply, "shared", NULL))
        log_warning(hook, "shares cores: %s", pin_get_text(reply, "reason", NULL));
    if (reply && hook->job.pid)
        enter(hook);
    json_object_put(reply);
    reservation_clear(&hook->job.wanted);
}

static void end(struct hook *hook)
{
    struct pin_error err = {0};
    json_object *reply = reservation_release(hook->job.wanted.job, &err);
    if (!reply)
        log_warning(hook, "keeps any reservation until the next job begins: %s", err.text);
    json_object_put(reply);
}

static const struct event events[] = {
    {"begin", 2, false, begin}, {"enter", 1, true, enter}, {"end", 1, false, end}};

extern const struct hook_system torque_hook, openpbs_hook, slurm_hook;
static const struct hook_system *const systems[] = {&torque_hook, &openpbs_hook, &slurm_hook};

/* Further operands are ignored, so that a prologue can pass on all its arguments. */
static int parse_job(struct hook *hook, char **args)
{
    struct ctl_option options[] = {{.name = "--pid", .takes_value = true},
                                   {.name = "--slots", .takes_value = true},
                                   {.name = "--attached"},
                                   {.name = "--exclusive"}};
    int status = ctl_parse(args, options, PIN_COUNT(options), &args);
    if (status)
        return status;
    for (size_t i = 0; i < hook->event->noperands; i++) {
        if (!args[i] || !*args[i])
            return ctl_usage("the hook was not told the job's %s", i ? "user" : "id");
    }
    hook->job.wanted.job = args[0];
    hook->job.wanted.user = args[1];
    hook->job.attached = options[2].value;
    hook->job.wanted.exclusive = options[3].value;
    hook->job.pid = (pid_t)ctl_number(options[0].value ?: "0", INT32_MAX);
    hook->job.wanted.slots = (long)ctl_number(options[1].value ?: "0", PIN_MAX_CPUS);
    if (hook->job.pid < 0 || hook->job.wanted.slots < 0)
        return ctl_usage("--pid and --slots each need a number");
    return hook->event->run == enter && !hook->job.pid ? ctl_usage("enter needs --pid") : 0;
}

static bool parse(struct hook *hook, char **args)
{
    for (size_t i = 0; args[0] && i < PIN_COUNT(systems); i++) {
        if (strcmp(args[0], systems[i]->name) == 0)
            hook->system = systems[i];
    }
    for (size_t i = 0; args[0] && args[1] && i < PIN_COUNT(events); i++) {
        if (strcmp(args[1], events[i].name) == 0)
            hook->event = &events[i];
    }
    if (hook->system && hook->event)
        return parse_job(hook, args + 2) == 0;
    ctl_usage("hook needs check, or else torque, openpbs or slurm, and then begin, enter or end");
    return false;
}

static void on_alarm(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

/* The work is done in a child, so that neither a crash nor a hung name service fails the job. */
static int run_hook(char **args)
{
    struct hook hook = {.job.deadline = pin_now() + HOOK_COMMAND_SECONDS * 1000};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (!parse(&hook, args))
        return 0;
    /* A hook that runs as the user has the job's variables, which are not meant for it. */
    if (geteuid() != 0 && pin_rundir_has_system())
        unsetenv("PIND_DIR");
    pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(TOTAL_SECONDS);
        hook.event->run(&hook);
        exit(0);
    }
    int status;
    signal(SIGALRM, on_alarm);
    alarm(TOTAL_SECONDS + 1); /* the log may hang too */
    if (child < 0 || waitpid(child, &status, 0) < 0)
        log_warning(&hook, "missed the hook's '%s': %s", hook.event->name, strerror(errno));
    else if (WIFSIGNALED(status))
        log_warning(&hook, "missed the hook's '%s': %s", hook.event->name,
                    WTERMSIG(status) == SIGALRM ? "it ran out of time"
                                                : strsignal(WTERMSIG(status)));
    return 0;
}

int ctl_hook(char **args)
{
    if (!*args || strcmp(*args, "check") != 0)
        return run_hook(args);
    extend_path();
    return check_hooks(systems, PIN_COUNT(systems), args + 1);
}
