/* An agent's first line on the stdout of a remote shell, among whatever a login script prints:
 * GREETING_WORD, its LINK_VERSION and the mark of its packets. */
#pragma once

#include "launcher/wire/frame.h"
#include "launcher/wire/packets.h"

#define GREETING_WORD "pin-link "

/* All but the mark. The newline ends whatever was printed before. */
#define AGENT_GREETING "\n" GREETING_WORD LINK_VERSION " "

struct greeting {
    char version[24];
    char mark[MARK_LENGTH + 1]; /* empty if it gave none */
};

int greeting_send(int fd, const char *mark);

/* Drains `input` up to the end of a greeting. If it has none, keeps only what could start one. */
bool greeting_take(struct evbuffer *input, struct greeting *greeting);
