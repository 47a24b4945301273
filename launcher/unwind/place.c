#include "launcher/unwind/place.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/unwind/names.h"
#include "launcher/unwind/source.h"

/* Goes from the outermost frame inwards. */
struct reading {
    struct place place; /* with the outermost frame first, for now */
    bool is_full;
    enum { IN_OWN_CODE, IN_LIBRARY, IN_MPI } within;
    const struct mapping *mpi;        /* that holds the call, while IN_MPI */
    const struct stack_frame *caller; /* the frame before this one, or NULL */
};

/* Takes over `text`. */
static void add(struct reading *reading, char *text)
{
    strings_add(&reading->place.frames, text);
    free(text);
}

static const char *function_of(const struct stack_frame *frame)
{
    return frame->mapping ? source_at(frame->mapping, frame->address)->lines->function : NULL;
}

/* Where the user's code runs, ranks differ from moment to moment, so the exact spot is no part of
 * the text. Without lines, only the offset tells two calls in one function apart. */
static void add_line(struct reading *reading, const struct stack_frame *frame,
                     const struct source *source, const struct source_line *line, bool runs)
{
    const char *object = frame->mapping->object->name, *function = line->function;
    const char *file = line->file && !reading->is_full ? basename(line->file) : line->file;
    bool is_own = frame->mapping->object->kind == OBJECT_OWN;
    if (file && runs) {
        add(reading, xformat("%s at %s", function ?: "?", file));
        reading->place.line = line->line;
    } else if (file) {
        add(reading, xformat("%s at %s:%d", function ?: "?", file, line->line));
    } else if (function && (runs || !is_own)) {
        add(reading, xformat("%s in %s", function, object));
    } else if (function) {
        add(reading, xformat("%s+%#" PRIx64 " in %s", function, source->offset, object));
    } else {
        add(reading,
            runs ? xformat("? in %s", object) : xformat("%s+%#" PRIx64, object, source->address));
    }
    reading->place.has_lines |= file != NULL;
    reading->place.has_program |= frame->mapping->is_program;
}

/* The name that the caller used, if it can be told; else that of the frame. It may be NULL. */
static const char *called_name(const struct reading *reading, const struct stack_frame *frame)
{
    uint64_t callee = reading->caller ? stack_frame_callee(reading->caller) : 0;
    const struct mapping *mapping =
        callee ? address_space_find(frame->mapping->space, callee) : NULL;
    const char *name = mapping && mapping->object->kind == frame->mapping->object->kind
                           ? source_at(mapping, callee)->lines->function
                           : NULL;
    return name ?: function_of(frame);
}

static void enter_library(struct reading *reading, const struct stack_frame *frame,
                          const char *name)
{
    if (reading->within == IN_OWN_CODE)
        add(reading,
            name ? name_of_runtime_call(name) : xformat("? in %s", frame->mapping->object->name));
    reading->within = IN_LIBRARY;
}

static void enter_mpi(struct reading *reading, const struct stack_frame *frame, const char *name)
{
    char *call = name ? name_of_mpi_call(name) : NULL;
    reading->place.has_mpi |= call != NULL;
    add(reading, call ?: xformat("%s in %s", name ?: "?", frame->mapping->object->name));
    reading->within = IN_MPI;
    reading->mpi = frame->mapping;
}

static bool is_system_header(const char *file)
{
    static const char *const patterns[] = {"/usr/include/*", "*/include/?(*/)c++/*"};
    return file && pin_matches_any(patterns, PIN_COUNT(patterns), file);
}

/* A program may have the MPI library linked in, and the C++ library's templates inlined. */
static void read_own_frame(struct reading *reading, const struct stack_frame *frame,
                           bool is_innermost)
{
    const struct source *source = source_at(frame->mapping, frame->address);
    const struct source_line *last = &source->lines[source->count - 1];
    const char *function = source->lines->function ?: "";
    if (strncmp(function, "PMPI_", strlen("PMPI_")) == 0) {
        enter_mpi(reading, frame, function);
        return;
    }
    if (strcmp(function, "main") == 0 && !reading->place.has_lines)
        strings_clear(&reading->place.frames); /* the start of a static program */
    for (const struct source_line *line = source->lines; line <= last; line++) {
        if (is_system_header(line->file)) {
            enter_library(reading, frame, line->function);
        } else {
            add_line(reading, frame, source, line, is_innermost && line == last);
            reading->within = IN_OWN_CODE;
        }
    }
}

/* Below an MPI call, only the program's callbacks are not the library's business. */
static void read_frame(struct reading *reading, const struct stack_frame *frame, bool is_innermost)
{
    const struct mapping *mapping = frame->mapping;
    if (!mapping ||
        (reading->within == IN_MPI && (!mapping->is_program || mapping == reading->mpi)))
        return;
    if (mapping->object->kind == OBJECT_OWN)
        read_own_frame(reading, frame, is_innermost);
    else if (mapping->object->kind == OBJECT_MPI)
        enter_mpi(reading, frame, called_name(reading, frame));
    else if (reading->within == IN_OWN_CODE)
        enter_library(reading, frame, called_name(reading, frame));
}

static void read_in_full(struct reading *reading, const struct stack_frame *frame)
{
    if (!frame->mapping) {
        add(reading, xformat("%#" PRIx64, frame->address));
        return;
    }
    const struct source *source = source_at(frame->mapping, frame->address);
    for (size_t i = 0; i < source->count; i++)
        add_line(reading, frame, source, &source->lines[i], false);
}

/* The program's entry point is no function of the user's. */
static size_t count_without_start(const struct backtrace *backtrace)
{
    const char *name =
        backtrace->count > 1 ? function_of(&backtrace->frames[backtrace->count - 2]) : NULL;
    return backtrace->count - (name && strcmp(name, "__libc_start_main") == 0);
}

static void reverse(struct strings *list)
{
    for (size_t i = 0; i < list->count / 2; i++) {
        char *other = list->items[list->count - 1 - i];
        list->items[list->count - 1 - i] = list->items[i];
        list->items[i] = other;
    }
}

struct place place_of(const struct backtrace *backtrace, bool is_full)
{
    struct reading reading = {.is_full = is_full, .within = IN_LIBRARY};
    for (size_t i = is_full ? backtrace->count : count_without_start(backtrace); i-- > 0;) {
        if (is_full)
            read_in_full(&reading, &backtrace->frames[i]);
        else
            read_frame(&reading, &backtrace->frames[i], i == 0);
        reading.caller = &backtrace->frames[i];
    }
    reverse(&reading.place.frames);
    return reading.place;
}

struct place place_of_crash(const struct backtrace *backtrace)
{
    size_t first = 0;
    for (size_t i = 0; i < backtrace->count; i++)
        first = backtrace->frames[i].was_interrupted ? i : first;
    return place_of(&(struct backtrace){backtrace->frames + first, backtrace->count - first},
                    false);
}
