#include "launcher/detach/detach.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/batch/batch.h"
#include "launcher/detach/descriptors.h"
#include "launcher/detach/logind.h"
#include "launcher/util/exit.h"
#include "launcher/util/value.h"
#include "libpin/client/ask.h"
#include "libpin/sys/clock.h"

/* The job may write much before the user's process gets to look. */
enum { MOST_RELAYED = 64 << 10 };

static bool is_in_batch_job(void)
{
    struct strings env = env_copy_own();
    bool is_inside = batch_mca_components(&env) || *(pin_batch_job_id(environ) ?: "");
    strings_clear(&env);
    return is_inside;
}

/* Shows the head's whole lines from *offset on: all, or only pinrun's own. */
static void relay(const struct detached *detached, off_t *offset, bool all)
{
    FILE *file = fopen(detached->output, "re");
    if (!file)
        return;
    static char text[MOST_RELAYED];
    ssize_t length = pread(fileno(file), text, sizeof text, detached->output_start + *offset);
    fclose(file);
    const char *end;
    for (const char *line = text;
         length > 0 && (end = memchr(line, '\n', (size_t)(text + length - line))); line = end + 1) {
        if (all || strncmp(line, "pinrun: ", strlen("pinrun: ")) == 0)
            fwrite(line, 1, (size_t)(end + 1 - line), stderr);
        *offset += end + 1 - line;
    }
}

static void warn_of_early_end(void)
{
    const char *outer = getenv("PIN_JOB"), *threat = logind_threat();
    if (outer && *outer)
        fputs("pinrun: warning: the job is inside another, whose cores it divides, and is killed "
              "if that one fails; detach it from outside\n",
              stderr);
    if (threat)
        fprintf(stderr, "pinrun: warning: %s\n", threat);
}

static int report_job(struct detached *detached)
{
    char *path = pin_make_printable(xstrdup(detached->output));
    fprintf(stderr, "pinrun: the job %s, and its output goes to %s\n",
            detached->state == PIN_JOB_WAITING ? "waits in the queue" : "has started", path);
    free(path);
    warn_of_early_end();
    puts(detached->id);
    if (pin_check_stdout() == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "pinrun: cannot print the id of job %s, which goes on: %m\n", detached->id);
    return EXIT_LAUNCHER;
}

static int report_refusal(const struct job *job, const struct detached *detached, int status,
                          bool was_explained)
{
    if (!job->detach_file && *detached->output)
        unlink(detached->output);
    if (WIFEXITED(status) && WEXITSTATUS(status) < EXIT_SIGNAL && *detached->output &&
        !was_explained)
        fputs("pinrun: the job was refused, and its output file did not take the reason; free some "
              "space, or launch it without --detach\n",
              stderr);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    fprintf(stderr, "pinrun: the job was ended before it had a place in the queue: %s\n",
            strsignal(WTERMSIG(status)));
    return EXIT_SIGNAL + WTERMSIG(status);
}

/* Until the job has its place, Ctrl-C or a hang-up ends it, and the user hears why it is slow. */
static int await_head(const struct job *job, struct detached *detached, pid_t head,
                      const sigset_t *signals)
{
    off_t offset = 0;
    for (;;) {
        int status, signal = sigtimedwait(signals, NULL, &(struct timespec){.tv_sec = 1});
        bool has_ended = waitpid(head, &status, WNOHANG) == head;
        bool has_place = detached->state != PIN_JOB_STARTING;
        relay(detached, &offset, has_ended && !has_place);
        if (has_place)
            return report_job(detached);
        if (has_ended)
            return report_refusal(job, detached, status, offset > 0);
        if (signal > 0 && signal != SIGCHLD && signal != SIGUSR1)
            kill(head, signal);
    }
}

/* Other jobs' connections would run through this one's ssh, and be cut when it ends. A master that
 * the user has is still used, since a new login may need a second factor. */
static void keep_connections_private(struct strings *remote_shell)
{
    if (remote_shell->count == 0)
        strings_add(remote_shell, "ssh");
    if (strcmp(basename(remote_shell->items[0]), "ssh") == 0)
        strings_add(remote_shell, "-oControlMaster=no");
}

static int become_head(struct job *job, struct detached *detached, char **argv,
                       struct pin_error *err)
{
    setsid();
    job->detached = detached;
    job->share_after = NO_LIMIT; /* it is meant to wait, also under the name mpirun */
    keep_connections_private(&job->remote_shell);
    pin_job_id(detached->id);
    int output = descriptors_open_output(job->detach_file, detached->id, detached->output, err);
    if (output < 0)
        return -1;
    detached->output_start = MAX(lseek(output, 0, SEEK_END), 0);
    return descriptors_leave_login(output, argv, err);
}

int detach_start(struct job *job, char **argv, struct pin_error *err)
{
    static const int awaited[] = {SIGCHLD, SIGUSR1, SIGINT, SIGTERM, SIGQUIT, SIGHUP};
    if (is_in_batch_job())
        return refuse(err, "--detach does not work in a batch job, whose end would kill the job; "
                           "start it with '&' and 'wait' for it, or submit it as a batch job");
    struct detached *detached =
        mmap(NULL, sizeof *detached, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (detached == MAP_FAILED || descriptors_choose_input(job) < 0)
        return pin_fail_errno(err, "cannot detach");
    detached->time = pin_microseconds_of_day();
    detached->parent = getpid();

    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < PIN_COUNT(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    pid_t head = fork();
    if (head > 0)
        exit(await_head(job, detached, head, &signals));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return head < 0 ? pin_fail_errno(err, "cannot detach") : become_head(job, detached, argv, err);
}

void detach_announce(struct detached *detached, enum pin_job_state state)
{
    if (detached->state != PIN_JOB_STARTING)
        return;
    detached->state = state;
    if (getppid() == detached->parent)
        kill(detached->parent, SIGUSR1);
}
