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
#include "pinctl/jobs/as_user.h"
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
    if (*record->files)
        ctl_say("the ranks of job %s have files of their own: %s", record->id, record->files);
    struct stat info;
    if (!*record->output || (stat(record->output, &info) == 0 && !S_ISREG(info.st_mode)))
        return fail_without_file(record->id, err);
    int fd = open(record->output, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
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
        if (job_look_up(job, ended.id, err) < 0)
            return -1;
    }
    return job->record ? open_recorded(job->record, err) : fail_without_file(job->live.id, err);
}

/* Or a user's output could give commands to root's terminal. It changes the byte after the text. */
static void print_as_text(char *text, size_t length)
{
    text[length] = '\0';
    for (char *end = text + length, *stop; text < end; text = stop + 1) {
        stop = text + strcspn(text, "\t\n\r");
        char blank = *stop;
        *stop = '\0';
        fputs(pin_make_printable(text), stdout);
        if (blank)
            putchar(blank);
    }
}

static int copy_to_end(int fd, bool as_text, struct pin_error *err)
{
    static char piece[(1 << 16) + 1];
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_size < lseek(fd, 0, SEEK_CUR)) /* it has been emptied */
        lseek(fd, 0, SEEK_SET);
    ssize_t got;
    while ((got = read(fd, piece, sizeof piece - 1)) > 0 && !ferror(stdout)) {
        if (as_text)
            print_as_text(piece, (size_t)got);
        else
            fwrite(piece, 1, (size_t)got, stdout);
    }
    fflush(stdout);
    return got < 0 ? pin_fail_errno(err, "cannot read the job's output") : 0;
}

/* As after `pinctl log -f job | grep -m 1 done`. */
static bool has_lost_reader(void)
{
    return ferror(stdout) || poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0;
}

static int show(struct job_lookup *job, bool follows, uid_t reader, struct pin_error *err)
{
    bool as_text = reader != (job->record ? geteuid() : job->live.uid) && isatty(STDOUT_FILENO);
    int fd = open_output(job, err), result = fd < 0 ? -1 : 0;
    while (result == 0) {
        int is_last = follows ? job_has_ended(job, err) : 1;
        result = is_last < 0 ? -1 : copy_to_end(fd, as_text, err);
        if (is_last || has_lost_reader())
            break;
        job_lookup_pause(job);
    }
    pin_close(&fd);
    return result;
}

int ctl_log(char **args)
{
    enum { F, FOLLOW, USER };
    struct ctl_option options[] = {[F] = {.name = "-f"},
                                   [FOLLOW] = {.name = "--follow"},
                                   [USER] = {.name = "--user", .takes_value = true}};
    uid_t reader = geteuid();
    int status = jobs_parse("log", args, options, PIN_COUNT(options), 1)
                     ?: jobs_become_user(options[USER].value);
    if (status)
        return status;
    struct pin_error err;
    struct job_lookup job = JOB_LOOKUP_NONE;
    if (job_look_up(&job, *args, &err) < 0 ||
        show(&job, options[F].value || options[FOLLOW].value, reader, &err) < 0)
        status = ctl_refuse(&err);
    job_lookup_clear(&job);
    return status;
}
