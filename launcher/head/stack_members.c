#include "launcher/head/stack_members.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_STRIDES = 5 };

struct stack_member {
    size_t world;
    char *noun, *host, *command;
    int64_t number, pid;
};

void stack_members_add(struct stack_members *members, size_t world, const char *host,
                       json_object *stack)
{
    members->items = xgrow(members->items, members->count, sizeof *members->items);
    members->items[members->count++] =
        (struct stack_member){.world = world,
                              .noun = xstrdup(pin_get_text(stack, "noun", NULL)),
                              .host = xstrdup(host),
                              .command = xstrdup(pin_get_text(stack, "command", NULL)),
                              .number = pin_get_int(stack, "number", INT64_MAX, NULL),
                              .pid = pin_get_int(stack, "pid", INT64_MAX, NULL)};
}

void stack_members_move(struct stack_members *to, struct stack_members *from)
{
    for (size_t i = 0; i < from->count; i++) {
        to->items = xgrow(to->items, to->count, sizeof *to->items);
        to->items[to->count++] = from->items[i];
    }
    free(from->items);
    *from = (struct stack_members){0};
}

static void clear_member(struct stack_member *member)
{
    free(member->noun);
    free(member->host);
    free(member->command);
}

void stack_members_clear(struct stack_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        clear_member(&members->items[i]);
    free(members->items);
}

static int compare_kinds(const struct stack_member *a, const struct stack_member *b)
{
    return PIN_COMPARE(a->world, b->world) ?: strverscmp(a->noun, b->noun);
}

static int compare_members(const void *first, const void *second)
{
    const struct stack_member *a = first, *b = second;
    return compare_kinds(a, b) ?: PIN_COMPARE(a->number, b->number);
}

void stack_members_sort(struct stack_members *members)
{
    size_t kept = 0;
    qsort(members->items, members->count, sizeof *members->items, compare_members);
    for (size_t i = 0; i < members->count; i++) {
        if (kept > 0 && compare_members(&members->items[kept - 1], &members->items[i]) == 0)
            clear_member(&members->items[i]);
        else
            members->items[kept++] = members->items[i];
    }
    members->count = kept;
}

int stack_members_compare(const struct stack_members *a, const struct stack_members *b)
{
    return compare_members(a->items, b->items);
}

/* How many from `first` on are of its kind, and `stride` apart. */
static size_t count_run(const struct stack_member *first, const struct stack_member *end,
                        int64_t stride)
{
    const struct stack_member *last = first;
    while (last + 1 < end && compare_kinds(last, last + 1) == 0 &&
           last[1].number - last->number == stride)
        last++;
    return (size_t)(last - first) + 1;
}

/* Prints "3", "3-9" or "1,3,...,99", and returns how many that is. */
static size_t print_run(FILE *out, const struct stack_member *first, const struct stack_member *end)
{
    int64_t stride = first + 1 < end ? first[1].number - first->number : 1;
    size_t count = count_run(first, end, stride);
    long long from = first->number, to = first[count - 1].number;
    fprintf(out, "%lld", from);
    if (stride == 1 && count > 1)
        fprintf(out, "-%lld", to);
    else if (count >= LEAST_STRIDES)
        fprintf(out, ",%lld,...,%lld", from + stride, to);
    else
        return 1;
    return count;
}

static void print_kind(FILE *out, const struct stack_member *first, const struct stack_member *end)
{
    bool has_more = first + 1 < end && compare_kinds(first, first + 1) == 0;
    if (first->world)
        fprintf(out, "spawned world %zu ", first->world);
    fprintf(out, "%s%s ", first->noun, has_more ? "s" : "");
}

static void print_list(FILE *out, const struct stack_members *members, size_t width)
{
    const struct stack_member *at = members->items, *end = at + members->count;
    while (at < end && (size_t)ftell(out) < width) {
        bool is_new_kind = at == members->items || compare_kinds(at - 1, at) != 0;
        if (at > members->items)
            fputs(is_new_kind ? "; " : ",", out);
        if (is_new_kind)
            print_kind(out, at, end);
        at += print_run(out, at, end);
    }
    if (at < end)
        fprintf(out, " and %zu more", (size_t)(end - at));
}

static size_t count_hosts(const struct stack_members *members)
{
    json_object *hosts = json_object_new_object();
    for (size_t i = 0; i < members->count; i++)
        pin_json_put(&hosts, members->items[i].host, pin_json_bool(true));
    size_t count = (size_t)json_object_object_length(must(hosts));
    json_object_put(hosts);
    return count;
}

char *stack_members_describe(const struct stack_members *members, size_t width)
{
    const struct stack_member *first = members->items;
    char *text = NULL;
    size_t length, nhosts = count_hosts(members);
    FILE *out = must(open_memstream(&text, &length));
    print_list(out, members, width);
    if (members->count == 1)
        fprintf(out, " on %s (%s, pid %lld)", first->host, first->command, (long long)first->pid);
    else if (nhosts == 1)
        fprintf(out, " (%zu on %s)", members->count, first->host);
    else
        fprintf(out, " (%zu on %zu hosts)", members->count, nhosts);
    return must(fclose(out) == 0 ? text : NULL);
}
