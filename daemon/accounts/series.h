/* One user's totals over time. There is a sample for each change in what the user holds, so the
 * hours held lie on a straight line between two. Old samples are thinned out, which blurs when
 * hours were held but never changes their sum. It reads no clock. */
#pragma once

#include "libpin/sys/base.h"

enum { SERIES_MOST = 1024, SERIES_LINE_SIZE = 192 };

enum total { TOTAL_CORE_MS, TOTAL_GPU_MS, TOTAL_CPU_MS, TOTAL_GPU_BUSY_MS, TOTALS };

struct sample {
    int64_t date; /* milliseconds since 1970 */
    int64_t totals[TOTALS];
    int64_t cores, gpus; /* held from then on */
};

struct series {
    struct sample samples[SERIES_MOST];
    size_t count;
};

/* Zeros if there is none. */
struct sample series_last(const struct series *series);

/* A date before the last counts as that. Returns whether others had to go to make room. */
bool series_add(struct series *series, struct sample sample);

/* What had been added up by then. For the first, the date is not before `from`. */
int64_t sample_between(const struct sample *from, const struct sample *to, enum total total,
                       int64_t date);
int64_t series_total_at(const struct series *series, enum total total, int64_t date);

/* The stored form. The first returns the length, with the newline. */
size_t series_format(const struct sample *sample, char line[SERIES_LINE_SIZE]);

enum series_read { SERIES_READ, SERIES_DAMAGED, SERIES_LATER_VERSION };
enum series_read series_read_line(struct series *series, const char *line);
