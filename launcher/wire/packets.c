#include "launcher/wire/packets.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In network byte order. A length of 0 is the end. */
struct header {
    char mark[MARK_LENGTH];
    uint16_t number, length;
};

struct packet {
    struct header header;
    char body[PIPE_BUF - sizeof(struct header)];
};

struct packets {
    char mark[MARK_LENGTH];
    struct evbuffer *inbox;
    uint16_t nsent, nreceived;
    size_t length, written; /* of a packet that a TCP socket, as rsh gives, took only in part */
};

struct packets *packets_create(const char *mark)
{
    struct packets *packets = xcalloc(1, sizeof *packets);
    memcpy(packets->mark, mark, MARK_LENGTH);
    packets->inbox = must(evbuffer_new());
    return packets;
}

void packets_destroy(struct packets *packets)
{
    if (packets)
        evbuffer_free(packets->inbox);
    free(packets);
}

static struct header make_header(const char *mark, uint16_t number, size_t length)
{
    struct header header = {.number = htons(number), .length = htons((uint16_t)length)};
    memcpy(header.mark, mark, MARK_LENGTH);
    return header;
}

int packets_write(struct packets *packets, struct evbuffer *bytes, int fd)
{
    while (evbuffer_get_length(bytes) > 0) {
        struct packet packet;
        if (packets->written == 0)
            packets->length = MIN(evbuffer_get_length(bytes), sizeof packet.body);
        packet.header = make_header(packets->mark, packets->nsent, packets->length);
        evbuffer_copyout(bytes, packet.body, packets->length);

        size_t whole = sizeof packet.header + packets->length;
        ssize_t taken = write(fd, (char *)&packet + packets->written, whole - packets->written);
        if (taken < 0)
            return -1;
        packets->written += (size_t)taken;
        if (packets->written == whole) {
            evbuffer_drain(bytes, packets->length);
            packets->written = 0;
            packets->nsent++;
        }
    }
    return 0;
}

ssize_t packets_write_end(const char *mark, int fd)
{
    struct header header = make_header(mark, 0, 0);
    return write(fd, &header, sizeof header);
}

struct evbuffer *packets_inbox(struct packets *packets)
{
    return packets->inbox;
}

/* Leaves the inbox starting with a mark, or too short to hold one. */
static void skip_to_mark(struct packets *packets)
{
    const char *start = buffer_bytes(packets->inbox);
    size_t length = evbuffer_get_length(packets->inbox);
    if (length < MARK_LENGTH || memcmp(start, packets->mark, MARK_LENGTH) == 0)
        return;
    const char *mark = memmem(start, length, packets->mark, MARK_LENGTH);
    evbuffer_drain(packets->inbox, mark ? (size_t)(mark - start) : length - (MARK_LENGTH - 1));
}

enum packets_state packets_unpack(struct packets *packets, struct evbuffer *bytes)
{
    for (;;) {
        struct header header;
        skip_to_mark(packets);
        if (evbuffer_copyout(packets->inbox, &header, sizeof header) != sizeof header)
            return PACKETS_OPEN;
        size_t length = ntohs(header.length), ready = evbuffer_get_length(packets->inbox);
        if (length == 0)
            return PACKETS_ENDED;
        if (ntohs(header.number) != packets->nreceived)
            return PACKETS_MISSING;
        if (ready < sizeof header + length)
            return PACKETS_OPEN;
        if (evbuffer_expand(bytes, ready) < 0 ||
            evbuffer_add(bytes, buffer_bytes(packets->inbox) + sizeof header, length) < 0)
            must(NULL);
        evbuffer_drain(packets->inbox, sizeof header + length);
        packets->nreceived++;
    }
}
