/* pinctl stacks: where a job's ranks are. Its head asks the hosts, and makes the text. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/head_socket.h"
#include "libpin/sys/proc.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/jobs/lookup.h"

enum { LOOK_MS = 200, PATIENCE_MS = 60000 };

static int send_request(int connection, bool is_full, struct pin_error *err)
{
    json_object *request = PIN_REQUEST("stacks", {"full", pin_json_bool(is_full)});
    char line[128];
    int length = snprintf(line, sizeof line, "%s\n", pin_json_line(request) ?: "");
    json_object_put(request);
    if (send(connection, line, (size_t)length, MSG_NOSIGNAL) != length)
        return pin_fail_errno(err, "cannot ask its pinrun");
    return 0;
}

static int await_bytes(int connection, pid_t head, struct pin_error *err)
{
    for (int64_t deadline = pin_now() + PATIENCE_MS; pin_now() < deadline;) {
        struct pin_proc info;
        if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, LOOK_MS) > 0)
            return 0;
        if (pin_proc_read(head, &info) == 0 && info.state == 'T')
            return pin_fail(err, PIN_UNREACHABLE,
                            "its pinrun is stopped; continue it with fg, bg or 'kill -CONT %d'",
                            head);
    }
    return pin_fail(err, PIN_UNREACHABLE, "its pinrun (pid %d) has not answered in %d s", head,
                    PATIENCE_MS / 1000);
}

static json_object *read_reply(int connection, pid_t head, struct pin_error *err)
{
    char *text = NULL, piece[16384];
    size_t length = 0;
    FILE *all = open_memstream(&text, &length);
    ssize_t got = 1;
    while (all && got > 0 && await_bytes(connection, head, err) == 0) {
        got = read(connection, piece, sizeof piece);
        fwrite(piece, 1, (size_t)MAX(got, 0), all);
    }
    json_object *reply = NULL;
    if (!all || fclose(all) != 0)
        pin_fail_memory(err);
    else if (got <= 0 && !(reply = pin_json_parse(text, length, NULL)))
        pin_fail(err, PIN_UNREACHABLE, "it has just ended; see pinctl history");
    free(text);
    return reply;
}

static json_object *ask(const struct live_job *job, bool is_full, struct pin_error *err)
{
    int connection = pin_head_connect(job->pid, err);
    json_object *reply = NULL;
    if (connection >= 0 && send_request(connection, is_full, err) == 0)
        reply = read_reply(connection, job->pid, err);
    pin_close(&connection);
    return reply;
}

/* Root may be asking about another user's job, whose pinrun could say anything. */
static int print_lines(const char *text, struct pin_error *err)
{
    char *copy = strdup(text);
    if (!copy)
        return pin_fail_memory(err);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && (rest || *line);)
        puts(pin_make_printable(line));
    free(copy);
    return 0;
}

static int show(const struct live_job *job, json_object *reply, struct pin_error *err)
{
    const char *text = pin_get_text(reply, "text", NULL);
    if (pin_error_from_json(reply, err) < 0)
        return -1;
    if (!*text)
        return pin_fail(err, PIN_INVALID, "%s; see pinctl status",
                        job->state == PIN_JOB_RUNNING ? "none of its ranks is running"
                                                      : "it has not started yet");
    return print_lines(text, err);
}

int ctl_stacks(char **args)
{
    struct ctl_option full = {.name = "--full"};
    char **words;
    int status = ctl_parse(args, &full, 1, &words);
    if (status == 0 && *words) /* options may also follow the job */
        status = ctl_parse(words + 1, &full, 1, NULL);
    if (status)
        return status;
    if (!*words)
        return ctl_usage("stacks needs a job's id or name, as pinctl status shows them");
    struct pin_error err;
    struct live_job job;
    struct job_lookup lookup = JOB_LOOKUP_NONE;
    int found = job_require_live(&lookup, *words, &job, &err);
    job_lookup_clear(&lookup);
    if (found < 0)
        return ctl_refuse(&err);
    json_object *reply = ask(&job, full.value, &err);
    if (!reply || show(&job, reply, &err) < 0)
        ctl_say("no stacks of job %s: %s", job.id, err.text);
    bool is_complete = *pin_get_text(reply, "text", NULL) && pin_get_bool(reply, "complete", NULL);
    json_object_put(reply);
    live_job_close(&job);
    return is_complete ? 0 : CTL_EXIT_REFUSED;
}
