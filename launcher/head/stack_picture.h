/* The hosts' stacks as text: those at the same place share an entry, and the rarest come last. */
#pragma once

#include "launcher/util/alloc.h"

/* Starts zeroed, but for `is_full`. */
struct stack_picture {
    bool is_full; /* nothing is cut short to fit a screen */
    struct stack_entry *entries;
    size_t nentries;
    json_object *by_place; /* indexes of entries */
    struct strings problems;
    bool lacks_stacks, lacks_lines;
};

/* Takes the body of a FRAME_STACKS; see unwind/unwinder.h. */
void stack_picture_add(struct stack_picture *picture, size_t world, const char *host,
                       json_object *answer);
void stack_picture_add_problem(struct stack_picture *picture, const char *host, const char *text);

/* Printable lines; none if nothing was added. The caller frees the result. Clears the picture. */
char *stack_picture_finish(struct stack_picture *picture);

/* What a stack has in common with its like. The caller frees the result. */
char *stack_place(json_object *stack);
