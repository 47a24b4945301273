/* Reading the calling user's history. pin-history(7) says where it is kept. */
#pragma once

#include <limits.h>

#include "libpin/history/record.h"

struct pin_history {
    struct pin_record *jobs; /* each once, in the order of submission; also those not yet ended */
    size_t njobs;
    size_t ndamaged, nlater; /* lines that were skipped; the second are of a later version */
    struct pin_history_text *texts;
};

/* The folder, which need not exist yet. Fails if the user has no home, or keeps no history. */
int pin_history_folder(char path[PATH_MAX], struct pin_error *err);

/* Where there is no history, it is empty. The caller clears *history whatever the result. */
int pin_history_load(struct pin_history *history, struct pin_error *err);
void pin_history_clear(struct pin_history *history);

/* Whether the word is its id, name or key. */
bool pin_history_matches(const struct pin_record *job, const char *word);

/* The latest job that the word matches, or NULL. */
const struct pin_record *pin_history_find(const struct pin_history *history, const char *word);
