#include "launcher/mpi/loaded.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/mpi/features.h"
#include "libpin/sys/proc.h"

struct search {
    struct strings seen;
    bool found;
};

/* By the process's own root, as it may be in a container. */
static void examine(struct search *search, pid_t process, const char *path)
{
    for (size_t i = 0; i < search->seen.count; i++) {
        if (strcmp(search->seen.items[i], path) == 0)
            return;
    }
    strings_add(&search->seen, path);
    char *inside = xformat("/proc/%d/root%s", process, path);
    /* Only its version text tells it from MPICH in every release, and in a static program. */
    search->found |= features_has_text(inside, "Intel(R) MPI Library");
    free(inside);
}

/* The caller clears the list, which has a path for each mapping. */
static struct strings list_mpi_libraries(pid_t process)
{
    char name[32], *line = NULL;
    snprintf(name, sizeof name, "/proc/%d/maps", process);
    FILE *maps = fopen(name, "re");
    struct strings paths = {0};
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchrnul(line, '/');
        if (fnmatch("libmpi*.so*", basename(path), 0) == 0)
            strings_add(&paths, path);
    }
    free(line);
    if (maps)
        fclose(maps);
    return paths;
}

static void look_for_any(void *is_found, pid_t process, pid_t thread)
{
    if (thread != process)
        return;
    struct strings paths = list_mpi_libraries(process);
    *(bool *)is_found |= paths.count > 0;
    strings_clear(&paths);
}

bool loaded_any_mpi(void)
{
    bool is_found = false;
    pin_proc_walk(getpid(), look_for_any, &is_found);
    return is_found;
}

static void look_for_intel(void *search, pid_t process, pid_t thread)
{
    char program[PATH_MAX];
    if (thread != process)
        return;
    if (pin_proc_program(process, program) == 0)
        examine(search, process, program);
    struct strings paths = list_mpi_libraries(process);
    for (size_t i = 0; i < paths.count; i++)
        examine(search, process, paths.items[i]);
    strings_clear(&paths);
}

bool loaded_intel_mpi(void)
{
    struct search search = {0};
    char *own = xown_program();
    strings_add(&search.seen, own); /* which has that text for its --version */
    free(own);
    pin_proc_walk(getpid(), look_for_intel, &search);
    strings_clear(&search.seen);
    return search.found;
}
