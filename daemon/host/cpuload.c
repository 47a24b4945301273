#include "daemon/host/cpuload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int cpuload_init(struct cpuload *load, size_t ncpus)
{
    *load = (struct cpuload){.percent = calloc(ncpus, sizeof *load->percent),
                             .ticks = calloc(ncpus, sizeof *load->ticks),
                             .before = calloc(ncpus, sizeof *load->before),
                             .ncpus = ncpus};
    return load->percent && load->ticks && load->before ? 0 : -1;
}

void cpuload_clear(struct cpuload *load)
{
    free(load->percent);
    free(load->ticks);
    free(load->before);
}

void cpuload_sample(struct cpuload *load, int64_t now)
{
    enum { FADING_MS = 30000 };
    memcpy(load->before, load->ticks, load->ncpus * sizeof *load->ticks);
    pin_cputime_read(load->ticks, load->ncpus, NULL);
    for (size_t cpu = 0; cpu < load->ncpus; cpu++) {
        struct pin_cputime *percent = &load->percent[cpu];
        /* Interrupts come in bursts, so the figure falls only slowly. */
        int64_t remembered = percent->interrupt * FADING_MS / (FADING_MS + now - load->when);
        *percent = pin_cputime_percent(&load->before[cpu], &load->ticks[cpu]);
        percent->interrupt = MAX(percent->interrupt, remembered);
    }
    load->when = now;
}

bool cpuload_others_run(void)
{
    char text[128]; /* "0.20 0.18 0.12 1/80 11206" */
    pin_read_text(AT_FDCWD, "/proc/loadavg", text, sizeof text);
    return !strstr(text, " 1/");
}
