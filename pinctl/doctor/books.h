/* What the daemon knows: its jobs, and the state of each core. */
#ifndef PINCTL_DOCTOR_BOOKS_H
#define PINCTL_DOCTOR_BOOKS_H

#include "pinctl/doctor/sample.h"

/* Asks for the status, and fills the sample's holdings and its sets of CPUs. */
int books_read(struct sample *sample, struct pin_error *err);

/* The job that has this process as a rank, with the rank in *rank; or NULL. */
const struct holding *books_job_of(const struct sample *sample, pid_t pid,
                                   const struct held_rank **rank);

#endif
