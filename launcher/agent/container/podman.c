#include "launcher/agent/container/podman.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/agent/container/variables.h"
#include "launcher/util/lines.h"
#include "launcher/util/value.h"

const struct runtime podman_runtime = {
    "podman?(-hpc)", "run",
    "!(rm|rmi|init|privileged|read-only|read-only-tmpfs|rootfs|env-host|detach|interactive|tty|"
    "quiet|replace|no-*|noout|sig-proxy|http-proxy|tls-verify|oom-kill-disable|publish-all|passwd|"
    "unsetenv-all|disable-content-trust|help|remote|syslog|transient-store|gpu|mpi|cuda-mpi)",
    "acehlmpuvw"};

#define IN_POD "pod|pod-id-file"
#define MPI_VARIABLES "@(PMI|PMIX|OMPI|PRTE|MPI|MPIR|HYDRA|I_MPI|MV2|MVP)_*"

bool podman_is_remote(const struct invocation *command, const struct strings *env)
{
    return options_have(&command->globals, "r|remote|c|connection|url") ||
           options_have(env, "CONTAINER_HOST|CONTAINER_CONNECTION");
}

/* No other table of containers.conf has these keys. */
static int read_setting(void *options, char *line, size_t number, struct pin_error *err)
{
    static const char *const keys[][2] = {{"netns", "network"},
                                          {"ipcns", "ipc"},
                                          {"pidns", "pid"},
                                          {"userns", "userns"},
                                          {"init", "init"}};
    (void)number, (void)err;
    char *value = without_comment(line), *key = trim(strsep(&value, "="));
    for (size_t i = 0; value && i < PIN_COUNT(keys); i++) {
        if (strcmp(key, keys[i][0]) != 0)
            continue;
        value += strspn(value, " \t\"'");
        env_unset(options, keys[i][1]);
        if (*value)
            env_set(options, keys[i][1], "%.*s", (int)strcspn(value, "\"'"), value);
    }
    return 0;
}

static void read_folder(struct strings *options, const char *parent)
{
    char *pattern = xformat("%s/containers/containers.conf{,.d/*.conf}", parent);
    glob_t files = {0};
    glob(pattern, GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        lines_read(files.gl_pathv[i], read_setting, options, &(struct pin_error){0});
    globfree(&files);
    free(pattern);
}

/* What containers.conf and variables choose, as options, and then the command's own. */
static struct strings options_in_effect(const struct invocation *command, const struct strings *env)
{
    struct strings options = {0};
    const char *only = env_get(env, "CONTAINERS_CONF") ?: "";
    const char *last = env_get(env, "CONTAINERS_CONF_OVERRIDE") ?: "";
    char *usual = xformat("%s/.config", env_get(env, "HOME") ?: "");
    const char *const parents[] = {"/usr/share", "/etc", env_get(env, "XDG_CONFIG_HOME") ?: usual};
    for (size_t i = 0; !*only && i < PIN_COUNT(parents); i++)
        read_folder(&options, parents[i]);
    lines_read(only, read_setting, &options, &(struct pin_error){0});
    lines_read(last, read_setting, &options, &(struct pin_error){0});
    if (*(env_get(env, "PODMAN_USERNS") ?: ""))
        env_set(&options, "userns", "%s", env_get(env, "PODMAN_USERNS"));
    strings_add_all(&options, strings_copy(&command->options));
    free(usual);
    return options;
}

/* Each of these also counts the options that podman refuses with the host's namespace. */
static bool chooses_network(const struct strings *options)
{
    return options_have(options, "net|network|network-alias|ip|ip6|mac-address|" IN_POD) ||
           options_have(options, "p|publish") || options_have(options, "P|publish-all") ||
           strings_match(options, "sysctl=net.*");
}

static bool chooses_ipc(const struct strings *options)
{
    return options_get(options, "ipc|shm-size|" IN_POD) ||
           strings_match(options, "sysctl=@(kernel|fs.mqueue).*") ||
           strings_match(options, "@(v|volume|mount|tmpfs)=?(*[:=])/dev/shm?(/)?([:,]*)");
}

static bool chooses_pid(const struct strings *options)
{
    return options_get(options, "pid|" IN_POD) || options_have(options, "init") ||
           strings_match(options, "systemd=always");
}

/* The options that let MPI's ranks reach Pin and each other, where the user has not chosen. */
static struct strings options_to_share(const struct strings *options, const struct strings *env)
{
    struct strings added = {0};
    if (variables_show_peers(env) && !chooses_network(options))
        strings_add(&added, "--network=host");
    /* Without /dev/mqueue podman refuses --ipc=host. */
    if (variables_show_peers(env) && !chooses_ipc(options))
        strings_add(&added,
                    access("/dev/mqueue", F_OK) == 0 ? "--ipc=host" : "--volume=/dev/shm:/dev/shm");
    if (variables_show_local_peers(env) && !chooses_pid(options))
        strings_add(&added, "--pid=host");
    return added;
}

static void tell_of(const struct strings *added, const struct uplink *up)
{
    char words[128] = "";
    for (size_t i = 0; i < added->count; i++)
        snprintf(words + strlen(words), sizeof words - strlen(words), " %s", added->items[i]);
    uplink_warn(up, "podman",
                "for MPI, podman is given%s; write that yourself to do without this message, or "
                "keep the containers isolated with pinrun --no-wireup",
                words);
}

static bool is_shared(const char *namespace)
{
    return fnmatch("@(host|container:*|ns:*)", namespace, FNM_EXTMATCH) == 0;
}

static struct namespaces find_shared(const struct strings *options, const struct strings *added)
{
    return (struct namespaces){
        .users = is_shared(options_get(options, "userns") ?: "host") &&
                 !options_get(options, "[ug]idmap|sub[ug]idname"),
        .pids = strings_match(added, "--pid=*") || is_shared(options_get(options, "pid") ?: ""),
        .ipc = strings_match(added, "--ipc=*") || is_shared(options_get(options, "ipc") ?: "")};
}

static int read_name(void *names, char *line, size_t number, struct pin_error *err)
{
    (void)number, (void)err;
    line[strcspn(line, "=")] = '\0';
    env_set(names, line, "set");
    return 0;
}

/* An --env wins over these files, wherever it stands. A pipe is left for podman to read. */
static struct strings set_by_files(const struct strings *options, const char *directory)
{
    struct strings names = {0};
    for (size_t i = 0; i < options->count; i++) {
        const char *name = after_prefix(options->items[i], "env-file=");
        char *path = name ? xformat("%s/%s", *name == '/' ? "" : directory, name) : NULL;
        struct stat file;
        if (path && stat(path, &file) == 0 && S_ISREG(file.st_mode))
            lines_read(path, read_name, &names, &(struct pin_error){0});
        free(path);
    }
    return names;
}

/* By name, since every user can read a command line. A rank without peers cannot reach Pin, and
 * so its library is to start as it does without a launcher. */
static void add_variables(struct strings *argv, const struct segment *segment,
                          const struct strings *options, const struct strings *env)
{
    struct strings names = variables_of_job(segment, env);
    struct strings chosen = set_by_files(options, segment->directory);
    bool has_peers = variables_show_peers(env);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool is_wanted = has_peers || env_get(&segment->settings, name) ||
                         fnmatch(MPI_VARIABLES, name, FNM_EXTMATCH) != 0;
        if (is_wanted && !env_get(&chosen, name)) {
            strings_add(argv, "--env");
            strings_add(argv, name);
        }
    }
    strings_clear(&chosen);
    strings_clear(&names);
}

struct strings podman_prepare(const struct program *program, const struct invocation *command,
                              struct strings *env, const struct uplink *up)
{
    struct strings options = options_in_effect(command, env), argv = {0};
    struct strings added = options_to_share(&options, env);
    if (added.count > 0)
        tell_of(&added, up);
    variables_fit_transports(&program->config, env, find_shared(&options, &added));
    for (size_t i = 0; i < command->first_option; i++)
        strings_add(&argv, command->words[i]);
    strings_add_all(&argv, added);
    add_variables(&argv, program->segment, &options, env);
    for (size_t i = command->first_option; command->words[i]; i++)
        strings_add(&argv, command->words[i]);
    strings_clear(&options);
    return argv;
}

void podman_check_script(const struct invocation *command, const struct uplink *up)
{
    bool may_pass_variables =
        strings_match(&command->options, "@(env-host=*|env-file=*|@(e|env)=*@(PMI|$)*)") ||
        strchr(command->words[command->image], '$');
    if (!may_pass_variables)
        uplink_warn(up, "podman",
                    "the ranks' script runs podman, where an MPI program would run as separate "
                    "jobs of one rank; give it --env-host --network=host --ipc=host --pid=host, or "
                    "pinrun --no-wireup if the program does not use MPI");
}

bool podman_has_own_network(const struct invocation *command, const struct strings *env)
{
    struct strings options = options_in_effect(command, env);
    bool has = chooses_network(&options) && !options_get(&options, IN_POD) &&
               !is_shared(options_get(&options, "net|network") ?: "");
    strings_clear(&options);
    return has;
}
