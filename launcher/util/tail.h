/* The last bytes of a stream, which may tell why its writer died. */
#pragma once

#include <stddef.h>

/* Enough for an error and the two or three backtraces that libraries print after it. */
enum { TAIL_SIZE = 16 << 10 };

/* Zero to begin with. */
struct tail {
    char *ring;
    size_t total;
};

void tail_add(struct tail *tail, const char *bytes, size_t length);
void tail_clear(struct tail *tail);

/* Both as one text, for the caller to free. */
char *tails_text(const struct tail *first, const struct tail *second);
