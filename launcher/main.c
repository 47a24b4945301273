/* pinrun: reads the command line and runs the job in its mode, or acts as one of its own helpers.
 */

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher/agent/io/guard.h"
#include "launcher/cli/cli.h"
#include "launcher/detach/detach.h"
#include "launcher/fabric/probe.h"
#include "launcher/head/mode.h"
#include "launcher/head/pid_file.h"
#include "launcher/job/task.h"
#include "launcher/reach/callback.h"
#include "launcher/sweep/autotune.h"
#include "launcher/sweep/dry_run.h"
#include "launcher/sweep/sweep.h"
#include "launcher/sweep/task_job.h"
#include "launcher/sweep/workers.h"
#include "launcher/unwind/unwinder.h"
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

static int run_in_its_mode(struct job *job, char **argv)
{
    if (job->autotune_rounds)
        return autotune_run(job, argv);
    if (job->check_fabric)
        return mode_fabric_check_run(job);
    if (job->sweep.values)
        return job->dry_run ? sweep_dry_run(job) : sweep_run(job);
    return job->dry_run ? mode_dry_run(job) : mode_launch_run(job);
}

static int run_status(struct job *job, char **argv)
{
    (void)argv;
    return mode_status_run(job);
}

static int parse_and_run(int argc, char **argv, int (*run)(struct job *, char **argv))
{
    struct job job;
    struct pin_error err;
    int parsed = cli_parse(&job, argc, argv, environ, &err), status = EXIT_SUCCESS;
    bool is_as_typed = parsed == 0 && !autotune_is_inside(&job);
    for (size_t i = 0; is_as_typed && i < job.warnings.count; i++)
        fprintf(stderr, "pinrun: warning: %s\n", job.warnings.items[i]);
    job.is_outermost = is_as_typed && run == run_in_its_mode && !job.dry_run;
    if (job.is_outermost && job.detach)
        parsed = detach_start(&job, argv, &err);
    if (is_as_typed && parsed == 0 && job.pid_file)
        parsed = pid_file_write(job.pid_file, &err);
    if (parsed < 0) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        status = EXIT_LAUNCHER;
    } else if (parsed == 0) {
        status = run(&job, argv);
    }
    job_clear(&job);
    if (status != EXIT_SUCCESS || pin_check_stdout() == 0)
        return status;
    perror("pinrun: cannot write the result");
    return EXIT_LAUNCHER;
}

static void run_local_agent(int link)
{
    agent_run(link, false, workers_receive);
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

    local_agent_main = run_local_agent;

    /* How Pin's own programs call pinrun. */
    const char *role = argc == 2 ? argv[1] : "";
    if (strcmp(role, "--agent") == 0)
        agent_run_remote(workers_receive);
    if (strcmp(role, CALLBACK_OPTION) == 0)
        agent_run(callback_connect(), true, workers_receive);
    if (strcmp(role, LOCAL_AGENT_OPTION) == 0) {
        prctl(PR_SET_NAME, "pinrun");
        run_local_agent(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    }
    if (strcmp(role, TASK_OPTION) == 0)
        return task_job_run();
    if (strcmp(role, UNWINDER_OPTION) == 0)
        unwinder_run();
    if (strcmp(role, "--fabric-probe") == 0)
        return fabric_probe_main();
    if (argc == 5 && strcmp(argv[1], GUARD_OPTION) == 0)
        return guard_main(argv + 2);
    if (argc > 3 && strcmp(argv[1], "--pinctl-on") == 0) {
        argv[1] = (char *)"-hosts";
        return parse_and_run(argc, argv, run_status);
    }
    return parse_and_run(argc, argv, run_in_its_mode);
}
