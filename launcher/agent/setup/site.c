#include "launcher/agent/setup/site.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/mpi/mca_files.h"
#include "launcher/util/lines.h"
#include "launcher/util/value.h"

/* NAME=VALUE, or UCX's NAME: VALUE. What UCX applies to some processors only is taken for all. */
static int read_line(void *settings, char *line, size_t number, struct pin_error *err)
{
    (void)number, (void)err;
    char *value = line, *name = strsep(&value, strchr(line, '=') ? "=" : ":");
    if (value) {
        value[strcspn(value, ";")] = '\0';
        name[strcspn(name, " \t:")] = '\0';
        env_set(settings, name, "%s", trim(value));
    }
    return 0;
}

static void read_in(struct site *site, const char *folder, const char *name)
{
    struct pin_error ignored;
    char *path = folder ? xformat("%s/%s", folder, name) : NULL;
    if (path)
        lines_read(path, read_line, &site->files, &ignored);
    free(path);
}

/* UCX and libfabric may each come from any folder that the loader searches, so all count. */
static void read_beside_libraries(struct site *site, const struct strings *env, const char *file)
{
    struct strings folders = installation_search_path(env, file);
    for (size_t i = 0; i < folders.count; i++) {
        read_in(site, folders.items[i], "../etc/ucx/ucx.conf");
        read_in(site, folders.items[i], "../etc/libfabric.conf");
    }
    strings_clear(&folders);
}

struct site site_read(const struct strings *env, const char *program, const char *directory)
{
    struct site site = {.mpi = installation_find(env, program)};
    const char *const prefixes[] = {"", "/usr/local", site.mpi.prefix};
    for (size_t i = 0; i < PIN_COUNT(prefixes); i++) {
        read_in(&site, prefixes[i], "etc/ucx/ucx.conf");
        read_in(&site, prefixes[i], "etc/libfabric.conf");
    }
    if (program)
        read_beside_libraries(&site, env, program);
    if (site.mpi.library)
        read_beside_libraries(&site, env, site.mpi.library);
    read_in(&site, env_get(env, "HOME"), "ucx.conf");
    read_in(&site, env_get(env, "UCX_CONFIG_DIR"), "ucx.conf");
    read_in(&site, directory, "ucx.conf");
    read_in(&site, "/etc", "mpich.conf");
    site.is_incomplete = !mca_files_read_for(&site.mpi, env, &site.files, &site.fixed) &&
                         installation_is_open_mpi(&site.mpi);
    return site;
}

void site_clear(struct site *site)
{
    installation_clear(&site->mpi);
    strings_clear(&site->files);
    strings_clear(&site->fixed);
}

bool site_sets(const struct site *site, const char *name)
{
    return env_get(&site->files, name) || env_get(&site->fixed, name) ||
           (site->is_incomplete && after_prefix(name, "OMPI_MCA_"));
}

const char *site_get(const struct site *site, const struct strings *env, const char *name)
{
    return env_get(&site->fixed, name) ?: env_get(env, name) ?: env_get(&site->files, name);
}

void site_default(const struct site *site, struct strings *env, const char *name, const char *value)
{
    if (!site_sets(site, name))
        env_default(env, name, value);
}
