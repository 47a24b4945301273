/* Which device interrupts which CPU. */
#ifndef PINCTL_DOCTOR_INTERRUPTS_H
#define PINCTL_DOCTOR_INTERRUPTS_H

#include "pinctl/doctor/sample.h"

/* The rows of /proc/interrupts and /proc/softirqs, as counts since boot. */
struct interrupts {
    struct interrupt_row {
        char label[16]; /* "24", "LOC", "NET_RX" */
        char device[64];
        int64_t *counts; /* by CPU number */
    } * rows;
    size_t nrows;
};

/* Seeks /proc under `root`. The caller clears *table whatever the result. */
int interrupts_read(struct interrupts *table, const char *root, size_t ncpus,
                    struct pin_error *err);
void interrupts_clear(struct interrupts *table);

/* Gives each of the sample's CPUs its interrupter and its rate of receiving. */
void interrupts_compare(struct sample *sample, const struct interrupts *before,
                        const struct interrupts *after, int64_t ms);

#endif
