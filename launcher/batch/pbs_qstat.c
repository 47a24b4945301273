/* Asks OpenPBS's server for the CPUs of the job, which no variable gives. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/batch/pbs.h"
#include "launcher/reach/child.h"

enum { TIMEOUT_MS = 5000 };

/* All that the command printed, or NULL. The caller frees it. */
static char *output_of(char **argv, char **envp)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        die("cannot run qstat");
    pid_t pid = child_run(argv, envp, -1, ends[1], -1);
    close(ends[1]);
    struct evbuffer *bytes = must(evbuffer_new());
    struct pollfd readable = {.fd = ends[0], .events = POLLIN};
    ssize_t got = 1;
    for (int64_t deadline = pin_now() + TIMEOUT_MS; got > 0;) {
        int64_t left = deadline - pin_now();
        if (left <= 0 || poll(&readable, 1, (int)left) <= 0)
            break;
        got = buffer_read(bytes, ends[0]);
    }
    close(ends[0]);
    child_end(pid);
    char *text = got == 0 ? must(strndup(buffer_bytes(bytes), evbuffer_get_length(bytes))) : NULL;
    evbuffer_free(bytes);
    return text;
}

/* qstat continues a long value after a newline and a tab. Returns `value`, on one line. */
static char *join_lines(char *value)
{
    char *to = value;
    for (const char *at = value; *at && (*at != '\n' || at[1] == '\t'); at++) {
        if (*at != '\n' && *at != '\t')
            *to++ = *at;
    }
    *to = '\0';
    return value;
}

/* "n1/0*8+n2/0", where a chunk of one CPU has no count. */
static void read_exec_host(struct chunks *chunks, const char *value)
{
    struct strings items = split(value, "+");
    chunks->cpus = xcalloc(items.count, sizeof *chunks->cpus);
    for (size_t i = 0; i < items.count; i++) {
        char *item = items.items[i];
        const char *star = strchr(item, '*'), *count = star ? star + 1 : "";
        if (!scan_number(&count, PIN_MAX_CPUS, &chunks->cpus[i]))
            chunks->cpus[i] = 1;
        item[strcspn(item, ":/")] = '\0';
        strings_add(&chunks->hosts, item);
    }
    strings_clear(&items);
}

void qstat_read(struct chunks *chunks, const char *output)
{
    static const char key[] = "\n    exec_host = ";
    const char *line = strstr(output, key);
    strings_clear(&chunks->hosts);
    free(chunks->cpus);
    chunks->cpus = NULL;
    if (!line)
        return;
    char *value = xstrdup(line + strlen(key));
    read_exec_host(chunks, join_lines(value));
    free(value);
}

const struct chunks *qstat_chunks(const struct strings *env)
{
    static struct chunks chunks;
    static bool asked;
    const char *job = env_get(env, "PBS_JOBID");
    if (asked || !job)
        return &chunks;
    asked = true;
    char *qstat = pbs_find_command(env, "qstat");
    char *argv[] = {qstat, (char *)"-f", (char *)job, NULL};
    char *text = qstat ? output_of(argv, env->items) : NULL;
    qstat_read(&chunks, text ?: "");
    free(text);
    free(qstat);
    return &chunks;
}
