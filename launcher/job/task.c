#include "launcher/job/task.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define VALUE "{}"
#define NUMBER "{#}"

void task_clear(struct task *task)
{
    free(task->value);
    *task = (struct task){0};
}

bool task_is_named_in(const char *pattern)
{
    return pattern && (strstr(pattern, VALUE) || strstr(pattern, NUMBER));
}

char *task_expand(const struct task *task, const char *pattern)
{
    if (!task_is_named_in(pattern))
        return pattern ? xstrdup(pattern) : NULL;
    char *result = NULL;
    size_t length;
    FILE *text = must(open_memstream(&result, &length));
    while (*pattern) {
        if (strncmp(pattern, VALUE, strlen(VALUE)) == 0) {
            fputs(task->value, text);
            pattern += strlen(VALUE);
        } else if (strncmp(pattern, NUMBER, strlen(NUMBER)) == 0) {
            fprintf(text, "%zu", task->number);
            pattern += strlen(NUMBER);
        } else {
            fputc(*pattern++, text);
        }
    }
    return must(fclose(text) == 0 ? result : NULL);
}

bool task_chooses_program(const struct segment *segment)
{
    return task_is_named_in(segment->argv.items[0]) || task_is_named_in(segment->directory) ||
           task_is_named_in(segment->path);
}

struct segment task_segment(const struct task *task, const struct segment *segment,
                            const char *here)
{
    struct segment own = *segment;
    own.argv = (struct strings){0};
    for (size_t i = 0; i < segment->argv.count; i++) {
        char *word = task_expand(task, segment->argv.items[i]);
        strings_add(&own.argv, word);
        free(word);
    }
    char *directory = task_expand(task, segment->directory ?: here);
    own.directory = *directory == '/' ? xstrdup(directory) : xformat("%s/%s", here, directory);
    own.path = task_expand(task, segment->path);
    free(directory);
    return own;
}

void task_segment_clear(struct segment *segment)
{
    strings_clear(&segment->argv);
    free(segment->directory);
    free(segment->path);
}

void task_export(const struct task *task, const struct strings *settings, struct strings *env)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (!task_is_named_in(settings->items[i]))
            continue;
        char *setting = task_expand(task, settings->items[i]);
        env_put(env, setting);
        free(setting);
    }
    env_set(env, "PIN_TASK", "%zu", task->number);
    env_set(env, "PIN_TASK_VALUE", "%s", task->value);
}

int64_t task_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

json_object *outcome_to_json(const struct outcome *outcome)
{
    return must(PIN_OBJECT({"start", pin_json_int(outcome->start)},
                           {"milliseconds", pin_json_int(outcome->milliseconds)},
                           {"status", pin_json_int(outcome->status)},
                           {"signal", pin_json_int(outcome->signal)},
                           {"timed_out", pin_json_bool(outcome->timed_out)}));
}

struct outcome outcome_from_json(json_object *json)
{
    return (struct outcome){.start = pin_get_int(json, "start", JOB_MAX_TIME, NULL),
                            .milliseconds = pin_get_int(json, "milliseconds", JOB_MAX_TIME, NULL),
                            .status = (int)pin_get_int(json, "status", UINT8_MAX, NULL),
                            .signal = (int)pin_get_int(json, "signal", NSIG, NULL),
                            .timed_out = pin_get_bool(json, "timed_out", NULL)};
}
