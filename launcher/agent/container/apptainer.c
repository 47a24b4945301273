#include "launcher/agent/container/apptainer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/agent/container/variables.h"
#include "launcher/batch/system.h"
#include "launcher/util/value.h"

const struct runtime apptainer_runtime = {
    "@(apptainer|singularity)", "@(exec|run)",
    "@(bind|mount|no-mount|fusemount|overlay|scratch|workdir|home|cwd|pwd|env|env-file|app|"
    "network|network-args|netns-path|hostname|dns|security|*-caps|cpus|cpu*-*|memory*|pids-limit|"
    "blkio-*|apply-cgroups|pem-path|authfile|docker-host|config|device|cdi-dirs)",
    "BHoSW"};

#define CONTAINS_ALL "C|containall|compat"

/* A variable stands for each option. */
static struct strings options_in_effect(const struct invocation *command, const struct strings *env)
{
    static const char *const variables[][2] = {
        {"CONTAINALL", "containall"}, {"COMPAT", "compat"},  {"CLEANENV", "cleanenv"},
        {"CONTAIN", "contain"},       {"USERNS", "userns"},  {"FAKEROOT", "fakeroot"},
        {"UNSHARE_PID", "pid"},       {"UNSHARE_IPC", "ipc"}};
    struct strings options = {0};
    for (size_t i = 0; i < PIN_COUNT(variables); i++) {
        char *names = xformat("@(APPTAINER|SINGULARITY)_%s", variables[i][0]);
        if (options_have(env, names))
            env_set(&options, variables[i][1], "true");
        free(names);
    }
    strings_add_all(&options, strings_copy(&command->options));
    return options;
}

/* Without that helper it makes a user namespace for each container. */
static bool has_setuid_starter(const char *program, const char *name)
{
    char *real = realpath(program, NULL);
    int length = real ? (int)(basename(real) - real) : 0;
    char *path = xformat("%.*s../libexec/%s/bin/starter-suid", length, real ?: "", name);
    struct stat starter;
    bool has = real && stat(path, &starter) == 0 && (starter.st_mode & S_ISUID);
    free(path);
    free(real);
    return has;
}

static bool is_setuid(const struct program *program, const struct invocation *command)
{
    const char *word = command->words[command->program];
    char *file = command->words == program->segment->argv.items && command->program == 0
                     ? xstrdup(program->file)
                 : *word == '/' ? xstrdup(word)
                                : batch_find_command(&program->env, "", word);
    bool is =
        file && (has_setuid_starter(file, "apptainer") || has_setuid_starter(file, "singularity"));
    free(file);
    return is;
}

static struct namespaces find_shared(const struct program *program,
                                     const struct invocation *command,
                                     const struct strings *options)
{
    return (struct namespaces){
        .users = !options_have(options, "u|userns|f|fakeroot") &&
                 (geteuid() == 0 || is_setuid(program, command)),
        .pids = !options_have(options, "p|pid") &&
                (!options_have(options, CONTAINS_ALL) || options_have(options, "no-pid")),
        .ipc = !options_have(options, "i|ipc|c|contain|" CONTAINS_ALL)};
}

/* Binding only /dev/shm does not help, and all of /dev is for the user to grant. */
static void check_shm(const struct strings *options, const struct strings *env,
                      const struct uplink *up)
{
    bool binds_dev =
        strings_match(options, "@(B|bind|mount)=?(*[,=])/dev?(/)?([:,]*)") ||
        strings_match(env, "@(APPTAINER|SINGULARITY)_BIND?(PATH)=?(*,)/dev?(/)?([:,]*)");
    if (options_have(options, "c|contain|" CONTAINS_ALL) && !binds_dev &&
        variables_show_local_peers(env))
        uplink_warn(up, "apptainer",
                    "each container has a /dev/shm of its own, with which MPI fails or hangs; add "
                    "-B /dev, or give pinrun --no-wireup if the program does not use MPI");
}

/* `prefix` is that of the runtime's variables. */
static void pass_variables(const struct segment *segment, const char *prefix, struct strings *env)
{
    struct strings names = variables_of_job(segment, env);
    for (size_t i = 0; i < names.count; i++) {
        const char *value = env_get(env, names.items[i]);
        char *name = xformat("%sENV_%s", prefix, names.items[i]);
        if (!strpbrk(value, "$`\\\"")) /* it has a shell expand these values */
            env_default(env, name, value);
        free(name);
    }
    strings_clear(&names);
}

void apptainer_prepare(const struct program *program, const struct invocation *command,
                       struct strings *env, const struct uplink *up)
{
    bool is_apptainer = strcmp(basename(command->words[command->program]), "apptainer") == 0;
    struct strings options = options_in_effect(command, env);
    bool has_one_container =
        strstr(command->words[command->image], "instance://") || options_have(&options, "sharens");
    if (!has_one_container) {
        variables_fit_transports(&program->config, env, find_shared(program, command, &options));
        check_shm(&options, env, up);
    }
    if (options_have(&options, "e|cleanenv|" CONTAINS_ALL))
        pass_variables(program->segment, is_apptainer ? "APPTAINER" : "SINGULARITY", env);
    strings_clear(&options);
}
