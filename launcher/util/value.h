/* Reading the small values that options, variables and files hold. */
#pragma once

#include "launcher/util/alloc.h"
#include "libpin/place/request.h"

/* Functions of the parser that return an int return 0, or -1 with a message that says what to
 * write instead. Their callers add where the text came from. */
#define refuse(err, ...) (pin_fail(err, PIN_INVALID, __VA_ARGS__), -1)

/* Reads decimal digits and moves past them. False if there are none, or they exceed `most`. */
bool scan_number(const char **at, size_t most, size_t *number);

/* Reads N or N-M in the same way. */
bool scan_range(const char **at, size_t most, size_t *first, size_t *last);

/* What follows `prefix` (in any case) in `text`, or NULL. */
const char *after_prefix(const char *text, const char *prefix);

/* Whether `word` is, in any case, one of `words`, which spaces part. */
bool is_one_of(const char *word, const char *words);

/* Whether `word` is, in any case, the start of `name`, and not empty. */
bool abbreviates(const char *word, const char *name);

bool is_off(const char *word);
bool is_variable_name(const char *text, size_t length);

/* Cuts white space off both ends, in place. */
char *trim(char *text);

/* The pieces of `text` between any of `separators`, trimmed; empty ones too. */
struct strings split(const char *text, const char *separators);

/* The words of `text`, which white space parts. */
struct strings split_words(const char *text);

/* Moves the items of `more` to the end of `list`. */
void strings_add_all(struct strings *list, struct strings more);

/* Replaces an owned string with a copy of `text`, which may be NULL. */
void replace_text(char **owned, const char *text);

int read_count(const char *text, size_t most, size_t *count, struct pin_error *err); /* from 1 */
int read_switch(const char *text, bool *on, struct pin_error *err);
int read_duration(const char *text, int64_t *milliseconds, struct pin_error *err);
int read_positive_duration(const char *text, int64_t *milliseconds, struct pin_error *err);
int read_size(const char *text, uint64_t *bytes, struct pin_error *err); /* in powers of 1024 */

/* Replaces *set with a list in the kernel's form. */
int read_set(const char *text, hwloc_bitmap_t *set, struct pin_error *err);

/* The level that a word such as "socket" or "l3cache" names, or PIN_LEVELS. */
enum pin_level level_named(const char *word);

/* Keeps the nearest of the spellings offered to it. `best` is empty while none is near. */
struct suggestion {
    const char *typed;
    size_t distance;
    char best[64];
};
void suggestion_offer(struct suggestion *suggestion, const char *spelling, size_t length);

/* Refuses a word that is none of `words` (as for is_one_of), and suggests the nearest. */
int refuse_word(const char *word, const char *words, struct pin_error *err);
