/* The lines of a host, rank or configuration file, however it was saved. */
#pragma once

#include "libpin/sys/base.h"

enum { LINES_MAX_FILE = 64 << 20, LINES_MAX_LINE = 1 << 20 };

/* Gets a trimmed line, which it may change. */
typedef int line_handler(void *context, char *line, size_t number, struct pin_error *err);

/* Calls `handle` for each line that is neither blank nor a comment, and puts the path and the
 * line's number before its errors. A comment after other text is left to the handler. */
int lines_read(const char *path, line_handler *handle, void *context, struct pin_error *err);

/* The same for a file that need not exist, in a folder that may be NULL. Returns whether all of it
 * was read. */
bool lines_read_optional(const char *folder, const char *name, line_handler *handle, void *context);

/* Cuts off a comment, and trims the rest. */
char *without_comment(char *line);
