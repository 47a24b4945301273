#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher/agent/agent.h"
#include "launcher/cli/cli.h"
#include "launcher/fabric/probe.h"
#include "launcher/head/head.h"
#include "launcher/head/pid_file.h"
#include "launcher/head/preview.h"
#include "launcher/job/task.h"
#include "launcher/reach/gate.h"
#include "launcher/sweep/autotune.h"
#include "launcher/sweep/dry_run.h"
#include "launcher/sweep/sweep.h"
#include "launcher/sweep/task_job.h"
#include "launcher/util/exit.h"

/* A closed one would be taken by the next file that is opened. */
static void open_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_LAUNCHER);
    }
}

/* Below these, the libraries that pinrun calls crash or exit before it can say why. */
static void check_limits(void)
{
    static const struct {
        unsigned resource;
        rlim_t least;
        const char *text;
    } limits[] = {
        {RLIMIT_STACK, 64 << 10,
         "pinrun: the limit on the stack is too low; raise 'ulimit -s' to 64 or more\n"},
        {RLIMIT_NOFILE, 16,
         "pinrun: the limit on open files is too low; raise 'ulimit -n' to 64 or more\n"},
    };
    for (size_t i = 0; i < PIN_COUNT(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) == 0 && limit.rlim_cur < limits[i].least) {
            fputs(limits[i].text, stderr);
            _exit(EXIT_LAUNCHER);
        }
    }
}

static int run(struct job *job, bool census)
{
    for (size_t i = 0; i < job->warnings.count; i++)
        fprintf(stderr, "pinrun: warning: %s\n", job->warnings.items[i]);
    struct pin_error err;
    if (job->pid_file && pid_file_write(job->pid_file, &err) < 0) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        return EXIT_LAUNCHER;
    }
    if (job->sweep.values && !job->dry_run)
        return sweep_run(job, agent_run);
    if (job->sweep.values && sweep_dry_run(job) < 0)
        return EXIT_LAUNCHER;
    if (job->topology) {
        setenv("HWLOC_PLUGINS_PATH", "", 1); /* they are slow to load, and Pin uses none */
        return preview_pretend(job);
    }
    if (job->check_fabric) {
        strings_add(&job->segments[0].argv, "pinrun");
        strings_add(&job->segments[0].argv, "--fabric-probe");
    }
    return head_run(job, census, agent_run);
}

static int parse_and_run(int argc, char **argv, bool census)
{
    struct job job;
    struct pin_error err;
    int parsed = cli_parse(&job, argc, argv, environ, &err), status = EXIT_SUCCESS;
    if (parsed < 0) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        status = EXIT_LAUNCHER;
    } else if (parsed == 0) {
        status = job.autotune_rounds ? autotune_run(&job, argv, agent_run) : run(&job, census);
    }
    job_clear(&job);
    if (status != EXIT_SUCCESS || pin_check_stdout() == 0)
        return status;
    perror("pinrun: cannot write the result");
    return EXIT_LAUNCHER;
}

int main(int argc, char **argv)
{
    check_limits();
    open_standard_streams();
    signal(SIGCHLD, SIG_DFL);
    /* Or the buffers of heavy output would go back to the kernel, and be faulted in, all the time.
     */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);

    /* How Pin's own programs call pinrun. */
    if (argc == 2 && strcmp(argv[1], "--agent") == 0)
        agent_run_remote();
    if (argc == 2 && strcmp(argv[1], GATE_OPTION) == 0) {
        int link = gate_call_back();
        agent_run(link, link, true);
    }
    if (argc == 2 && strcmp(argv[1], LOCAL_AGENT_OPTION) == 0) {
        int link = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
        prctl(PR_SET_NAME, "pinrun");
        agent_run(link, link, false);
    }
    if (argc == 2 && strcmp(argv[1], TASK_OPTION) == 0)
        return task_job_run(agent_run);
    if (argc == 2 && strcmp(argv[1], "--fabric-probe") == 0)
        return fabric_probe_main();
    if (argc == 3 && strcmp(argv[1], "--census") == 0)
        return parse_and_run(
            4, (char *[]){argv[0], (char *)"-hosts", argv[2], (char *)"true", NULL}, true);
    return parse_and_run(argc, argv, false);
}
