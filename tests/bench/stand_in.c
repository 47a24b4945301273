/* A remote shell that logs in nowhere, but answers for all the hosts of its branch as their agents
 * would for a job that enters MPI, exchanges addresses once and ends. So the real head can be
 * measured with thousands of hosts. As the job's output it prints the frames and bytes that passed.
 *
 * usage: PIN_RSH='stand_in BYTES' pinrun ...    BYTES are what each host adds to the exchange */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/reach/greeting.h"
#include "launcher/wire/link.h"

#define TAG "pmi"

enum { HEADER_BYTES = 16 };

#define MARK "stand-in-pin"

struct branch {
    struct link *link;
    json_object *setup;
    char *addresses; /* behind the tag */
    size_t address_bytes;
    size_t nframes, nbytes;
};

static void count(struct branch *branch, const struct frame *frame)
{
    branch->nframes++;
    branch->nbytes += HEADER_BYTES + frame->length;
}

static void reply(struct branch *branch, struct frame frame)
{
    count(branch, &frame);
    link_send(branch->link, &frame);
}

static void reply_for_all(struct branch *branch, struct frame frame)
{
    for (size_t i = 0; i < pin_get_length(branch->setup, "hosts", NULL); i++) {
        frame.host = (uint32_t)json_object_get_int(pin_get_item(branch->setup, "hosts", i));
        reply(branch, frame);
    }
}

static void survey(struct branch *branch, uint32_t host)
{
    char *text = xformat("{\"daemon\":\"%016x\",\"shape\":[1,2,2,8,64,128],\"free_cores\":64,"
                         "\"boot\":\"%036x\"}",
                         host, host);
    reply(branch, (struct frame){FRAME_SURVEYED, host, .body = text, .length = strlen(text)});
    free(text);
}

static void enter_mpi(struct branch *branch)
{
    uint32_t nhosts = (uint32_t)pin_get_int(branch->setup, "nhosts", INT32_MAX, NULL);
    reply_for_all(branch, (struct frame){FRAME_JOINED, .arg = 1});
    reply_for_all(branch, (struct frame){FRAME_COLLECT, .arg = nhosts, .body = branch->addresses,
                                         .length = sizeof TAG + branch->address_bytes});
}

static void finish(struct branch *branch)
{
    uint32_t host = (uint32_t)json_object_get_int(pin_get_item(branch->setup, "hosts", 0));
    char *line = xformat("%zu %zu\n", branch->nframes, branch->nbytes);
    reply(branch, (struct frame){FRAME_STDOUT, host, .body = line, .length = strlen(line)});
    free(line);
    reply_for_all(branch, (struct frame){.type = FRAME_DONE});
}

static void on_frame(void *context, const struct frame *frame)
{
    struct branch *branch = context;
    count(branch, frame);
    if (frame->type == FRAME_SETUP)
        branch->setup = must(pin_json_parse(frame->body, frame->length, NULL));
    else if (frame->type == FRAME_SURVEY)
        survey(branch, frame->host);
    else if (frame->type == FRAME_CLAIM)
        reply(branch, (struct frame){FRAME_GRANTED, frame->host, .arg = frame->arg});
    else if (frame->type == FRAME_LAUNCH)
        enter_mpi(branch);
    else if (frame->type == FRAME_COLLECTED)
        finish(branch);
}

static void on_broken(void *context, const char *why)
{
    (void)context, (void)why;
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct link_calls calls = {on_frame, on_broken};
    static struct branch branch;
    if (argc < 2 || greeting_send(STDOUT_FILENO, MARK) < 0)
        return EXIT_FAILURE;
    branch.address_bytes = strtoul(argv[1], NULL, 10);
    branch.addresses = memcpy(xcalloc(sizeof TAG + branch.address_bytes, 1), TAG, sizeof TAG);
    struct event_base *base = must(event_base_new());
    branch.link = link_create(base, STDIN_FILENO, STDOUT_FILENO, NULL, &calls, &branch);
    link_use_packets(branch.link, MARK);
    return event_base_dispatch(base);
}
