#include "launcher/reach/greeting.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINE = 80 };

int greeting_send(int fd, const char *mark)
{
    char line[MAX_LINE];
    int length = snprintf(line, sizeof line, AGENT_GREETING "%s\n", mark);
    while (write(fd, line, (size_t)length) < 0) {
        if (errno != EAGAIN)
            return -1;
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    }
    return 0;
}

static struct greeting parse(const char *words, size_t length)
{
    char line[MAX_LINE], *rest = line;
    snprintf(line, sizeof line, "%.*s", (int)MIN(length, MAX_LINE), words);
    struct greeting greeting = {0};
    snprintf(greeting.version, sizeof greeting.version, "%.20s", strsep(&rest, " "));
    if (rest && strlen(rest) == MARK_LENGTH)
        memcpy(greeting.mark, rest, MARK_LENGTH);
    return greeting;
}

bool greeting_take(struct evbuffer *input, struct greeting *greeting)
{
    static const char opening[] = "\n" GREETING_WORD;
    size_t length = evbuffer_get_length(input);
    const char *text = buffer_bytes(input), *start = memmem(text, length, opening, strlen(opening));
    const char *words = start ? start + strlen(opening) : text + length;
    const char *newline = memchr(words, '\n', (size_t)(text + length - words));
    if (!newline) {
        evbuffer_drain(input, length - MIN(length, MAX_LINE));
        return false;
    }
    *greeting = parse(words, (size_t)(newline - words));
    evbuffer_drain(input, (size_t)(newline + 1 - text));
    return true;
}
