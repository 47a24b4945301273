#include "launcher/head/stack_picture.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/stack_members.h"
#include "launcher/util/value.h"

enum {
    SCREEN_LINES = 22,
    LEAST_FRAMES = 4, /* with room for fewer, an entry gets one line */
    KEPT_LARGEST = 4, /* of the entries, when even those lines are too many */
    MOST_PROBLEMS = 4,
    /* Of a list of ranks, in a heading of two lines of the screen, of one, and before a frame. */
    WIDE_LIST = 120,
    NARROW_LIST = 48,
    BRIEF_LIST = 20,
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

static bool is_thread(const struct stack_entry *entry)
{
    return pin_get_bool(entry->stack, "is_thread", NULL);
}

static char *place_with(json_object *stack, const char *frames)
{
    return xformat("%d %d %s %s %s", signal_of(stack), pin_get_bool(stack, "is_thread", NULL),
                   text_in(stack, "note"), text_in(stack, "problem"), frames);
}

char *stack_place(json_object *stack)
{
    return place_with(stack, pin_json_line(pin_get(stack, "frames")) ?: "");
}

/* Takes over `place`. */
static struct stack_entry *entry_at(struct stack_picture *picture, char *place, json_object *stack)
{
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

static void add_lines(struct stack_entry *entry, int first, int last)
{
    entry->first_line = entry->first_line ? MIN(entry->first_line, first) : first;
    entry->last_line = MAX(entry->last_line, last);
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
        struct stack_entry *entry = entry_at(picture, stack_place(stack), stack);
        int line = (int)pin_get_int(stack, "line", INT_MAX, NULL);
        stack_members_add(&entry->members, world, host, stack);
        add_lines(entry, line, line);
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

/* Leaves the line open. */
static void print_heading(FILE *out, const struct stack_entry *entry, size_t width)
{
    char *members = stack_members_describe(&entry->members, width);
    const char *note = text_in(entry->stack, "note");
    int signal = signal_of(entry->stack);
    char *text = signal
                     ? xformat("%s, crashed by signal %d (%s)", members, signal, strsignal(signal))
                     : xformat("%s%s%s", members, *note ? ", " : "", note);
    fprintf(out, "%s%s:", is_thread(entry) ? "other threads of " : "", pin_make_printable(text));
    free(text);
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

static void print_entry(FILE *out, const struct stack_entry *entry, size_t most, size_t width)
{
    struct strings lines = list_frames(entry);
    size_t shown = lines.count <= most ? lines.count : most - 1;
    print_heading(out, entry, width);
    fputc('\n', out);
    for (size_t i = 0; i < shown; i++)
        print_line(out, "    %s", lines.items[i]);
    if (shown < lines.count)
        print_line(out, "    ... and %zu callers", lines.count - shown);
    if (pin_get(entry->stack, "problem"))
        print_line(out, "    no stack: %s", text_in(entry->stack, "problem"));
    strings_clear(&lines);
}

static const char *frame_of(const struct stack_entry *entry, size_t depth)
{
    return json_object_get_string(pin_get_item(entry->stack, "frames", depth)) ?: "";
}

/* The caller of the innermost function, past a recursion; or "". */
static const char *caller_of(const struct stack_entry *entry)
{
    size_t depth = 1;
    while (*frame_of(entry, depth) && strcmp(frame_of(entry, depth), frame_of(entry, 0)) == 0)
        depth++;
    return frame_of(entry, depth);
}

static void print_brief_entry(FILE *out, const struct stack_entry *entry)
{
    char *innermost = describe_innermost(entry, frame_of(entry, 0));
    const char *caller = caller_of(entry);
    print_heading(out, entry, BRIEF_LIST);
    if (pin_get(entry->stack, "problem"))
        print_line(out, " no stack: %s", text_in(entry->stack, "problem"));
    else
        print_line(out, " %s%s%s", innermost, *caller ? " from " : "", caller);
    free(innermost);
}

/* How likely it is to explain a hang. */
static int interest_of(const struct stack_entry *entry)
{
    if (*text_in(entry->stack, "note") || pin_get(entry->stack, "problem"))
        return 2;
    return after_prefix(frame_of(entry, 0), "MPI_") != NULL;
}

/* Main threads first, and then the larger. */
static int compare_entries(const void *first, const void *second)
{
    const struct stack_entry *a = first, *b = second;
    return PIN_COMPARE(is_thread(a), is_thread(b))
               ?: PIN_COMPARE(b->members.count, a->members.count)
               ?: PIN_COMPARE(interest_of(a), interest_of(b))
               ?: stack_members_compare(&a->members, &b->members);
}

static void sort_entries(struct stack_picture *picture)
{
    for (size_t i = 0; i < picture->nentries; i++)
        stack_members_sort(&picture->entries[i].members);
    if (picture->nentries > 0)
        qsort(picture->entries, picture->nentries, sizeof *picture->entries, compare_entries);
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

/* Entries that would have the same brief line become one. */
static struct stack_picture merge_briefly(struct stack_picture *picture)
{
    struct stack_picture brief = {0};
    for (size_t i = 0; i < picture->nentries; i++) {
        struct stack_entry *entry = &picture->entries[i];
        char *frames = xformat("%s %s", frame_of(entry, 0), caller_of(entry));
        struct stack_entry *merged =
            entry_at(&brief, place_with(entry->stack, frames), entry->stack);
        stack_members_move(&merged->members, &entry->members);
        add_lines(merged, entry->first_line, entry->last_line);
        free(frames);
    }
    sort_entries(&brief);
    return brief;
}

/* Other threads are left out first, and then what is neither the largest nor the rarest. */
static void print_briefly(FILE *out, struct stack_picture *picture, size_t room)
{
    struct stack_picture brief = merge_briefly(picture);
    struct stack_members others = {0};
    size_t count = brief.nentries, shown = count <= room ? count : room - 1, end = count;
    while (end > shown && is_thread(&brief.entries[end - 1]))
        end--;
    for (size_t i = 0; i < count; i++) {
        if (i < KEPT_LARGEST || (i < end && i >= KEPT_LARGEST + end - shown))
            print_brief_entry(out, &brief.entries[i]);
        else
            stack_members_move(&others, &brief.entries[i].members);
    }
    if (shown < count) {
        stack_members_sort(&others);
        char *names = stack_members_describe(&others, BRIEF_LIST);
        print_line(out, "... and %zu more places, of %s", count - shown, names);
        free(names);
    }
    stack_members_clear(&others);
    clear(&brief);
}

static size_t count_lines(const struct stack_picture *picture, size_t most_frames)
{
    size_t count = 0;
    for (size_t i = 0; i < picture->nentries && count <= SCREEN_LINES; i++) {
        struct strings lines = list_frames(&picture->entries[i]);
        count +=
            1 + MIN(lines.count, most_frames) + !!pin_get(picture->entries[i].stack, "problem");
        strings_clear(&lines);
    }
    return count;
}

static void print_on_screen(FILE *out, struct stack_picture *picture)
{
    size_t room =
        SCREEN_LINES - MIN(picture->problems.count, MOST_PROBLEMS + 1) - picture->lacks_lines;
    size_t most = room;
    while (most >= LEAST_FRAMES && count_lines(picture, most) > room)
        most--;
    if (most < LEAST_FRAMES) {
        print_briefly(out, picture, room - 1);
        print_line(out, "For whole stacks, run pinctl stacks --full while the job runs.");
        return;
    }
    bool may_wrap = count_lines(picture, most) + picture->nentries <= room;
    for (size_t i = 0; i < picture->nentries; i++)
        print_entry(out, &picture->entries[i], most, may_wrap ? WIDE_LIST : NARROW_LIST);
}

char *stack_picture_finish(struct stack_picture *picture)
{
    char *text = NULL;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));
    sort_entries(picture);
    for (size_t i = 0; picture->is_full && i < picture->nentries; i++)
        print_entry(out, &picture->entries[i], SIZE_MAX, SIZE_MAX);
    if (!picture->is_full)
        print_on_screen(out, picture);
    print_problems(out, picture);
    clear(picture);
    return must(fclose(out) == 0 ? text : NULL);
}
