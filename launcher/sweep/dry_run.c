#include "launcher/sweep/dry_run.h"

#include <poll.h>
#include <stdlib.h>

#include "launcher/head/mode.h"
#include "launcher/sweep/task_queue.h"
#include "launcher/util/exit.h"

static int read_all(struct task_queue *task_queue, struct task *first, struct pin_error *err)
{
    for (;;) {
        enum values_result result = task_queue_look(task_queue, err);
        if (result == VALUES_END || result == VALUES_FAILED)
            return result == VALUES_END ? 0 : -1;
        if (result == VALUES_NEXT && !first->value)
            *first = task_queue_take(task_queue);
        else if (result == VALUES_NEXT)
            free(task_queue_take(task_queue).value);
        else if (poll(&(struct pollfd){task_queue->values.reader.fd, POLLIN, 0}, 1, -1) > 0 &&
                 values_read(&task_queue->values, err) < 0)
            return -1;
    }
}

static void describe(const struct job *job, size_t count, const struct task *first)
{
    fprintf(stderr, "pinrun: the sweep has %zu task%s to run%s", count, PIN_PLURAL(count),
            count ? "; the first is" : "");
    for (size_t i = 0; count > 0 && i < job->nsegments; i++) {
        fputs(i ? " :" : "", stderr);
        for (char **pattern = job->segments[i].argv.items; *pattern; pattern++) {
            char *word = task_expand(first, *pattern);
            fprintf(stderr, " '%s'", pin_make_printable(word));
            free(word);
        }
    }
    fputc('\n', stderr);
}

int sweep_dry_run(struct job *job)
{
    struct task_queue task_queue;
    struct task first = {0};
    struct pin_error err;
    int result =
        task_queue_open(&task_queue, job, &err) < 0 ? -1 : read_all(&task_queue, &first, &err);
    if (result == 0)
        describe(job, task_queue.total, &first);
    else
        fprintf(stderr, "pinrun: %s\n", pin_make_printable(err.text));
    task_clear(&first);
    task_queue_close(&task_queue);
    job->entries = (struct host_list){.entries = job->entries.entries, .count = 1};
    job->entries.entries[0] = (struct host_entry){0};
    free(job->sweep.values);
    job->sweep.values = NULL;
    return result < 0 ? EXIT_LAUNCHER : mode_dry_run(job);
}
