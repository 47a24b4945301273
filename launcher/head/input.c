#include "launcher/head/input.h"

#include <errno.h>
#include <unistd.h>

#include "launcher/util/timed_io.h"
#include "launcher/util/tty.h"

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void on_retry(void *context)
{
    struct input *input = context;
    event_add(input->readable, NULL);
}

static void send_piece(const struct input *input, const char *piece, size_t length)
{
    PIN_FOREACH (host, input->readers)
        tree_send(input->tree,
                  &(struct frame){FRAME_INPUT, (uint32_t)host, .body = piece, .length = length});
}

static void on_readable(void *context)
{
    struct input *input = context;
    if (hwloc_bitmap_iszero(input->readers))
        return;
    if (is_in_background()) {
        timer_start(input->retry, TTY_BACKGROUND_MS);
        return;
    }
    static char piece[1 << 16];
    ssize_t got = timed_read(STDIN_FILENO, piece, sizeof piece);
    if (got < 0 && (errno == EINTR || errno == EAGAIN || is_in_background())) {
        event_add(input->readable, NULL);
        return;
    }
    send_piece(input, piece, (size_t)MAX(got, 0));
    if (got > 0)
        hwloc_bitmap_copy(input->behind, input->readers);
}

void input_start(struct input *input, struct event_base *base, struct tree *tree,
                 const struct plan *plan, int stdin_rank, bool is_lent)
{
    *input = (struct input){.tree = tree,
                            .readers = must(hwloc_bitmap_alloc()),
                            .behind = must(hwloc_bitmap_alloc()),
                            .readable = watch_once(base, STDIN_FILENO, EV_READ, on_readable, input),
                            .retry = timer_new(base, on_retry, input)};
    for (const struct planned_part *part = plan->parts; part < plan->parts + plan->nparts; part++) {
        for (size_t i = 0; i < part->nranks; i++) {
            if (stdin_rank == STDIN_ALL || stdin_rank == part->ranks[i].rank)
                hwloc_bitmap_set(input->readers, (unsigned)part->host);
        }
    }
    if (is_lent)
        send_piece(input, "", 0);
    else
        event_add(input->readable, NULL);
}

void input_clear(struct input *input)
{
    hwloc_bitmap_free(input->readers);
    hwloc_bitmap_free(input->behind);
    event_drop(&input->readable);
    event_drop(&input->retry);
}

void input_taken(struct input *input, uint32_t host, bool wants_more)
{
    if (!wants_more)
        hwloc_bitmap_clr(input->readers, host);
    if (!hwloc_bitmap_isset(input->behind, host))
        return;
    hwloc_bitmap_clr(input->behind, host);
    if (hwloc_bitmap_iszero(input->behind))
        event_add(input->readable, NULL);
}
