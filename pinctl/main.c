/* pinctl: show and administer a node. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "pinctl/args.h"
#include "pinctl/commands.h"

/* The first is also what pinctl does without a command. */
static const struct command {
    const char *name;
    const char *arguments;
    const char *purpose;
    int (*run)(char **args);
} commands[] = {
    {"status", " [--json] [--hosts LIST]",
     "Show who holds which core, and who waits (the default).", ctl_status},
    {"top", " [--interval SECONDS]", "The same, live, with each core's load.", ctl_top},
    {"metrics", "", "Print the status in Prometheus's text format.", ctl_metrics},
    {"free", "", "Print the CPUs of the free cores as a list, like 0-3,8.", ctl_free},
    {"doctor", " [--json] [--hosts LIST]", "Say what slows jobs down on this node, and what to do.",
     ctl_doctor},
    {"stacks", " [--full] JOB", "Show where each rank of a job is, with file and line.",
     ctl_stacks},
    {"repin", " [--dry-run] [--watch] [PID...]",
     "Move other launchers' ranks that share a core onto free ones.", ctl_repin},
    {"run",
     " [--cores N] [--mem SIZE] [--gpus N] [--when-full wait|fail|share]\n"
     "             [--wait-timeout T] [--timeout T] [--kill-after T] [--oversubscribe]\n"
     "             [--mem-limit SIZE] [--report[=FILE]] [--detach[=FILE]] [--name NAME]\n"
     "             [--line-buffered] [--get-stack-traces] [--report-state-on-timeout]\n"
     "             -- COMMAND [ARGS]",
     "Run any command, even a launcher, on cores, memory and GPUs of its own.", ctl_run},
    {"cancel", " [--signal SIGNAL] JOB...", "End jobs that run or wait, or send them a signal.",
     ctl_cancel},
    {"wait", " [--user USER] JOB...", "Wait until jobs have ended, and exit with their status.",
     ctl_wait},
    {"log", " [-f | --follow] [--user USER] JOB",
     "Print a job's output; with -f, follow it until the job ends.", ctl_log},
    {"promote", " JOB", "Put a waiting job ahead of its user's other waiting jobs.", ctl_promote},
    {"history", " [--json] [--since TIME] [--last N] [--user USER] [JOB...]",
     "List your jobs that have ended, or say all that is known of some.", ctl_history},
    {"usage", " [--json] [--since TIME] [--own]", "Add up core-hours and GPU-hours, held and used.",
     ctl_usage_hours},
    {"drain", " LIST [--reason TEXT] [--hosts LIST]",
     "Take the cores of these CPUs out of use. Running jobs keep them.", ctl_drain},
    {"resume", " LIST [--hosts LIST]", "Put drained cores back into use.", ctl_resume},
    {"reserve", " JOB --user USER (--cores N | --cpus LIST)",
     "Set cores aside for a batch job, and print their CPUs.", ctl_reserve},
    {"enter", " JOB (--pid PID | -- COMMAND [ARGS])",
     "Put a process or a command onto a batch job's cores.", ctl_enter},
    {"release", " JOB", "End a batch job's reservation.", ctl_release},
    {"hook",
     " torque|openpbs|slurm begin|enter|end [--pid PID] [--slots N]\n"
     "              [--attached] JOB [USER]\n"
     "  pinctl hook check [SYSTEM]",
     "The same from a batch system's hook, or check this node's hooks; see pin-batch(7).",
     ctl_hook},
    {"shutdown", "", "Stop the daemon. Jobs go on and keep their cores.", ctl_shutdown},
};

static int print_help(const struct command shown[], size_t count)
{
    puts("Usage:");
    for (size_t i = 0; i < count; i++)
        printf("  pinctl %s%s\n      %s\n", shown[i].name, shown[i].arguments, shown[i].purpose);
    puts("  pinctl --help | --version\n\nThe manual is pinctl(1).");
    return 0;
}

static bool asks_for_help(const char *word)
{
    return word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));
}

static int dispatch(char **args)
{
    if (asks_for_help(*args))
        return print_help(commands, PIN_COUNT(commands));
    if (*args && strcmp(*args, "--version") == 0) {
        puts("pinctl (Pin) " PIN_VERSION);
        return 0;
    }
    if (!*args || **args == '-')
        return commands[0].run(args);
    for (size_t i = 0; i < PIN_COUNT(commands); i++) {
        if (strcmp(*args, commands[i].name) == 0)
            return asks_for_help(args[1]) ? print_help(&commands[i], 1) : commands[i].run(args + 1);
    }
    return ctl_usage("unknown command '%s'", *args);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* the daemon's text is UTF-8, whatever the user's locale */
    int status = dispatch(argv + (argc > 0));
    if (pin_check_stdout() == 0)
        return status;
    struct pin_error err;
    pin_fail_errno(&err, "cannot write the output");
    return ctl_refuse(&err);
}
