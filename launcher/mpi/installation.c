#include "launcher/mpi/installation.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/mpi/own_launcher.h"
#include "launcher/util/elf.h"

static void cut_last_name(char *path)
{
    *(strrchr(path, '/') ?: path) = '\0';
}

/* A folder that begins with $ORIGIN is relative to that of `file`. */
static void add_folders(struct strings *folders, const char *list, const char *file)
{
    char *copy = xstrdup(list ?: "");
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        char *origin = *folder == '$' ? realpath(file, NULL) : NULL;
        if (origin) {
            cut_last_name(origin);
            folder = strchrnul(folder, '/');
        }
        char *path = xformat("%s%s", origin ?: "", folder);
        if (*path)
            strings_add(folders, path);
        free(path);
        free(origin);
    }
    free(copy);
}

struct strings installation_search_path(const struct strings *env, const char *file)
{
    struct strings folders = {0};
    char *runpath = elf_runpath(file);
    add_folders(&folders, runpath, file);
    add_folders(&folders, env_get(env, "LD_LIBRARY_PATH"), file);
    free(runpath);
    return folders;
}

/* Adds the real path, unless there is no such file or it is listed. */
static void add_copy(struct strings *copies, const char *path)
{
    char *real = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;
    if (real && (copies->count == 0 || strcmp(copies->items[0], real) != 0))
        strings_add(copies, real);
    free(real);
}

/* Every format of the loader's cache holds the paths as C strings. */
static void add_cached_copies(struct strings *copies, const char *name)
{
    FILE *cache = fopen("/etc/ld.so.cache", "re");
    char *text = NULL;
    for (size_t room = 0; cache && getdelim(&text, &room, '\0', cache) > 0;) {
        if (*text == '/' && strcmp(basename(text), name) == 0)
            add_copy(copies, text);
    }
    free(text);
    if (cache)
        fclose(cache);
}

/* NULL if there are several copies that the loader might take. */
static char *locate(const struct strings *env, const char *program, const char *name)
{
    struct strings folders = installation_search_path(env, program), copies = {0};
    for (size_t i = 0; i < folders.count; i++) {
        char *path = xformat("%s/%s", folders.items[i], name);
        add_copy(&copies, path);
        free(path);
    }
    if (copies.count == 0)
        add_cached_copies(&copies, name);
    char *library = copies.count == 1 ? xstrdup(copies.items[0]) : NULL;
    strings_clear(&copies);
    strings_clear(&folders);
    return library;
}

static char *linked_library(const struct strings *env, const char *program)
{
    struct strings needed = elf_needed(program);
    char *library = NULL;
    for (size_t i = 0; !library && i < needed.count; i++) {
        if (fnmatch(INSTALLATION_LIBRARIES, needed.items[i], FNM_EXTMATCH) == 0)
            library = locate(env, program, needed.items[i]);
    }
    strings_clear(&needed);
    return library;
}

/* Cuts a path off before its last folder of programs or libraries, which may have folders in it:
 * lib/x86_64-linux-gnu, lib/release. */
static char *cut_to_prefix(char *path)
{
    while (path && *path) {
        bool found = fnmatch("@(bin|lib|lib32|lib64)", basename(path), FNM_EXTMATCH) == 0;
        cut_last_name(path);
        if (found)
            return path;
    }
    free(path);
    return NULL;
}

struct installation installation_find(const struct strings *env, const char *program)
{
    char *library = program ? linked_library(env, program) : NULL;
    return (struct installation){library,
                                 cut_to_prefix(library ? xstrdup(library) : own_launcher(env))};
}

char *installation_dependency(const struct installation *mpi, const struct strings *env,
                              const char *name)
{
    char *user = mpi->library ? xstrdup(mpi->library) : xformat("%s/lib/libmpi.so", mpi->prefix);
    char *path = locate(env, user, name);
    free(user);
    return path;
}

void installation_clear(struct installation *mpi)
{
    free(mpi->library);
    free(mpi->prefix);
    *mpi = (struct installation){0};
}

static bool has_program(const struct installation *mpi, const char *name)
{
    char *path = mpi->prefix ? xformat("%s/bin/%s", mpi->prefix, name) : NULL;
    bool found = path && access(path, F_OK) == 0;
    free(path);
    return found;
}

bool installation_is_open_mpi(const struct installation *mpi)
{
    return mpi->library ? fnmatch("*.so.[248]0*", basename(mpi->library), 0) == 0
                        : has_program(mpi, "ompi_info");
}

bool installation_is_intel_ofi(const struct installation *mpi)
{
    return has_program(mpi, "hydra_bstrap_proxy");
}

bool installation_is_intel(const struct installation *mpi)
{
    return installation_is_intel_ofi(mpi) || has_program(mpi, "pmi_proxy"); /* until 2018 */
}
