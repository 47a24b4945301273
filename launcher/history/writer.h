/* Writing one job's record from a thread, so that a slow or lost file server holds nothing up. */
#pragma once

#include "libpin/history/record.h"

struct writer;

/* NULL if no history is kept. The record's head and key are filled in here, since that takes
 * system calls too. */
struct writer *writer_create(void);

/* Replaces whatever has not been written yet. The first that has ended is the last. */
void writer_post(struct writer *writer, const struct pin_record *record, bool is_durable);

/* Waits until all is written, but gives up on a write that has taken `patience_ms`. */
int writer_flush(struct writer *writer, int64_t patience_ms, struct pin_error *err);

/* After the last record and writer_flush(). If that has not been written, a child goes on trying.
 */
void writer_destroy(struct writer *writer);
