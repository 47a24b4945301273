#include "launcher/head/stack_picture.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/stack_members.h"

enum {
    SCREEN_LINES = 22,
    LEAST_FRAMES = 4, /* of an entry, however many there are */
    MOST_PROBLEMS = 4,
};

struct stack_entry {
    json_object *stack; /* the first that came */
    struct stack_members members;
    int first_line, last_line; /* between which the innermost frames run, or 0 */
};

static const char *text_in(json_object *stack, const char *key)
{
    return pin_get_text(stack, key, NULL);
}

static int signal_of(json_object *stack)
{
    return (int)pin_get_int(stack, "signal", INT_MAX, NULL);
}

char *stack_place(json_object *stack)
{
    return xformat("%d %d %s %s %s", signal_of(stack), pin_get_bool(stack, "is_thread", NULL),
                   text_in(stack, "note"), text_in(stack, "problem"),
                   pin_json_line(pin_get(stack, "frames")) ?: "");
}

static struct stack_entry *entry_for(struct stack_picture *picture, json_object *stack)
{
    char *place = stack_place(stack);
    if (!picture->by_place)
        picture->by_place = must(json_object_new_object());
    if (!pin_get(picture->by_place, place)) {
        pin_json_put(&picture->by_place, place, pin_json_int(picture->nentries));
        picture->entries = xgrow(picture->entries, picture->nentries, sizeof *picture->entries);
        picture->entries[picture->nentries++].stack = json_object_get(stack);
    }
    size_t index = (size_t)pin_get_int(must(picture->by_place), place, INT64_MAX, NULL);
    free(place);
    return &picture->entries[index];
}

void stack_picture_add_problem(struct stack_picture *picture, const char *host, const char *text)
{
    char *line = xformat("no stacks from %s: %s", host, text);
    strings_add(&picture->problems, line);
    free(line);
    picture->lacks_stacks = true;
}

void stack_picture_add(struct stack_picture *picture, size_t world, const char *host,
                       json_object *answer)
{
    if (pin_get(answer, "problem"))
        stack_picture_add_problem(picture, host, text_in(answer, "problem"));
    for (size_t i = 0; i < pin_get_length(answer, "stacks", NULL); i++) {
        json_object *stack = pin_get_item(answer, "stacks", i);
        struct stack_entry *entry = entry_for(picture, stack);
        int line = (int)pin_get_int(stack, "line", INT_MAX, NULL);
        stack_members_add(&entry->members, world, host, stack);
        entry->first_line = entry->first_line ? MIN(entry->first_line, line) : line;
        entry->last_line = MAX(entry->last_line, line);
        picture->lacks_stacks |= pin_get(stack, "problem") != NULL;
        picture->lacks_lines |= pin_get_bool(stack, "lacks_lines", NULL);
    }
}

/* Names of symbols and files are the program's, and can hold anything. */
PIN_PRINTF(2, 3) static void print_line(FILE *out, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(out, "%s\n", pin_make_printable(text));
}

static void print_heading(FILE *out, struct stack_entry *entry, bool is_full)
{
    json_object *stack = entry->stack;
    char *members = pin_make_printable(stack_members_describe(&entry->members, is_full));
    const char *note = text_in(stack, "note");
    fprintf(out, "%s%s", pin_get_bool(stack, "is_thread", NULL) ? "other threads of " : "",
            members);
    if (signal_of(stack))
        print_line(out, ", crashed by signal %d (%s):", signal_of(stack),
                   strsignal(signal_of(stack)));
    else
        print_line(out, "%s%s:", *note ? ", " : "", note);
    free(members);
}

static char *describe_innermost(const struct stack_entry *entry, const char *frame)
{
    if (entry->last_line > entry->first_line)
        return xformat("%s:%d-%d", frame, entry->first_line, entry->last_line);
    return entry->last_line ? xformat("%s:%d", frame, entry->last_line) : xstrdup(frame);
}

/* One for each frame, or for each run of a recursion. */
static struct strings list_frames(const struct stack_entry *entry)
{
    struct strings frames = strings_from_json(entry->stack, "frames"), lines = {0};
    for (size_t i = 0, end; i < frames.count; i = end) {
        const char *frame = frames.items[i];
        for (end = i + 1; end < frames.count && strcmp(frames.items[end], frame) == 0;)
            end++;
        char *line = end > i + 1 ? xformat("%s (%zu times)", frame, end - i)
                     : i == 0    ? describe_innermost(entry, frame)
                                 : xstrdup(frame);
        strings_add(&lines, line);
        free(line);
    }
    strings_clear(&frames);
    return lines;
}

static void print_frames(FILE *out, const struct stack_entry *entry, size_t most)
{
    struct strings lines = list_frames(entry);
    size_t shown = lines.count <= most ? lines.count : most - 1;
    for (size_t i = 0; i < shown; i++)
        print_line(out, "    %s", lines.items[i]);
    if (shown < lines.count)
        print_line(out, "    ... and %zu callers", lines.count - shown);
    if (pin_get(entry->stack, "problem"))
        print_line(out, "    no stack: %s", text_in(entry->stack, "problem"));
    strings_clear(&lines);
}

/* Main threads first, and then by size. */
static int compare_entries(const void *first, const void *second)
{
    const struct stack_entry *a = first, *b = second;
    return PIN_COMPARE(pin_get_bool(a->stack, "is_thread", NULL),
                       pin_get_bool(b->stack, "is_thread", NULL))
               ?: stack_members_compare(&a->members, &b->members);
}

static void print_problems(FILE *out, const struct stack_picture *picture)
{
    size_t count = picture->problems.count,
           shown = picture->is_full ? count : MIN(count, MOST_PROBLEMS);
    for (size_t i = 0; i < shown; i++)
        print_line(out, "%s", picture->problems.items[i]);
    if (shown < count)
        print_line(out, "no stacks from %zu more host%s", count - shown, PIN_PLURAL(count - shown));
    if (picture->lacks_lines)
        print_line(out, "For files and lines, compile with -g and do not strip the program.");
}

static void clear(struct stack_picture *picture)
{
    for (size_t i = 0; i < picture->nentries; i++) {
        json_object_put(picture->entries[i].stack);
        stack_members_clear(&picture->entries[i].members);
    }
    free(picture->entries);
    json_object_put(picture->by_place);
    strings_clear(&picture->problems);
    *picture = (struct stack_picture){0};
}

char *stack_picture_finish(struct stack_picture *picture)
{
    char *text = NULL;
    size_t length, count = picture->nentries;
    FILE *out = must(open_memstream(&text, &length));
    for (size_t i = 0; i < count; i++)
        stack_members_sort(&picture->entries[i].members);
    if (count > 0)
        qsort(picture->entries, count, sizeof *picture->entries, compare_entries);
    for (size_t i = 0; i < count; i++) {
        size_t share = MAX(SCREEN_LINES / count, 1 + LEAST_FRAMES) - 1;
        print_heading(out, &picture->entries[i], picture->is_full);
        print_frames(out, &picture->entries[i], picture->is_full ? SIZE_MAX : share);
    }
    print_problems(out, picture);
    clear(picture);
    return must(fclose(out) == 0 ? text : NULL);
}
