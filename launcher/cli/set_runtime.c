/* Setters for how ranks are started, and what happens when one fails. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"
#include "launcher/cli/variables.h"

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

static bool is_forwarded(const char *word)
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
            return true;
    }
    return is_one_of(word, "all");
}

int check_forwarded_signals(struct parser *p, const char *value)
{
    struct strings words = split(value, ",");
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++) {
        if (!is_forwarded(words.items[i]))
            result = refuse(p->err,
                            "pinrun cannot forward '%.20s' to the ranks; leave it out of the list",
                            words.items[i]);
    }
    strings_clear(&words);
    return result;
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
    {.names = {"show-progress", "report-state-on-timeout", "get-stack-traces",
               "report-child-jobs-separately", "aggregate-help-messages", "fwd-environment"}},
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
    struct strings words = split(value, ",");
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++)
        result = read_directive(p, words.items[i]);
    strings_clear(&words);
    return result;
}
