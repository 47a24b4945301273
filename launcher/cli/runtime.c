#include "launcher/cli/runtime.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/common.h"
#include "launcher/cli/dialect.h"
#include "launcher/cli/remote.h"
#include "launcher/cli/variables.h"

int set_status_is_fatal(struct parser *p, const char *value)
{
    bool fatal;
    if (read_switch(value, &fatal, p->err) < 0)
        return -1;
    p->job->tolerates.status = !fatal || p->job->tolerates.signal;
    return 0;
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
#define SIGNAL(name)     \
    {                    \
#name, SIG##name \
    }
    static const struct {
        const char *name;
        int number;
    } signals[] = {SIGNAL(HUP),  SIGNAL(INT),  SIGNAL(QUIT),   SIGNAL(ABRT), SIGNAL(USR1),
                   SIGNAL(USR2), SIGNAL(ALRM), SIGNAL(TERM),   SIGNAL(CONT), SIGNAL(TSTP),
                   SIGNAL(URG),  SIGNAL(XCPU), SIGNAL(VTALRM), SIGNAL(PROF), SIGNAL(PWR)};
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
                            "the signals that reach the ranks are fixed; leave out '%.20s', and "
                            "see pinrun(1)",
                            words.items[i]);
    }
    strings_clear(&words);
    return result;
}

/* A row that neither sets nor refuses is ignored. */
static const struct variable directives[] = {
    {{"error-nonzero-status", "abort-nonzero-status"}, .set = set_status_is_fatal},
    {{"recoverable"}, set_going_on, .preset = "yes"},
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
