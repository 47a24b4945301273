/* Labels on the ranks' lines, and files for their output.
 *
 * In the patterns of struct output_rules, %r is the rank, %R the rank padded with zeros to the
 * width of the job's size, %h its host, %p that host's number, %g its world's, %s "stdout" or
 * "stderr", %t the seconds since the start, %T the date and time, and %% a percent sign. */
#pragma once

#include <event2/buffer.h>

#include "launcher/job/plan.h"

#define REDIRECT_PATTERN_LETTERS "rRhpgstT%"

struct redirect;

/* The job and the plan must outlive the result. */
struct redirect *redirect_create(const struct job *job, const struct plan *plan);
void redirect_destroy(struct redirect *redirect); /* accepts NULL */

/* Creates or empties every output file, so that a wrong path is found before any rank starts.
 * Otherwise each is created when it is first written to. */
int redirect_create_files(struct redirect *redirect, struct pin_error *err);

/* Finds out whether that would work for rank 0, and changes no file. */
int redirect_try_files(const struct redirect *redirect, struct pin_error *err);

/* Only now may a write turn out to have failed. */
int redirect_close_files(struct redirect *redirect, struct pin_error *err);

/* Takes bytes from a rank's stream 1 or 2, which may begin or end in mid-line. Writes them to the
 * rank's file if it has one, and appends to `out` what belongs on pinrun's own stream. */
int redirect_apply(struct redirect *redirect, int rank, int stream, const char *bytes,
                   size_t length, struct evbuffer *out, struct pin_error *err);
