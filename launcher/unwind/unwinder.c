#include "launcher/unwind/unwinder.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/unwind/place.h"
#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"

struct process {
    json_object *json, *threads;
    struct address_space space;
    struct backtrace *backtraces; /* by thread; the first is the main one */
    size_t nthreads;
    bool has_children;
};

static int64_t number_in(json_object *object, const char *key)
{
    return pin_get_int(object, key, INT64_MAX, NULL);
}

static void unwind(struct process *process, json_object *json)
{
    pid_t pid = (pid_t)number_in(json, "pid");
    *process = (struct process){json, pin_get(json, "threads"),
                                .nthreads = pin_get_length(json, "threads", NULL)};
    process->space = (struct address_space){
        .thread = (pid_t)number_in(pin_get_item(json, "threads", 0), "id") ?: pid,
        .memory = pin_get(json, "memory") ? (int)number_in(json, "memory") : -1};
    address_space_load(&process->space);
    process->backtraces = backtraces_unwind(&process->space, process->threads);
    FILE *children = pin_proc_children(pid, pid);
    process->has_children = pin_proc_next_child(children) > 0;
    if (children)
        fclose(children);
}

/* Such as a shell, time or another pinrun. */
static bool only_waits_for_children(const struct process *process)
{
    static const char *const calls[] = {"wait?(pid|id|3|4)", "sigsuspend"};
    if (!process->has_children || process->nthreads == 0)
        return process->has_children;
    struct place place = place_of(process->backtraces, false);
    bool waits = proctree_is_pinrun(process->space.thread) ||
                 (process->nthreads == 1 && place.frames.count > 0 &&
                  pin_matches_any(calls, PIN_COUNT(calls), place.frames.items[0]));
    strings_clear(&place.frames);
    return waits;
}

/* Of a rank's processes, its MPI programs; if there is none, all but the wrappers. */
static bool is_shown(const struct process *process, const struct process all[], size_t count)
{
    if (process->space.has_mpi || pin_get(process->json, "signal"))
        return true;
    for (const struct process *other = all; other < all + count; other++) {
        if (other->space.has_mpi &&
            number_in(other->json, "number") == number_in(process->json, "number"))
            return false;
    }
    return !only_waits_for_children(process);
}

/* A rank of a task, or of the launcher that `pinctl run` runs, goes by its own number. */
static void name_nested_rank(struct process *process)
{
    struct strings env = proctree_environment(process->space.thread);
    const char *rank = env_get(&env, "PMIX_RANK") ?: env_get(&env, "PMI_RANK");
    bool is_task = strcmp(pin_get_text(process->json, "noun", NULL), "task") == 0;
    if (rank) {
        char *noun = is_task ? xformat("task %zu rank", (size_t)number_in(process->json, "number"))
                             : xstrdup("rank");
        pin_json_put(&process->json, "noun", pin_json_text(noun));
        pin_json_put(&process->json, "number", pin_json_int(strtoul(rank, NULL, 10)));
        free(noun);
    }
    strings_clear(&env);
}

static json_object *describe_process(const struct process *process)
{
    static const char *const copied[] = {"noun", "number", "pid", "command", "signal"};
    json_object *stack = json_object_new_object();
    for (size_t i = 0; i < PIN_COUNT(copied); i++) {
        if (pin_get(process->json, copied[i]))
            pin_json_put(&stack, copied[i], json_object_get(pin_get(process->json, copied[i])));
    }
    return stack;
}

static void add_problem(json_object **stacks, const struct process *process, const char *problem)
{
    json_object *stack = describe_process(process);
    pin_json_put(&stack, "problem", pin_json_text(problem));
    pin_json_append(stacks, stack);
}

static void add_place(json_object **stacks, const struct process *process, size_t thread,
                      const struct place *place)
{
    json_object *stack = describe_process(process);
    const char *note =
        pin_get_text(json_object_array_get_idx(process->threads, thread), "note", NULL);
    pin_json_put(&stack, "note", pin_json_text(note));
    pin_json_put(&stack, "is_thread", pin_json_bool(thread > 0));
    pin_json_put(&stack, "frames", strings_to_json(&place->frames));
    pin_json_put(&stack, "line", pin_json_int(place->line));
    pin_json_put(&stack, "lacks_lines", pin_json_bool(place->has_program && !place->has_lines));
    pin_json_append(stacks, stack);
}

/* Libraries' own threads, and OpenMP's idle ones, are left out. */
static void add_thread(json_object **stacks, const struct process *process, size_t thread,
                       bool is_full)
{
    const struct backtrace *backtrace = &process->backtraces[thread];
    struct place place =
        pin_get(process->json, "signal") ? place_of_crash(backtrace) : place_of(backtrace, is_full);
    if (thread == 0 && place.frames.count == 0)
        place = place_of(backtrace, true);
    if (thread == 0 && place.frames.count == 0)
        add_problem(stacks, process, "its registers or its memory cannot be read; try gdb -p PID");
    else if (thread == 0 || is_full || place.has_mpi || place.has_program || place.has_lines)
        add_place(stacks, process, thread, &place);
    strings_clear(&place.frames);
}

static json_object *describe_all(struct process processes[], size_t count, json_object *request)
{
    json_object *stacks = json_object_new_array();
    bool is_full = pin_get_bool(request, "full", NULL), *shown = xcalloc(count, sizeof *shown);
    for (size_t i = 0; i < count; i++)
        shown[i] = is_full || is_shown(&processes[i], processes, count);
    for (struct process *process = processes; process < processes + count; process++) {
        if (!shown[process - processes])
            continue;
        if (pin_get_bool(request, "nested", NULL))
            name_nested_rank(process);
        if (process->nthreads == 0 && pin_get(process->json, "problem"))
            add_problem(&stacks, process, pin_get_text(process->json, "problem", NULL));
        for (size_t thread = 0; thread < process->nthreads; thread++)
            add_thread(&stacks, process, thread, is_full);
    }
    free(shown);
    return PIN_OBJECT({"stacks", stacks});
}

static json_object *answer(json_object *request)
{
    struct pin_error err;
    size_t count = pin_get_length(request, "processes", NULL);
    if (count > 0 && libdw_load(&err) < 0)
        return PIN_OBJECT({"problem", pin_json_text(err.text)});
    struct process *processes = xcalloc(count, sizeof *processes);
    for (size_t i = 0; i < count; i++)
        unwind(&processes[i], pin_get_item(request, "processes", i));
    if (write(STDOUT_FILENO, "\n", 1) < 0)
        _exit(EXIT_LAUNCHER);
    return describe_all(processes, count, request);
}

/* Nothing is freed, as the process ends here. */
void unwinder_run(void)
{
    pin_raise_limit(RLIMIT_STACK); /* libdw takes much */
    json_object *result = must(answer(json_object_from_fd(STDIN_FILENO)));
    _exit(json_object_to_fd(STDOUT_FILENO, result, JSON_C_TO_STRING_PLAIN) < 0 ? EXIT_LAUNCHER : 0);
}
