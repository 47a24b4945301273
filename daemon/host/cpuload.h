/* Each CPU's recent load. */
#pragma once

#include "libpin/sys/cputime.h"

struct cpuload {
    /* By CPU number. */
    struct pin_cputime *percent; /* between the last two samples; interrupts fade slowly */
    struct pin_cputime *ticks, *before;
    size_t ncpus;
    int64_t when;
};

/* Returns -1 if memory ran out. The caller clears *load whatever the result. */
int cpuload_init(struct cpuload *load, size_t ncpus);
void cpuload_clear(struct cpuload *load);

/* The first sample gives the averages since boot. */
void cpuload_sample(struct cpuload *load, int64_t now);

/* Whether any thread on the machine but the caller is runnable at this instant. */
bool cpuload_others_run(void);
