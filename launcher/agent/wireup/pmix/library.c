#include "launcher/agent/wireup/pmix/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "launcher/util/proctree.h"
#include "libpin/sys/proc.h"

#define LIBRARY "libpmix.so.2"
#define RELEASE_5 LIBRARY ".13"

/* A PMIx library in some process's memory. */
struct copy {
    pid_t process;
    char *path; /* as that process sees it; NULL if there is none */
};

static void find_copy(void *context, pid_t process, pid_t thread)
{
    struct copy *copy = context;
    if (copy->path || thread != process || !pin_proc_is_wholly(process, geteuid()))
        return;
    char name[32], *line = NULL;
    snprintf(name, sizeof name, "/proc/%d/maps", process);
    FILE *maps = fopen(name, "re");
    if (!maps)
        return;
    for (size_t size = 0; !copy->path && getline(&line, &size, maps) > 0;) {
        const char *path = strchrnul(line, '/');
        if (strncmp(basename(path), LIBRARY, strlen(LIBRARY)) == 0)
            *copy = (struct copy){process, must(strndup(path, strcspn(path, "\n")))};
    }
    free(line);
    fclose(maps);
}

static bool is_release_5(const struct copy *copy)
{
    return copy->path && strverscmp(basename(copy->path), RELEASE_5) >= 0;
}

/* Outside a container, or once the file is deleted, its path may lead to anybody's file. */
static bool is_same_file_here(const struct copy *copy)
{
    char *inside = xformat("/proc/%d/root%s", copy->process, copy->path);
    struct stat theirs, ours;
    bool same = !strstr(copy->path, " (deleted)") && stat(inside, &theirs) == 0 &&
                stat(copy->path, &ours) == 0 && theirs.st_dev == ours.st_dev &&
                theirs.st_ino == ours.st_ino;
    free(inside);
    return same;
}

/* NULL unless it is of release 4 or later. */
static void *open_if_usable(const char *path)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    if (!handle || dlsym(handle, "PMIx_server_generate_locality_string"))
        return handle;
    dlclose(handle);
    return NULL;
}

/* The dynamic linker stops at the first copy, which a module may have made an old one. */
static void *open_later_copy(void)
{
    void *program = dlopen(NULL, RTLD_LAZY), *handle = NULL;
    Dl_serinfo size;
    if (dlinfo(program, RTLD_DI_SERINFOSIZE, &size) < 0)
        return NULL;
    Dl_serinfo *folders = xcalloc(MAX(size.dls_size, sizeof size), 1);
    *folders = size;
    dlinfo(program, RTLD_DI_SERINFO, folders);
    const Dl_serpath *folder = folders->dls_serpath;
    for (unsigned i = 0; !handle && i < folders->dls_cnt; i++) {
        char *path = xformat("%s/" LIBRARY, folder[i].dls_name);
        handle = open_if_usable(path);
        free(path);
    }
    free(folders);
    return handle;
}

/* Release 5 changed the messages about groups, on which MPI's Sessions rest, so only its own server
 * can serve it in full. Ranks that cannot be seen may be of that release. */
static void *open_library(struct library *library)
{
    struct copy theirs = {0}, ours = {0};
    pin_proc_walk(getpid(), find_copy, &theirs);
    void *handle = NULL;
    if (is_release_5(&theirs) && is_same_file_here(&theirs))
        handle = dlopen(theirs.path, RTLD_NOW | RTLD_GLOBAL);
    if (!handle)
        handle = open_if_usable(LIBRARY) ?: open_later_copy();
    if (!handle) /* for dlerror() to say what is wrong with it */
        handle = dlopen(LIBRARY, RTLD_LAZY);
    find_copy(&ours, getpid(), getpid());
    library->serves_groups = is_release_5(&ours) == (!theirs.path || is_release_5(&theirs));
    free(theirs.path);
    free(ours.path);
    return handle;
}

int library_load(struct library *library, struct pin_error *err)
{
    void *handle = open_library(library);
    bool has_all = handle != NULL;
#define LOOK_UP(name) has_all = has_all && (library->name = dlsym(handle, #name));
    LIBRARY_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
    if (has_all)
        return 0;
    return pin_fail(err, PIN_SYSTEM,
                    "the program needs PMIx, but %s; install PMIx 4 or later (libpmix2)",
                    dlerror());
}

const pmix_value_t *info_find(const pmix_info_t info[], size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(info[i].key, key) == 0)
            return &info[i].value;
    }
    return NULL;
}
