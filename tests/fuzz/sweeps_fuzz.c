/* Part 0 is a file of values or, if it starts with '=', a range. Part 1 is the log to resume. */
#include <stdlib.h>
#include <string.h>

#include "launcher/sweep/task_queue.h"
#include "launcher/util/value.h"
#include "tests/fuzz/fuzz.h"

enum { MANY_TASKS = 64 };

/* Returns whether the sweep was accepted, and sets how many tasks it ran, which all succeed. */
static bool sweep(const struct job *job, size_t *count)
{
    struct pin_error err;
    struct task_queue task_queue;
    bool opened = task_queue_open(&task_queue, job, &err) == 0;
    for (*count = 0;
         opened && *count < MANY_TASKS && task_queue_look(&task_queue, &err) == VALUES_NEXT;
         ++*count) {
        struct task task = task_queue_take(&task_queue);
        assert(*task.value && !strpbrk(task.value, "\r\n"));
        struct segment segment = task_segment(&task, job->segments, "/");
        task_segment_clear(&segment);
        log_add(&task_queue.log, &task, "host", "0", &(struct outcome){0});
        log_flush(&task_queue.log, &err);
        task_clear(&task);
    }
    task_queue_close(&task_queue);
    return opened;
}

/* With a log, all values are read before the first task, and a hundred million take too long. */
static bool is_long_range(const char *source)
{
    struct values values;
    bool is_long = values_open(&values, source, NULL) == 0 && values.length > 100 * MANY_TASKS;
    values_close(&values);
    return is_long;
}

void fuzz(void)
{
    char *source = *parts[0].text == '=' && !strchr(parts[0].text, '@')
                       ? xstrdup(trim(parts[0].text + 1))
                       : xformat("@%s", fuzz_file(0));
    struct segment segment = {.argv = split_words("prog {} {#}.{}")};
    struct job job = {.segments = &segment,
                      .nsegments = 1,
                      .sweep = {.values = source,
                                .log = is_long_range(source) ? NULL : (char *)fuzz_file(1),
                                .resume = true}};
    size_t count;
    if (sweep(&job, &count) && count < MANY_TASKS && job.sweep.log) {
        bool resumed = sweep(&job, &count);
        assert(resumed && count == 0);
    }
    strings_clear(&segment.argv);
    free(source);
}
