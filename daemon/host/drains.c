#include "daemon/host/drains.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/util/record.h"

enum { DRAINS_RECORD_VERSION = 1, MAX_REASON = 200 };

static int widen(const struct pin_topo *topo, hwloc_bitmap_t cpus, struct pin_error *err)
{
    for (size_t core = 0; core < topo->ncores; core++) {
        hwloc_const_bitmap_t whole = topo->cores[core].cpus;
        if (hwloc_bitmap_intersects(cpus, whole) && pin_set_add(cpus, whole) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

static void append(json_object **list, hwloc_const_bitmap_t cpus, const char *reason, int64_t since)
{
    char printable[MAX_REASON + 1];
    snprintf(printable, sizeof printable, "%s", reason);
    if (!hwloc_bitmap_iszero(cpus))
        pin_json_append(list, PIN_OBJECT({"cpus", pin_json_set(cpus)},
                                         {"reason", pin_json_text(pin_make_printable(printable))},
                                         {"since", pin_json_int(since)}));
}

static void copy_one(struct drains *next, json_object *drain, hwloc_const_bitmap_t but,
                     struct pin_error *err)
{
    hwloc_bitmap_t cpus = pin_get_set(drain, "cpus", err);
    if (!cpus)
        return;
    /* A core may have gained hardware threads since it was drained. */
    if (widen(next->topo, cpus, err) < 0 || (but && pin_set_remove(cpus, but) < 0) ||
        pin_set_add(next->cpus, cpus) < 0)
        pin_fail_memory(err);
    else
        append(&next->list, cpus, pin_get_text(drain, "reason", err),
               pin_get_int(drain, "since", INT64_MAX, err));
    hwloc_bitmap_free(cpus);
}

/* Fills *next with the drains of `list` (which may be NULL), less the CPUs of `but`. The caller
 * clears *next whatever the result. */
static int copy(struct drains *next, json_object *list, hwloc_const_bitmap_t but,
                struct pin_error *err)
{
    next->list = json_object_new_array();
    next->cpus = pin_set_parse("", err);
    size_t count = list ? json_object_array_length(list) : 0;
    for (size_t i = 0; i < count && !err->code; i++)
        copy_one(next, json_object_array_get_idx(list, i), but, err);
    if (err->code)
        return -1;
    return next->list ? 0 : pin_fail_memory(err);
}

int drains_load(struct drains *drains, const struct pin_topo *topo, int dir, const char *folder,
                struct pin_error *err)
{
    *drains = (struct drains){.topo = topo, .dir = dir, .folder = folder};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" DRAINS_FILE RECORD_DRAFT, folder);
    unlinkat(dir, path, 0);
    snprintf(path, sizeof path, "%s/" DRAINS_FILE, folder);
    struct pin_error problem = {0};
    json_object *record = NULL;
    if (faccessat(dir, path, F_OK, 0) == 0 || errno != ENOENT)
        record = record_read(dir, path, DRAINS_RECORD_VERSION, &problem);
    bool has_any = pin_get_length(record, "drains", &problem) > 0;
    int result = copy(drains, has_any ? pin_get(record, "drains") : NULL, NULL, &problem);
    json_object_put(record);
    if (result == 0)
        return 0;
    if (problem.code != PIN_INVALID)
        return pin_fail(err, problem.code, "cannot load the drains: %s", problem.text);
    return pin_fail(err, problem.code, "cannot use %s: %s; mend it, or remove it to end all drains",
                    *folder == '/' ? path : DRAINS_FILE " in its folder", problem.text);
}

void drains_clear(struct drains *drains)
{
    json_object_put(drains->list);
    hwloc_bitmap_free(drains->cpus);
}

int drains_refit(struct drains *drains, const struct pin_topo *topo, struct pin_error *err)
{
    struct drains next = *drains;
    next.topo = topo;
    err->code = PIN_OK;
    int result = copy(&next, drains->list, NULL, err);
    drains_clear(result == 0 ? drains : &next);
    if (result == 0)
        *drains = next;
    return result;
}

/* A new folder has to be on the disk too. */
static int open_folder(const struct drains *drains)
{
    bool is_new = mkdirat(drains->dir, drains->folder, 0700) == 0;
    int folder = openat(drains->dir, drains->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (is_new && folder >= 0 && syncfs(folder) < 0)
        pin_close(&folder);
    return folder;
}

static int save(const struct drains *drains, struct pin_error *err)
{
    json_object *record = PIN_OBJECT({"version", pin_json_int(DRAINS_RECORD_VERSION)},
                                     {"drains", json_object_get(drains->list)});
    int folder = open_folder(drains), result = 0;
    if (folder < 0 || record_write(folder, DRAINS_FILE, record, RECORD_DURABLE) < 0)
        result = pin_fail_errno(err, "nothing has changed, since pind cannot store drains in %s",
                                *drains->folder == '/' ? drains->folder : "its folder");
    pin_close(&folder);
    json_object_put(record);
    return result;
}

/* A NULL reason resumes. */
static int change(struct drains *drains, hwloc_const_bitmap_t cpus, const char *reason,
                  struct pin_error *err)
{
    struct drains next = *drains;
    int result = copy(&next, drains->list, cpus, err);
    if (result == 0 && reason) {
        append(&next.list, cpus, reason, time(NULL));
        if (pin_set_add(next.cpus, cpus) < 0)
            result = pin_fail_memory(err);
    }
    if (result == 0)
        result = save(&next, err);
    drains_clear(result == 0 ? drains : &next);
    if (result == 0)
        *drains = next;
    return result;
}

static int check_and_widen(const struct drains *drains, hwloc_bitmap_t cpus, struct pin_error *err)
{
    const struct pin_topo *topo = drains->topo;
    PIN_FOREACH (cpu, cpus) {
        if (!hwloc_bitmap_isset(topo->cpus, (unsigned)cpu) &&
            !hwloc_bitmap_isset(topo->offline, (unsigned)cpu) &&
            !hwloc_bitmap_isset(drains->cpus, (unsigned)cpu))
            return pin_fail(err, PIN_INVALID, "there is no CPU %d; this node has %s", cpu,
                            pin_set_text(topo->cpus).text);
    }
    return widen(topo, cpus, err);
}

int drains_add(struct drains *drains, hwloc_bitmap_t cpus, const char *reason,
               struct pin_error *err)
{
    if (strlen(reason) > MAX_REASON)
        return pin_fail(err, PIN_INVALID, "a reason has at most %d bytes; shorten it", MAX_REASON);
    if (check_and_widen(drains, cpus, err) < 0)
        return -1;
    if (!*reason && pin_set_remove(cpus, drains->cpus) < 0)
        return pin_fail_memory(err);
    return change(drains, cpus, reason, err);
}

int drains_remove(struct drains *drains, hwloc_bitmap_t cpus, struct pin_error *err)
{
    return check_and_widen(drains, cpus, err) < 0 ? -1 : change(drains, cpus, NULL, err);
}

/* Of the latest drain that has one, among those of these CPUs. */
static const char *reason_for(const struct drains *drains, hwloc_const_bitmap_t cpus)
{
    const char *reason = "";
    for (size_t i = json_object_array_length(drains->list); i-- > 0 && !*reason;) {
        json_object *drain = json_object_array_get_idx(drains->list, i);
        hwloc_bitmap_t own = pin_get_set(drain, "cpus", NULL);
        if (own && hwloc_bitmap_intersects(own, cpus))
            reason = pin_get_text(drain, "reason", NULL);
        hwloc_bitmap_free(own);
    }
    return reason;
}

struct drains_note drains_describe(const struct drains *drains, hwloc_const_bitmap_t cpus)
{
    struct drains_note note = {""};
    hwloc_bitmap_t among = hwloc_bitmap_alloc();
    if (among && hwloc_bitmap_and(among, drains->cpus, cpus ? cpus : drains->topo->cpus) == 0 &&
        !hwloc_bitmap_iszero(among)) {
        const char *reason = reason_for(drains, among);
        snprintf(note.text, sizeof note.text,
                 *reason ? "drained CPU%s %.40s (%.50s)" : "drained CPU%s %.40s%s",
                 PIN_PLURAL(hwloc_bitmap_weight(among)), pin_set_text(among).text, reason);
        pin_make_printable(note.text);
    }
    hwloc_bitmap_free(among);
    return note;
}
