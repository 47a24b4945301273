#include "pinctl/history/cells.h"

#include <time.h>

static void add_count(struct line *line, int64_t number, const char *unit)
{
    if (number >= 0)
        line_add_number(line, number, 1);
    line_add(line, number >= 0 ? unit : "-");
}

static void add_two_digits(struct line *line, const char *before, int64_t number)
{
    line_add(line, before);
    line_add_number(line, number, 2);
}

void cell_add_text(struct line *line, const char *text)
{
    line_add_printable(line, *text ? text : "-", MAX(strlen(text), 1));
}

void cell_add_date(struct line *line, int64_t date)
{
    struct tm local = {0};
    localtime_r(&(time_t){date / 1000}, &local);
    line_add_number(line, (int64_t)local.tm_year + 1900, 4);
    add_two_digits(line, "-", local.tm_mon + 1);
    add_two_digits(line, "-", local.tm_mday);
    add_two_digits(line, " ", local.tm_hour);
    add_two_digits(line, ":", local.tm_min);
}

/* "0.4s", "12m05s" or "30h10m". */
void cell_add_duration(struct line *line, int64_t milliseconds)
{
    int64_t seconds = milliseconds / 1000, minutes = seconds / 60;
    if (milliseconds < 0) {
        line_add(line, "-");
    } else if (minutes == 0) {
        add_count(line, seconds, ".");
        add_count(line, milliseconds / 100 % 10, "s");
    } else {
        add_count(line, minutes < 60 ? minutes : minutes / 60, minutes < 60 ? "m" : "h");
        add_two_digits(line, "", minutes < 60 ? seconds % 60 : minutes % 60);
        line_add(line, minutes < 60 ? "s" : "m");
    }
}

void cell_add_percent(struct line *line, int64_t part, int64_t whole)
{
    double percent = part >= 0 && whole > 0 ? 100 * (double)part / (double)whole + 0.5 : -1;
    add_count(line, (int64_t)MIN(percent, 1e6), "%");
}

void cell_id(struct line *line, const struct pin_record *job)
{
    cell_add_text(line, job->id);
}

void cell_name(struct line *line, const struct pin_record *job)
{
    cell_add_text(line, job->name);
}

void cell_status(struct line *line, const struct pin_record *job)
{
    add_count(line, job->status, " ");
    line_add(line, pin_cause_names[job->cause]);
}

void cell_ended(struct line *line, const struct pin_record *job)
{
    cell_add_date(line, pin_record_end(job));
}

void cell_wait(struct line *line, const struct pin_record *job)
{
    cell_add_duration(line, job->wait_ms);
}

void cell_run(struct line *line, const struct pin_record *job)
{
    cell_add_duration(line, job->run_ms);
}

void cell_cores(struct line *line, const struct pin_record *job)
{
    add_count(line, job->cores ?: PIN_UNKNOWN, "");
}

void cell_cpu(struct line *line, const struct pin_record *job)
{
    cell_add_percent(line, job->cpu_ms, job->core_ms);
}

void cell_memory(struct line *line, const struct pin_record *job)
{
    enum { MIB = 1 << 20 };
    int64_t mebibytes = job->peak_bytes < 0 ? PIN_UNKNOWN : howmany(job->peak_bytes, MIB);
    add_count(line, mebibytes < 10240 ? mebibytes : howmany(mebibytes, 1024),
              mebibytes < 10240 ? "M" : "G");
}

void cell_hosts(struct line *line, const struct pin_record *job)
{
    cell_add_text(line, job->hosts);
}

void cell_directory(struct line *line, const struct pin_record *job)
{
    cell_add_text(line, job->directory);
}

void cell_output(struct line *line, const struct pin_record *job)
{
    cell_add_text(line, *job->files ? job->files : job->output);
}

void cell_command(struct line *line, const struct pin_record *job)
{
    cell_add_text(line, job->command);
}
