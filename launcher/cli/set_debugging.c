/* --pty and --tool, and Intel MPI's ways to name tools. */
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/setters.h"
#include "launcher/job/tools.h"
#include "launcher/util/lines.h"

int set_pty(struct parser *p, const char *value)
{
    size_t rank = 0;
    bool is_auto = value && is_one_of(value, "auto");
    if (value && !is_auto && !(scan_number(&value, JOB_MAX_RANKS, &rank) && !*value))
        return refuse(p->err, "a terminal is for one rank; write its number, as in --pty=3");
    p->job->pty = (struct pty_rule){is_auto ? PTY_IN_FOREGROUND : PTY_ALWAYS, (int)rank};
    return 0;
}

int set_tool(struct parser *p, const char *value)
{
    size_t nranks;
    if (tool_check(value, &nranks, p->err) < 0)
        return refuse(p->err, "%s; the form is RANKS:COMMAND", p->err->text);
    strings_add(&p->job->tools, value);
    p->job->tool_ranks = MAX(p->job->tool_ranks, nranks);
    return 0;
}

/* To Intel's launcher, quotes and backslashes are letters like any other. */
static char *escape(const char *command)
{
    char *escaped = xcalloc(2 * strlen(command) + 1, 1);
    for (char *end = escaped; *command; *end++ = *command++) {
        if (strchr("\"'\\", *command))
            *end++ = '\\';
    }
    return escaped;
}

static int check_gtool_mode(const char *mode, struct pin_error *err)
{
    if (is_one_of(mode, "attach"))
        return refuse(err, "=attach is not supported; start the rank under the debugger, as with "
                           "--tool '3:gdb --args' --pty=3");
    if (is_one_of(mode, "node-wide"))
        return refuse(err, "=node-wide is not supported; leave it out, for a tool on each rank");
    return is_one_of(mode, "exclusive") ? 0 : refuse_word(mode, "exclusive", err);
}

/* COMMAND:RANKS[=MODE,...][@PROCESSOR]. Ranks that the job lacks are no error there. */
static int add_gtool(struct parser *p, char *command)
{
    char *modes = strrchr(command, ':');
    if (!modes)
        return refuse(p->err, "name the ranks after the command, as in valgrind:0,4-7");
    *modes++ = '\0';
    if (strchr(modes, '@'))
        return refuse(p->err, "a kind of processor after '@' is not supported; name only ranks");
    const char *ranks = strsep(&modes, "=");
    for (char *mode; (mode = strsep(&modes, ","));) {
        if (check_gtool_mode(trim(mode), p->err) < 0)
            return -1;
    }
    char *escaped = escape(command), *tool = xformat("%s:%s", ranks, escaped);
    strings_add(&p->gtools, tool);
    int result = tool_check(tool, &(size_t){0}, p->err);
    free(tool);
    free(escaped);
    return result;
}

static int add_gtools(struct parser *p, const char *list)
{
    struct strings tools = split(list, ";");
    int result = 0;
    for (size_t i = 0; i < tools.count && result == 0; i++)
        result = *tools.items[i] ? add_gtool(p, tools.items[i]) : 0;
    strings_clear(&tools);
    return result;
}

/* As under Intel's launcher, the first option replaces the variable, and later ones do not count.
 */
static bool replaces_gtools(struct parser *p)
{
    if (p->gtools_are_typed) {
        strings_add(&p->job->warnings, "only the first -gtool or -gtoolfile counts; put ';' "
                                       "between the tools of one option");
        return false;
    }
    p->gtools_are_typed = p->typed;
    strings_clear(&p->gtools);
    return true;
}

int set_gtool(struct parser *p, const char *value)
{
    return replaces_gtools(p) ? add_gtools(p, value) : 0;
}

static int read_gtool_line(void *context, char *line, size_t number, struct pin_error *err)
{
    (void)number, (void)err;
    return add_gtools(context, line);
}

int set_gtool_file(struct parser *p, const char *value)
{
    return replaces_gtools(p) ? lines_read(value, read_gtool_line, p, p->err) : 0;
}

int debugging_resolve(struct parser *p)
{
    struct job *job = p->job;
    strings_add_all(&job->tools, p->gtools);
    p->gtools = (struct strings){0};
    if (job->check_fabric)
        strings_clear(&job->tools);
    if (job->pty.when != PTY_NEVER && (job->sweep.values || job->autotune_rounds))
        return refuse(p->err, "--pty is for a single launch; run the command without %s",
                      job->sweep.values ? "--sweep" : "--autotune");
    if (job->pty.when == PTY_ALWAYS && job->detach)
        return refuse(p->err, "a detached job has no terminal; drop --pty, or run the job in tmux");
    if (job->tools.count > 0 && job->autotune_rounds)
        return refuse(p->err, "--autotune would time the tool; drop --tool, -gtool or I_MPI_GTOOL");
    return 0;
}
