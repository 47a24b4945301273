#include "daemon/accounts/series.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/sys/cpuset.h"

enum { VERSION = 1 };

/* Seventy million years. */
#define MAX_NUMBER (INT64_MAX / 4)

struct sample series_last(const struct series *series)
{
    return series->count ? series->samples[series->count - 1] : (struct sample){0};
}

int64_t sample_between(const struct sample *from, const struct sample *to, enum total total,
                       int64_t date)
{
    if (date >= to->date)
        return to->totals[total];
    double part = (double)(date - from->date) / (double)MAX(to->date - from->date, 1);
    return from->totals[total] +
           (int64_t)(part * (double)(to->totals[total] - from->totals[total]));
}

/* How far off a question about that time would be without the sample, as a part of its age. What a
 * user reports does not count, so that reports cannot blur the hours held. */
static double worth(const struct sample *sample, int64_t now)
{
    const struct sample *before = sample - 1, *after = sample + 1;
    double error = (double)(after->date - before->date) / 100;
    for (enum total total = TOTAL_CORE_MS; total <= TOTAL_GPU_MS; total++)
        error += (double)llabs(sample_between(before, after, total, sample->date) -
                               sample->totals[total]);
    return error / (double)(now - sample->date + 1);
}

static void thin_out(struct series *series)
{
    struct sample *samples = series->samples;
    int64_t now = series_last(series).date;
    double worths[SERIES_MOST];
    for (size_t i = 1; i + 1 < series->count; i++)
        worths[i] = worth(&samples[i], now);
    while (series->count > SERIES_MOST / 2) {
        size_t least = 1;
        for (size_t i = 2; i + 1 < series->count; i++)
            least = worths[i] < worths[least] ? i : least;
        size_t nlater = --series->count - least;
        memmove(&samples[least], &samples[least + 1], nlater * sizeof *samples);
        memmove(&worths[least], &worths[least + 1], nlater * sizeof *worths);
        for (size_t i = MAX(least - 1, 1); i <= least && i + 1 < series->count; i++)
            worths[i] = worth(&samples[i], now);
    }
}

bool series_add(struct series *series, struct sample sample)
{
    bool is_full = series->count == SERIES_MOST;
    if (is_full)
        thin_out(series);
    sample.date = MAX(sample.date, series_last(series).date);
    for (size_t i = 0; i < TOTALS; i++)
        sample.totals[i] = MIN(sample.totals[i], MAX_NUMBER);
    series->samples[series->count++] = sample;
    return is_full;
}

int64_t series_total_at(const struct series *series, enum total total, int64_t date)
{
    size_t after = series->count;
    while (after > 0 && series->samples[after - 1].date >= date)
        after--;
    if (after == 0)
        return 0;
    const struct sample *before = &series->samples[after - 1];
    return after == series->count ? before->totals[total]
                                  : sample_between(before, before + 1, total, date);
}

size_t series_format(const struct sample *sample, char line[SERIES_LINE_SIZE])
{
    char *at = line + sprintf(line, "%d %" PRId64, VERSION, sample->date);
    for (size_t i = 0; i < TOTALS; i++)
        at += sprintf(at, " %" PRId64, sample->totals[i]);
    at += sprintf(at, " %" PRId64 " %" PRId64 "\n", sample->cores, sample->gpus);
    return (size_t)(at - line);
}

/* -1 if there is none, or it is too large. One that nothing follows may have been cut short. */
static int64_t take_number(const char **at, int64_t most)
{
    char *end;
    *at += strspn(*at, " \t");
    if (!isdigit((unsigned char)**at))
        return -1;
    int64_t number = strtoll(*at, &end, 10);
    *at = end;
    return number <= most && isspace((unsigned char)*end) ? number : -1;
}

enum series_read series_read_line(struct series *series, const char *line)
{
    line += pin_bom_length(line, strlen(line));
    int64_t version = take_number(&line, INT32_MAX);
    if (version > VERSION)
        return SERIES_LATER_VERSION;
    struct sample last = series_last(series), sample = {.date = take_number(&line, MAX_NUMBER)};
    bool is_sound = version == VERSION && sample.date >= 0;
    for (size_t i = 0; i < TOTALS; i++)
        is_sound &= (sample.totals[i] = take_number(&line, MAX_NUMBER)) >= last.totals[i];
    sample.cores = take_number(&line, PIN_MAX_CPUS);
    sample.gpus = take_number(&line, PIN_MAX_CPUS);
    if (!is_sound || sample.cores < 0 || sample.gpus < 0)
        return SERIES_DAMAGED;
    series_add(series, sample);
    return SERIES_READ;
}
