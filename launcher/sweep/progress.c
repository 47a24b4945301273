#include "launcher/sweep/progress.h"
#include "launcher/util/signals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

void progress_init(struct progress *progress, struct output *output)
{
    *progress = (struct progress){.output = output,
                                  .began = pin_now(),
                                  .has_terminal = isatty(STDERR_FILENO) &&
                                                  strcmp(getenv("TERM") ?: "dumb", "dumb") != 0};
}

void progress_clear(struct progress *progress)
{
    for (size_t i = 0; i < PROGRESS_NAMED; i++)
        task_clear(&progress->named[i]);
}

static bool is_mid_line(const struct progress *progress)
{
    return progress->output->errors->mid_line && !progress->shows;
}

/* The line is pinrun's to wipe, so it does not count as an unfinished one. */
static void draw(struct progress *progress, const char *text, int width)
{
    char *line = xformat("%s" CLEAR_LINE "%.*s", is_mid_line(progress) ? "\n" : "", width, text);
    output_add_remark(progress->output, line, strlen(line));
    free(line);
    progress->shows = progress->output->errors->mid_line = width > 0;
}

void progress_hide(struct progress *progress, int fd)
{
    if (fd == STDOUT_FILENO && progress->output->errors != &progress->output->sinks[0]) {
        /* What goes into a pipe may come out on this terminal, at any time. */
        if (!progress->has_terminal || lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0)
            return;
        progress->has_terminal = false;
    }
    if (progress->shows)
        draw(progress, "", 0);
}

static void name_failure(struct progress *progress, const struct task *task, int status)
{
    size_t place = 0;
    while (place < PROGRESS_NAMED && progress->named[place].value &&
           progress->named[place].number < task->number)
        place++;
    if (place == PROGRESS_NAMED)
        return;
    task_clear(&progress->named[PROGRESS_NAMED - 1]);
    memmove(&progress->named[place + 1], &progress->named[place],
            (PROGRESS_NAMED - 1 - place) * sizeof *task);
    progress->named[place] = (struct task){task->number, xstrdup(task->value)};
    if (place == 0)
        progress->status = status;
}

void progress_add(struct progress *progress, const struct task *task, const char *host,
                  const struct outcome *outcome, const char *why)
{
    progress->ended++;
    progress->milliseconds += outcome->milliseconds;
    if (outcome->status == 0)
        return;
    progress->failed++;
    name_failure(progress, task, outcome->status);
    char *fate = why                  ? xformat("failed: %s", why)
                 : outcome->timed_out ? xstrdup("ran past its --task-timeout")
                 : outcome->signal    ? xformat("was killed by signal %d (%s)", outcome->signal,
                                                strsignal(outcome->signal))
                                      : xformat("exited with status %d", outcome->status);
    progress_hide(progress, STDERR_FILENO);
    bool hints = signal_is_crash(outcome->signal) && !progress->has_stack_traces;
    output_say(progress->output, "task %zu (%.80s) on %s %s%s", task->number, task->value, host,
               fate, hints ? HINT_STACK_TRACES : "");
    free(fate);
}

static void print_time(FILE *text, int64_t milliseconds)
{
    long seconds = (long)((milliseconds + 500) / 1000);
    if (seconds >= 3600)
        fprintf(text, "%ld:%02ld:%02ld", seconds / 3600, seconds / 60 % 60, seconds % 60);
    else
        fprintf(text, "%ld:%02ld", seconds / 60, seconds % 60);
}

static void describe_progress(FILE *text, const struct progress *progress, size_t total,
                              size_t running)
{
    fprintf(text, "pinrun: %zu", progress->ended);
    if (total > 0)
        fprintf(text, " of %zu", total);
    fputs(" done", text);
    if (progress->failed > 0)
        fprintf(text, ", %zu failed", progress->failed);
    fprintf(text, ", %zu running, ", running);
    print_time(text, pin_now() - progress->began);
    fputs(" elapsed", text);
    if (total <= progress->ended || progress->ended == 0 || running == 0)
        return;
    /* By the present number of workers, with the running tasks taken as half done. Tasks too short
     * to be timed go by the rate so far. */
    double left =
        (double)(total - progress->ended) - (double)MIN(running, total - progress->ended) / 2;
    double each = (double)progress->milliseconds / (double)progress->ended;
    each = each >= 100 ? each / (double)running
                       : (double)(pin_now() - progress->began) / (double)progress->ended;
    fputs(", about ", text);
    print_time(text, (int64_t)(left * each));
    fputs(" left", text);
}

void progress_show(struct progress *progress, size_t total, size_t running, bool writer_runs)
{
    if (!progress->has_terminal || tcgetpgrp(STDERR_FILENO) != getpgrp() ||
        (is_mid_line(progress) && writer_runs) || output_queued(progress->output) > 0)
        return;
    char line[160] = "";
    struct winsize window = {0};
    FILE *text = must(fmemopen(line, sizeof line, "w"));
    describe_progress(text, progress, total, running);
    fclose(text);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    draw(progress, line, window.ws_col > 1 ? window.ws_col - 1 : (int)sizeof line);
}

void progress_sum_up(struct progress *progress, size_t total, bool cut_short, const char *log)
{
    progress_hide(progress, STDERR_FILENO);
    if (progress->failed == 0 && (!cut_short || progress->ended == 0))
        return;
    char line[1024] = "";
    FILE *text = must(fmemopen(line, sizeof line, "w"));
    if (progress->failed == 0)
        fprintf(text, "stopped after %zu task%s", progress->ended, PIN_PLURAL(progress->ended));
    else
        fprintf(text, "%zu of %zu task%s failed", progress->failed, progress->ended,
                PIN_PLURAL(progress->ended));
    for (size_t i = 0; i < MIN(progress->failed, PROGRESS_NAMED); i++)
        fprintf(text, "%s%.40s", i ? ", " : ": ", progress->named[i].value);
    if (progress->failed > PROGRESS_NAMED)
        fprintf(text, " and %zu more", progress->failed - PROGRESS_NAMED);
    fflush(text);
    snprintf(progress->summary, sizeof progress->summary, "%.500s", line);
    if (cut_short && total > progress->ended)
        fprintf(text, "; %zu left", total - progress->ended);
    else if (cut_short)
        fputs("; more are left", text);
    fputs(log ? "; --resume runs what has not succeeded" : "; with --log, a sweep can be resumed",
          text);
    fclose(text);
    output_say(progress->output, "%s", line);
}
