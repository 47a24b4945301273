/* Writing one job's record. What may be slow is left to a thread, so that a lost file server holds
 * nothing up. */
#pragma once

#include "libpin/history/record.h"

struct writer;

/* NULL if no history is kept. The fields for a record's head and key are filled in here. */
struct writer *writer_create(void);

/* Replaces whatever has not been written yet. The first that has ended is the last. */
void writer_post(struct writer *writer, const struct pin_record *record, bool is_durable);

/* Waits until all is written, but gives up on a write that has taken `patience_ms`. */
int writer_flush(struct writer *writer, int64_t patience_ms, struct pin_error *err);

/* After the last record and writer_flush(). If that is not written yet, a child goes on trying. */
void writer_destroy(struct writer *writer);
