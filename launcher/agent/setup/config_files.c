#include "launcher/agent/setup/config_files.h"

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

static void read_in(struct config_files *config, const char *folder, const char *name)
{
    lines_read_optional(folder, name, read_line, &config->files);
}

/* UCX and libfabric may each come from any folder that the loader searches, so all count. */
static void read_beside_libraries(struct config_files *config, const struct strings *env,
                                  const char *file)
{
    struct strings folders = installation_search_path(env, file);
    for (size_t i = 0; i < folders.count; i++) {
        read_in(config, folders.items[i], "../etc/ucx/ucx.conf");
        read_in(config, folders.items[i], "../etc/libfabric.conf");
    }
    strings_clear(&folders);
}

struct config_files config_files_read(const struct strings *env, const char *program,
                                      const char *directory)
{
    struct config_files config = {.mpi = installation_find(env, program)};
    const char *const prefixes[] = {"", "/usr/local", config.mpi.prefix};
    for (size_t i = 0; i < PIN_COUNT(prefixes); i++) {
        read_in(&config, prefixes[i], "etc/ucx/ucx.conf");
        read_in(&config, prefixes[i], "etc/libfabric.conf");
    }
    if (program)
        read_beside_libraries(&config, env, program);
    if (config.mpi.library)
        read_beside_libraries(&config, env, config.mpi.library);
    read_in(&config, env_get(env, "HOME"), "ucx.conf");
    read_in(&config, env_get(env, "UCX_CONFIG_DIR"), "ucx.conf");
    read_in(&config, directory, "ucx.conf");
    read_in(&config, "/etc", "mpich.conf");
    if (config.mpi.library)
        read_in(&config, "/etc", "psm3.conf");
    config.is_incomplete = !mca_files_read_for(&config.mpi, env, &config.files, &config.fixed) &&
                           installation_is_open_mpi(&config.mpi);
    return config;
}

void config_files_clear(struct config_files *config)
{
    installation_clear(&config->mpi);
    strings_clear(&config->files);
    strings_clear(&config->fixed);
}

bool config_files_sets(const struct config_files *config, const char *name)
{
    return env_get(&config->files, name) || env_get(&config->fixed, name) ||
           (config->is_incomplete && after_prefix(name, "OMPI_MCA_"));
}

const char *config_files_get(const struct config_files *config, const struct strings *env,
                             const char *name)
{
    return env_get(&config->fixed, name) ?: env_get(env, name) ?: env_get(&config->files, name);
}

void config_files_default(const struct config_files *config, struct strings *env, const char *name,
                          const char *value)
{
    if (!config_files_sets(config, name))
        env_default(env, name, value);
}
