#include "launcher/sweep/task_queue.h"

#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/value.h"

/* Returns the first word after a shell's options if -c is among them, and else NULL. */
static const char *script_in(char **word)
{
    bool has_script = false;
    for (; *word && (**word == '-' || **word == '+'); word++) {
        has_script |= fnmatch("-*([!-])c*", *word, FNM_EXTMATCH) == 0;
        if (word[1] && fnmatch("?*([!-])[oO]", *word, FNM_EXTMATCH) == 0) /* as in -eo pipefail */
            word++;
    }
    return has_script ? *word : NULL;
}

/* As in sh -c 'solve {} >log'. A script that is nothing but {} can only be meant as a command. */
static bool puts_value_in_script(const struct segment *segment)
{
    for (char **word = segment->argv.items; *word; word++) {
        bool is_shell = is_one_of(basename(*word), "sh ash bash dash ksh zsh csh tcsh fish");
        const char *script = is_shell ? script_in(word + 1) : NULL;
        if (script && strstr(script, "{}") && strcmp(script, "{}") != 0)
            return true;
    }
    return false;
}

static bool is_named_by_value_alone(const char *file)
{
    return file && strstr(file, "{}") && !strstr(file, "{#}") && !strcasestr(file, "%r");
}

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

static bool is_repeated(struct task_queue *task_queue, const char *value)
{
    if (tfind(value, &task_queue->seen, by_text))
        return true;
    must(tsearch(xstrdup(value), &task_queue->seen, by_text));
    return false;
}

/* Returns what log_look_up() does. */
static int check(struct task_queue *task_queue, const struct task *task, struct pin_error *err)
{
    if (task_queue->in_script && strpbrk(task->value, " \t\"'\\`$;&|<>(){}[]*?~#!"))
        return refuse(err,
                      "value %zu, '%.60s', would be read as shell text; in the script, write "
                      "\"$PIN_TASK_VALUE\" in place of {}",
                      task->number, task->value);
    if (task_queue->names_files && is_repeated(task_queue, task->value))
        return refuse(err,
                      "value %zu, '%.60s', is a repeat, and would overwrite the first one's "
                      "output; put {#} into the file's name",
                      task->number, task->value);
    return log_look_up(&task_queue->log, task, err);
}

enum values_result task_queue_look(struct task_queue *task_queue, struct pin_error *err)
{
    while (task_queue->nready == 0 && !task_queue->exhausted) {
        struct task task;
        enum values_result result = values_next(&task_queue->values, &task, err);
        if (result == VALUES_END) {
            task_queue->exhausted = true;
            task_queue->total = task_queue->values.count - task_queue->skipped;
        }
        if (result != VALUES_NEXT)
            return result;
        int done = check(task_queue, &task, err);
        if (done == 0)
            task_queue_put_back(task_queue, task);
        else
            task_clear(&task);
        if (done < 0)
            return VALUES_FAILED;
        task_queue->skipped += (size_t)done;
    }
    return task_queue->nready > 0 ? VALUES_NEXT : VALUES_END;
}

struct task task_queue_take(struct task_queue *task_queue)
{
    return task_queue->ready[--task_queue->nready];
}

void task_queue_put_back(struct task_queue *task_queue, struct task task)
{
    task_queue->ready = must(reallocarray(task_queue->ready, task_queue->nready + 1, sizeof task));
    task_queue->ready[task_queue->nready++] = task;
}

static int read_ahead(struct task_queue *task_queue, struct pin_error *err)
{
    enum values_result result;
    while ((result = task_queue_look(task_queue, err)) == VALUES_NEXT)
        free(task_queue_take(task_queue).value);
    values_rewind(&task_queue->values);
    task_queue->exhausted = false;
    task_queue->skipped = 0;
    tdestroy(task_queue->seen, free);
    task_queue->seen = NULL;
    return result == VALUES_END ? 0 : -1;
}

int task_queue_open(struct task_queue *task_queue, const struct job *job, struct pin_error *err)
{
    *task_queue = (struct task_queue){0};
    for (size_t i = 0; i < job->nsegments; i++)
        task_queue->in_script |= puts_value_in_script(&job->segments[i]);
    if (values_open(&task_queue->values, job->sweep.values, err) < 0 ||
        log_open(&task_queue->log, job, err) < 0)
        return -1;
    for (size_t i = 0; task_queue->values.reader.fd >= 0 && i < PIN_COUNT(job->output.files); i++)
        task_queue->names_files |= is_named_by_value_alone(job->output.files[i]);
    task_queue->total = task_queue->values.length;
    bool is_plain = task_queue->values.reader.fd < 0 && task_queue->log.nmarks == 0;
    if (!is_plain && values_can_rewind(&task_queue->values) && read_ahead(task_queue, err) < 0)
        return -1;
    return log_begin(&task_queue->log, err);
}

void task_queue_close(struct task_queue *task_queue)
{
    while (task_queue->nready > 0)
        free(task_queue_take(task_queue).value);
    free(task_queue->ready);
    tdestroy(task_queue->seen, free);
    log_close(&task_queue->log);
    values_close(&task_queue->values);
}
