/* The ranks or tasks that share a stack, and how they are named. */
#pragma once

#include "launcher/util/alloc.h"

/* Starts zeroed. */
struct stack_members {
    struct stack_member *items;
    size_t count;
};

void stack_members_add(struct stack_members *members, size_t world, const char *host,
                       json_object *stack);
void stack_members_move(struct stack_members *to, struct stack_members *from);
void stack_members_clear(struct stack_members *members);

/* Also drops repeats. The functions below need it. */
void stack_members_sort(struct stack_members *members);

/* For qsort(): the one with the lowest rank first. */
int stack_members_compare(const struct stack_members *a, const struct stack_members *b);

/* "rank 7 on n2 (solver, pid 123)" or "ranks 0-6,8-255 (255 on 4 hosts)". The list is cut
 * short once it is `width` wide. The caller frees the result. */
char *stack_members_describe(const struct stack_members *members, size_t width);
