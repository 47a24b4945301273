/* Reads lines from a descriptor, however they were saved: they end in LF, CRLF or CR, and any of
 * them may start with a byte-order mark, as in files that were joined with cat. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct line_reader {
    int fd;
    size_t longest; /* bytes of a line */

    char *bytes; /* the caller frees them */
    size_t room, start, scanned, end;
    bool after_cr;
    bool at_end, has_nul; /* of what has been read so far */
    off_t taken;          /* bytes of the lines that have been returned */
    size_t number;        /* of the last of those */
    size_t length;        /* of that line, which may hold NULs */
    bool is_unended;      /* that line, which is then the file's last */
};

enum line_result { LINE_READY, LINE_NEEDS_INPUT, LINE_TOO_LONG, LINE_END };

/* Set the fields above the gap, and zero the rest. Calls `read` once, and returns what it does. */
ssize_t line_reader_fill(struct line_reader *reader, ssize_t (*read)(int, void *, size_t));

/* With LINE_READY, *line has no line end. It may be changed, and lasts until the next call. */
enum line_result line_reader_next(struct line_reader *reader, char **line);
