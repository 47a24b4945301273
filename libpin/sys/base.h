/* Errors, time and small helpers that every part of Pin uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "libpin/include/pin.h"

#if defined __GLIBC__ && __GLIBC__ == 2 && __GLIBC_MINOR__ < 28
#error "Pin needs glibc 2.28 or later"
#endif

#define PIN_VERSION "0.2.0"

#define PIN_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PIN_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define PIN_COMPARE(a, b) (((a) > (b)) - ((a) < (b))) /* for qsort(); chain them with ?: */
#define PIN_PLURAL(count) ((count) == 1 ? "" : "s")

/* Records a failure in *err, which may be NULL, and returns -1. */
int pin_fail(struct pin_error *err, enum pin_status code, const char *format, ...) PIN_PRINTF(3, 4);

/* The same for PIN_SYSTEM, with the text of errno appended. */
int pin_fail_errno(struct pin_error *err, const char *format, ...) PIN_PRINTF(2, 3);

int pin_fail_memory(struct pin_error *err);

void *pin_calloc(size_t count, size_t size, struct pin_error *err); /* NULL sets *err */

/* Makes room for one more item, by doubling the array whenever its length is a power of two. NULL
 * if memory ran out. */
void *pin_with_room(void *array, size_t count, size_t size);

/* Milliseconds on the monotonic clock. */
int64_t pin_now(void);

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void pin_close(int *fd);

/* Returns -1 if bytes that write() took have not reached the file. NFS, for one, tells of a full
 * quota only when a descriptor is closed. This drops the process's lockf() on that file. */
int pin_check_writes(int fd);

/* The same for all that was printed on stdout, at the end of main(). */
int pin_check_stdout(void);

/* Raises one of this process's soft limits to its hard one. */
void pin_raise_limit(unsigned resource);

/* Reads the start of a small file as a string. Returns its length, or -1. */
ssize_t pin_read_text(int dir, const char *path, char *text, size_t size);

/* The same, with the path given as for printf(). */
ssize_t pin_read_textf(char *text, size_t size, const char *format, ...) PIN_PRINTF(3, 4);

/* Whether `text` matches any of these extended patterns of fnmatch(). */
bool pin_matches_any(const char *const patterns[], size_t count, const char *text);

/* An environment variable's value, or `otherwise` if it is unset or empty. */
const char *pin_getenv(const char *name, const char *otherwise);

/* Fills `token` with size - 1 hexadecimal digits that nobody can guess. */
void pin_random_token(char *token, size_t size);

/* Replaces control characters and malformed UTF-8 with '?', so that users' text is safe in a
 * terminal and in JSON. Returns `text`. */
char *pin_make_printable(char *text);

/* The length of the byte-order mark that an editor may have put before a text: 3 or 0. */
size_t pin_bom_length(const char *text, size_t length);

/* "512 MiB" or "1.5 GiB". The result lives to the end of the calling expression. */
struct pin_size {
    char text[24];
};
struct pin_size pin_size_text(int64_t bytes);

/* This host's name up to its first dot. */
void pin_host_name(char *name, size_t size);
