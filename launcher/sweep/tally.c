#include "launcher/sweep/tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

void tally_init(struct tally *tally, struct output *output)
{
    *tally = (struct tally){.output = output,
                            .began = pin_now(),
                            .has_terminal = isatty(STDERR_FILENO) &&
                                            strcmp(getenv("TERM") ?: "dumb", "dumb") != 0};
}

void tally_clear(struct tally *tally)
{
    for (size_t i = 0; i < TALLY_NAMED; i++)
        task_clear(&tally->named[i]);
}

static bool is_mid_line(const struct tally *tally)
{
    return tally->output->errors->mid_line && !tally->shows;
}

/* The line is pinrun's to wipe, so it does not count as an unfinished one. */
static void draw(struct tally *tally, const char *text, int width)
{
    struct evbuffer *line = must(evbuffer_new());
    evbuffer_add_printf(line, "%s" CLEAR_LINE "%.*s", is_mid_line(tally) ? "\n" : "", width, text);
    output_add_remark(tally->output, line);
    evbuffer_free(line);
    tally->shows = tally->output->errors->mid_line = width > 0;
}

void tally_hide_progress(struct tally *tally, int fd)
{
    if (fd == STDOUT_FILENO && tally->output->errors != &tally->output->sinks[0]) {
        /* What goes into a pipe may come out on this terminal, at any time. */
        if (!tally->has_terminal || lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0)
            return;
        tally->has_terminal = false;
    }
    if (tally->shows)
        draw(tally, "", 0);
}

static void name_failure(struct tally *tally, const struct task *task, int status)
{
    size_t place = 0;
    while (place < TALLY_NAMED && tally->named[place].value &&
           tally->named[place].number < task->number)
        place++;
    if (place == TALLY_NAMED)
        return;
    task_clear(&tally->named[TALLY_NAMED - 1]);
    memmove(&tally->named[place + 1], &tally->named[place],
            (TALLY_NAMED - 1 - place) * sizeof *task);
    tally->named[place] = (struct task){task->number, xstrdup(task->value)};
    if (place == 0)
        tally->status = status;
}

void tally_add(struct tally *tally, const struct task *task, const char *host,
               const struct outcome *outcome, const char *why)
{
    tally->ended++;
    tally->milliseconds += outcome->milliseconds;
    if (outcome->status == 0)
        return;
    tally->failed++;
    name_failure(tally, task, outcome->status);
    char *fate = why                  ? xformat("failed: %s", why)
                 : outcome->timed_out ? xstrdup("ran past its --task-timeout")
                 : outcome->signal    ? xformat("was killed by signal %d (%s)", outcome->signal,
                                                strsignal(outcome->signal))
                                      : xformat("exited with status %d", outcome->status);
    tally_hide_progress(tally, STDERR_FILENO);
    output_say(tally->output, "task %zu (%.80s) on %s %s", task->number, task->value, host, fate);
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

static void describe_progress(FILE *text, const struct tally *tally, size_t total, size_t running)
{
    fprintf(text, "pinrun: %zu", tally->ended);
    if (total > 0)
        fprintf(text, " of %zu", total);
    fputs(" done", text);
    if (tally->failed > 0)
        fprintf(text, ", %zu failed", tally->failed);
    fprintf(text, ", %zu running, ", running);
    print_time(text, pin_now() - tally->began);
    fputs(" elapsed", text);
    if (total <= tally->ended || tally->ended == 0 || running == 0)
        return;
    /* By the present number of slots, with the running tasks taken as half done. Tasks too short
     * to be timed go by the rate so far. */
    double left = (double)(total - tally->ended) - (double)MIN(running, total - tally->ended) / 2;
    double each = (double)tally->milliseconds / (double)tally->ended;
    each = each >= 100 ? each / (double)running
                       : (double)(pin_now() - tally->began) / (double)tally->ended;
    fputs(", about ", text);
    print_time(text, (int64_t)(left * each));
    fputs(" left", text);
}

void tally_show_progress(struct tally *tally, size_t total, size_t running, bool writer_runs)
{
    if (!tally->has_terminal || tcgetpgrp(STDERR_FILENO) != getpgrp() ||
        (is_mid_line(tally) && writer_runs) || output_queued(tally->output) > 0)
        return;
    char line[160] = "";
    struct winsize window = {0};
    FILE *text = must(fmemopen(line, sizeof line, "w"));
    describe_progress(text, tally, total, running);
    fclose(text);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    draw(tally, line, window.ws_col > 1 ? window.ws_col - 1 : (int)sizeof line);
}

void tally_sum_up(struct tally *tally, size_t total, bool cut_short, const char *log)
{
    tally_hide_progress(tally, STDERR_FILENO);
    if (tally->failed == 0 && (!cut_short || tally->ended == 0))
        return;
    char line[1024] = "";
    FILE *text = must(fmemopen(line, sizeof line, "w"));
    if (tally->failed == 0)
        fprintf(text, "stopped after %zu task%s", tally->ended, PIN_PLURAL(tally->ended));
    else
        fprintf(text, "%zu of %zu task%s failed", tally->failed, tally->ended,
                PIN_PLURAL(tally->ended));
    for (size_t i = 0; i < MIN(tally->failed, TALLY_NAMED); i++)
        fprintf(text, "%s%.40s", i ? ", " : ": ", tally->named[i].value);
    if (tally->failed > TALLY_NAMED)
        fprintf(text, " and %zu more", tally->failed - TALLY_NAMED);
    if (cut_short && total > tally->ended)
        fprintf(text, "; %zu left", total - tally->ended);
    else if (cut_short)
        fputs("; more are left", text);
    fputs(log ? "; --resume runs what has not succeeded" : "; with --log, a sweep can be resumed",
          text);
    fclose(text);
    output_say(tally->output, "%s", line);
}
