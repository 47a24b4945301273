/* pinctl log. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pinctl/commands.h"
#include "pinctl/jobs/arguments.h"
#include "pinctl/jobs/lookup.h"

static int fail_without_file(const char *id, struct pin_error *err)
{
    return pin_fail(err, PIN_INVALID,
                    "the output of job %s is not in a file that you can read; --detach keeps it in "
                    "one",
                    id);
}

static int open_recorded(const struct pin_record *record, struct pin_error *err)
{
    if (!*record->output)
        return fail_without_file(record->id, err);
    int fd = open(record->output, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        pin_fail(err, PIN_INVALID, "cannot read %s, where job %s wrote its output on %s: %s",
                 record->output, record->id, record->host, strerror(errno));
    return fd;
}

static int open_output(struct job_lookup *job, struct pin_error *err)
{
    int fd = job->record ? -1 : live_job_open_output(&job->live);
    if (fd >= 0)
        return fd;
    if (!job->record && live_job_update(&job->live))
        return fail_without_file(job->live.id, err);
    if (!job->record) { /* it has only just ended */
        struct live_job ended = job->live;
        job_lookup_clear(job);
        if (job_look_up(job, ended.id, err) < 0)
            return -1;
    }
    return job->record ? open_recorded(job->record, err) : fail_without_file(job->live.id, err);
}

static int copy_to_end(int fd, struct pin_error *err)
{
    static char piece[1 << 16];
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_size < lseek(fd, 0, SEEK_CUR)) /* it has been emptied */
        lseek(fd, 0, SEEK_SET);
    ssize_t got;
    while ((got = read(fd, piece, sizeof piece)) > 0 && !ferror(stdout))
        fwrite(piece, 1, (size_t)got, stdout);
    fflush(stdout);
    return got < 0 ? pin_fail_errno(err, "cannot read the job's output") : 0;
}

/* As after `pinctl log -f job | grep -m 1 done`. */
static bool has_lost_reader(void)
{
    return ferror(stdout) || poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0;
}

static int show(struct job_lookup *job, bool follows, struct pin_error *err)
{
    int fd = open_output(job, err), result = fd < 0 ? -1 : 0;
    while (result == 0) {
        int is_last = follows ? job_has_ended(job, err) : 1;
        result = is_last < 0 ? -1 : copy_to_end(fd, err);
        if (is_last || has_lost_reader())
            break;
        job_lookup_pause(job);
    }
    pin_close(&fd);
    return result;
}

int ctl_log(char **args)
{
    struct ctl_option options[] = {{.name = "-f"}, {.name = "--follow"}};
    int status = jobs_parse("log", args, options, PIN_COUNT(options), 1);
    if (status)
        return status;
    struct pin_error err;
    struct job_lookup job;
    if (job_look_up(&job, *args, &err) < 0 ||
        show(&job, options[0].value || options[1].value, &err) < 0)
        status = ctl_refuse(&err);
    job_lookup_clear(&job);
    return status;
}
