#include "launcher/sweep/task_output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct task_output {
    struct job job; /* owns only its output rules */
    struct planned_rank rank;
    struct planned_part part;
    struct plan plan;
    struct redirect *redirect;
};

/* In a file's name, no value may lead into another folder, nor two of them to one file. */
static void print_value(FILE *text, const char *value, bool in_name)
{
    bool only_dots = !value[strspn(value, ".")];
    for (; *value; value++) {
        if (in_name && (*value == '/' || *value == '%' || only_dots))
            fprintf(text, "%%%%%02X", (unsigned char)*value);
        else
            fprintf(text, *value == '%' ? "%%%c" : "%c", *value);
    }
}

/* Turns the job's pattern into one of redirect.h's in which the task is written out. */
static char *pattern_for(const struct task *task, const char *pattern, bool in_name)
{
    if (!pattern)
        return NULL;
    char *numbered = xstrdup(""), *escaped = NULL;
    for (size_t length; *pattern; pattern += length) {
        length = *pattern == '%' && pattern[1] ? 2 : 1 + strcspn(pattern + 1, "%");
        bool is_rank = *pattern == '%' && (pattern[1] == 'r' || pattern[1] == 'R');
        char *longer = is_rank ? xformat("%s{#}", numbered)
                               : xformat("%s%.*s", numbered, (int)length, pattern);
        free(numbered);
        numbered = longer;
    }
    size_t size;
    FILE *text = must(open_memstream(&escaped, &size));
    print_value(text, task->value, in_name);
    char *result = task_expand(
        &(struct task){task->number, must(fclose(text) == 0 ? escaped : NULL)}, numbered);
    free(escaped);
    free(numbered);
    return result;
}

/* A name that starts with the value can only mean it as a path, as in {}/out. */
static char *name_for(const struct task *task, const char *pattern)
{
    if (!pattern || strncmp(pattern, "{}", 2) != 0)
        return pattern_for(task, pattern, true);
    char *path = pattern_for(task, "{}", false), *rest = pattern_for(task, pattern + 2, true);
    char *name = xformat("%s%s", path, rest);
    free(path);
    free(rest);
    return name;
}

struct task_output *task_output_create(const struct job *job, const struct task *task, size_t host)
{
    const struct output_rules *rules = &job->output;
    if (!rules->label && !rules->files[0] && !rules->files[1])
        return NULL;
    struct task_output *task_output = xcalloc(1, sizeof *task_output);
    *task_output =
        (struct task_output){.job = *job,
                             .part = {.host = host, .ranks = &task_output->rank, .nranks = 1},
                             .plan = {.size = 1, .parts = &task_output->part, .nparts = 1}};
    task_output->job.output.label = pattern_for(task, rules->label, false);
    for (size_t i = 0; i < PIN_COUNT(rules->files); i++)
        task_output->job.output.files[i] = name_for(task, rules->files[i]);
    task_output->redirect = redirect_create(&task_output->job, &task_output->plan);
    return task_output;
}

void task_output_destroy(struct task_output *task_output)
{
    if (!task_output)
        return;
    redirect_destroy(task_output->redirect);
    free(task_output->job.output.label);
    free(task_output->job.output.files[0]);
    free(task_output->job.output.files[1]);
    free(task_output);
}

struct redirect *task_output_redirect(const struct task_output *task_output)
{
    return task_output->redirect;
}
