/* pinctl run: a pinrun of one wide rank. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/pinrun.h"

/* Returns only if it failed. */
static void exec_pinrun(const struct ctl_option options[], size_t noptions, char **command,
                        struct pin_error *err)
{
    char path[PATH_MAX];
    if (ctl_find_pinrun(path, err) < 0)
        return;
    const char *const start[] = {path, "--no-wireup", "--pty=auto", "-n", "1"};
    size_t nwords = 0, at = PIN_COUNT(start);
    while (command[nwords])
        nwords++;
    const char **argv = pin_calloc(at + 2 * noptions + 1 + nwords + 1, sizeof *argv, err);
    if (!argv)
        return;
    memcpy(argv, start, sizeof start);
    for (size_t i = 0; i < noptions; i++) {
        if (options[i].value && options[i].takes_value)
            argv[at++] = options[i].name;
        if (options[i].value)
            argv[at++] = options[i].value;
    }
    argv[at++] = "--";
    memcpy(argv + at, command, nwords * sizeof *argv);
    execv(path, (char **)argv);
    pin_fail_errno(err, "cannot run %s, which must be installed beside pinctl", path);
    free(argv);
}

/* Python's os.cpu_count() ignores the mask. The agent corrects both variables to the number of CPUs
 * that the command gets; the second tells it, and any launch inside, that the first is Pin's. */
static int mark_python_cpu_count(const char *cores, struct pin_error *err)
{
    const char *given = getenv("PYTHON_CPU_COUNT");
    if (given && *given)
        return 0;
    if (setenv("PYTHON_CPU_COUNT", cores, 1) < 0 || setenv("PIN_PYTHON_CPU_COUNT", cores, 1) < 0)
        return pin_fail_memory(err);
    return 0;
}

int ctl_run(char **args)
{
    enum { CORES, GPUS, MEMORY };
    struct ctl_option options[] = {
        [CORES] = {.name = "--cores", .takes_value = true},
        [GPUS] = {.name = "--gpus", .takes_value = true},
        [MEMORY] = {.name = "--mem", .takes_value = true},
        {.name = "--mem-limit", .takes_value = true},
        {.name = "--when-full", .takes_value = true},
        {.name = "--wait-timeout", .takes_value = true},
        {.name = "--timeout", .takes_value = true},
        {.name = "--kill-after", .takes_value = true},
        {.name = "--oversubscribe"},
        {.name = "--name", .takes_value = true},
        {.name = "--line-buffered"},
        {.name = "--get-stack-traces"},
        {.name = "--report-state-on-timeout"},
        {.name = "--report", .may_take_value = true},
        {.name = "--detach", .may_take_value = true},
    };
    char **command;
    int status = ctl_parse(args, options, PIN_COUNT(options), &command);
    if (status)
        return status;
    if (!*command || !(options[CORES].value || options[GPUS].value || options[MEMORY].value))
        return ctl_usage("run needs a count and a command, as in: run --cores 4 -- make -j4");
    options[CORES].value = options[CORES].value ?: "1";
    for (const struct ctl_option *count = &options[CORES]; count <= &options[GPUS]; count++) {
        if (count->value && ctl_number(count->value, INT64_MAX) < 1)
            return ctl_usage("%s needs a number of 1 or more, not '%s'", count->name, count->value);
    }

    /* The others have the same name in pinrun. */
    options[CORES].name = "--cpus-per-rank";
    options[GPUS].name = "--gpus-per-rank";
    options[MEMORY].name = "--mem-per-rank";
    struct pin_error err;
    if (mark_python_cpu_count(options[CORES].value, &err) == 0)
        exec_pinrun(options, PIN_COUNT(options), command, &err);
    return ctl_refuse(&err);
}
