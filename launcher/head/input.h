/* pinrun's stdin, passed to the ranks that read it, a piece at a time. */
#pragma once

#include "launcher/job/plan.h"
#include "launcher/reach/tree.h"

struct input {
    struct tree *tree;
    hwloc_bitmap_t readers, behind; /* hosts */
    struct event *readable, *retry;
};

/* If `is_lent`, a rank reads that terminal itself, and the others' input is empty. */
void input_start(struct input *input, struct event_base *base, struct tree *tree,
                 const struct plan *plan, int stdin_rank, bool is_lent);
void input_clear(struct input *input); /* also of a zeroed one */

/* The host has taken the last piece. */
void input_taken(struct input *input, uint32_t host, bool wants_more);
