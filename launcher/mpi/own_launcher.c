#include "launcher/mpi/own_launcher.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Pin's names are links to a pinrun, which need not be this one. */
static char *other_launcher(const char *folder, const char *name)
{
    char *path = xformat("%s/%s", *folder ? folder : ".", name);
    char *real = access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;
    free(path);
    if (real && strcmp(basename(real), "pinrun") != 0)
        return real;
    free(real);
    return NULL;
}

char *own_launcher(const struct strings *env)
{
    char *folders = xstrdup(env_get(env, "PATH") ?: "/bin:/usr/bin"), *found = NULL;
    for (char *rest = folders, *folder; !found && (folder = strsep(&rest, ":"));)
        found = other_launcher(folder, "mpiexec") ?: other_launcher(folder, "mpirun");
    free(folders);
    return found;
}

bool own_launcher_is_hydra(const struct strings *env)
{
    char *launcher = own_launcher(env);
    bool is_hydra = launcher && strstr(basename(launcher), "hydra");
    free(launcher);
    return is_hydra;
}
