#include "launcher/util/tail.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/alloc.h"

void tail_add(struct tail *tail, const char *bytes, size_t length)
{
    if (!tail->ring)
        tail->ring = must(malloc(TAIL_SIZE));
    size_t kept = MIN(length, TAIL_SIZE), at = tail->total % TAIL_SIZE;
    size_t to_end = MIN(kept, TAIL_SIZE - at);
    bytes += length - kept;
    memcpy(tail->ring + at, bytes, to_end);
    memcpy(tail->ring, bytes + to_end, kept - to_end);
    tail->total += kept;
}

void tail_clear(struct tail *tail)
{
    free(tail->ring);
    *tail = (struct tail){0};
}

static char *append(char *end, const struct tail *tail)
{
    for (size_t i = tail->total - MIN(tail->total, TAIL_SIZE); i < tail->total; i++)
        *end++ = (char)(tail->ring[i % TAIL_SIZE] ?: ' ');
    *end++ = '\n';
    return end;
}

char *tails_text(const struct tail *first, const struct tail *second)
{
    char *text = xcalloc(2 * (TAIL_SIZE + 1) + 1, 1);
    append(append(text, first), second);
    return text;
}
