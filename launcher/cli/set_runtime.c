/* Setters for how ranks are started, and what happens when one fails. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "launcher/cli/dialect.h"
#include "launcher/cli/variables.h"

/* Stops at the first item of the list that fails. */
static int set_each(struct parser *p, const char *list, int (*set)(struct parser *, char *))
{
    struct strings words = split(list, ",");
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++)
        result = set(p, words.items[i]);
    strings_clear(&words);
    return result;
}

/* A sweep's log must not call a task a success because of a file that was meant for single jobs. */
static int tolerate(struct parser *p, struct tolerance tolerance)
{
    if (!p->is_sweep || !p->from_file)
        p->job->tolerates = tolerance;
    return 0;
}

int set_keep_going(struct parser *p, const char *value)
{
    bool on;
    return read_switch(value, &on, p->err) ?: tolerate(p, (struct tolerance){on, on, on});
}

int set_status_is_fatal(struct parser *p, const char *value)
{
    struct tolerance tolerance = p->job->tolerates;
    bool fatal;
    if (read_switch(value, &fatal, p->err) < 0)
        return -1;
    tolerance.status = !fatal || tolerance.signal;
    return tolerate(p, tolerance);
}

int set_finalize_optional(struct parser *p, const char *value)
{
    struct tolerance tolerance = p->job->tolerates;
    return read_switch(value, &tolerance.no_finalize, p->err) ?: tolerate(p, tolerance);
}

int set_exec_agent(struct parser *p, const char *value)
{
    replace_text(&p->exec_agent, value);
    return 0;
}

int set_dry_run(struct parser *p, const char *value)
{
    return read_switch(value, &p->job->dry_run, p->err);
}

/* "stacksize", "stacksize:unlimited" or "openfiles:4096". The ranks get pinrun's own limits. */
static int set_limit(struct parser *p, char *value)
{
    static const char *const names[RLIM_NLIMITS] = {
        [RLIMIT_CORE] = "core",       [RLIMIT_FSIZE] = "filesize",
        [RLIMIT_AS] = "maxmem",       [RLIMIT_NOFILE] = "openfiles",
        [RLIMIT_STACK] = "stacksize", [RLIMIT_NPROC] = "maxchildren"};
    const char *name = strsep(&value, ":"), *at = value ?: "max";
    size_t wanted = SIZE_MAX;
    if (!is_one_of(at, "max unlimited") && (!scan_number(&at, INT64_MAX, &wanted) || *at))
        return refuse(p->err, "after '%.20s:', write a number or unlimited", name);
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        if (names[resource] && is_one_of(name, names[resource]) && !getrlimit(resource, &limit)) {
            limit.rlim_cur = MIN(wanted, limit.rlim_max);
            setrlimit(resource, &limit);
            return 0;
        }
    }
    return refuse_word(name, "core filesize maxmem openfiles stacksize maxchildren", p->err);
}

int set_limits(struct parser *p, const char *value)
{
    return set_each(p, is_one_of(value, "1") ? "openfiles,maxchildren,filesize" : value, set_limit);
}

static int check_signal(struct parser *p, char *word)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"HUP", SIGHUP},       {"INT", SIGINT},   {"QUIT", SIGQUIT}, {"ABRT", SIGABRT},
                   {"USR1", SIGUSR1},     {"USR2", SIGUSR2}, {"ALRM", SIGALRM}, {"TERM", SIGTERM},
                   {"CONT", SIGCONT},     {"TSTP", SIGTSTP}, {"URG", SIGURG},   {"XCPU", SIGXCPU},
                   {"VTALRM", SIGVTALRM}, {"PROF", SIGPROF}, {"PWR", SIGPWR}};
    for (size_t i = 0; i < PIN_COUNT(signals); i++) {
        if (is_one_of(after_prefix(word, "SIG") ?: word, signals[i].name) ||
            strtol(word, NULL, 10) == signals[i].number)
            return 0;
    }
    if (is_one_of(word, "all"))
        return 0;
    return refuse(p->err, "pinrun cannot forward '%.20s' to the ranks; leave it out", word);
}

int check_forwarded_signals(struct parser *p, const char *value)
{
    return set_each(p, value, check_signal);
}

static int set_stacks_at_timeout(struct parser *p, const char *value)
{
    return read_switch(value, &p->job->stacks_at_timeout, p->err);
}

static int set_stack_traces(struct parser *p, const char *value)
{
    return read_switch(value, &p->job->get_stack_traces, p->err);
}

/* A row that neither sets nor refuses is ignored. */
static const struct variable directives[] = {
    {{"error-nonzero-status", "abort-nonzero-status"}, .set = set_status_is_fatal},
    {{"recoverable"}, set_keep_going, .preset = "yes"},
    {{"donotlaunch"}, .set = set_dry_run},
    {{"timeout"}, .set = set_timeout},
    {{"spawn-timeout"}, .set = set_connect_timeout},
    {{"exec-agent"}, .set = set_exec_agent},
    {{"default-exec-agent"}, set_exec_agent, .preset = ""},
    {{"output-proctable"}, .set = set_report},
    {{"report-state-on-timeout"}, .set = set_stacks_at_timeout},
    {{"get-stack-traces"}, .set = set_stack_traces},
    {.names = {"show-progress", "report-child-jobs-separately", "aggregate-help-messages",
               "fwd-environment"}},
    {{"stop-on-exec", "stop-in-init", "stop-in-app"}, .refusal = HINT_TOOL_FIRST},
    {{"notifyerrors", "autorestart", "continuous", "max-restarts"}, .refusal = HINT_OWN_LAUNCHER},
};

static int read_directive(struct parser *p, char *value)
{
    const char *word = strsep(&value, "=");
    for (const struct variable *row = directives; row < directives + PIN_COUNT(directives); row++) {
        for (const char *const *name = row->names; *name; name++) {
            if (!abbreviates(word, *name))
                continue;
            if ((row->set || row->refusal) && variable_set(p, row, value ?: "true") < 0)
                return refuse(p->err, "%s: %s", *name, p->err->text);
            return 0;
        }
    }
    return refuse_word(word, "error-nonzero-status recoverable donotlaunch timeout exec-agent",
                       p->err);
}

int set_runtime_options(struct parser *p, const char *value)
{
    return set_each(p, value, read_directive);
}
