#include "launcher/agent/setup/container.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/value.h"

/* These run the words that follow them. */
#define PREFIXES "env nice time timeout stdbuf numactl taskset"

/* The user's settings for the job. Paths on the host would mislead a library in a container. */
#define JOB_VARIABLES "@(PIN|PMI|PMIX|OMP|OMPI|MPIR_CVAR|I_MPI|MV2|MVP|UCX|FI)_!(ROOT|*PATH|*DIR)"

#define CHOOSES_IPC "@(--@(ipc|shm-size|pod|pod-id-file)?(=*)|*[:=]/dev/shm?([:,]*))"

/* Options and words are matched by extended patterns of fnmatch(). */
struct runtime {
    const char *programs, *verbs;
    const char *takes_value; /* in the next word */
};

static const struct runtime podman = {
    "podman?(-hpc)", "run",
    "!(*=*|-+([ditPq])|-[!-]?*|--@(rm|rmi|init|privileged|read-only|read-only-tmpfs|rootfs|env-"
    "host|"
    "detach|interactive|tty|quiet|replace|no-*|sig-proxy|http-proxy|tls-verify|oom-kill-disable|"
    "publish-all|passwd|unsetenv-all|syslog|transient-store|gpu|mpi|cuda-mpi))"};

static const struct runtime apptainer = {
    "@(apptainer|singularity)", "@(exec|run)",
    "@(-*([a-zA-Z])[BHoSW]|--@(bind|mount|no-mount|fusemount|overlay|scratch|workdir|home|?([cp])"
    "wd|"
    "env|env-file|app|network|network-args|hostname|dns|security|*-caps|cpus|cpu*-*|memory*|"
    "pids-limit|blkio-*|apply-cgroups|pem-path|authfile|config|device|cdi-dirs))"};

/* Where the parts of "podman ... run OPTIONS IMAGE ..." are, in its argv. */
struct command {
    char *const *words;
    size_t program, options, image;
};

static bool matches(const char *pattern, const char *word)
{
    return fnmatch(pattern, word, FNM_EXTMATCH) == 0;
}

/* The next word that is neither an option nor its value. */
static size_t skip_options(const struct runtime *runtime, const struct strings *argv, size_t at)
{
    while (at < argv->count && *argv->items[at] == '-')
        at += matches(runtime->takes_value, argv->items[at]) ? 2 : 1;
    return MIN(at, argv->count);
}

static bool find_command(const struct runtime *runtime, const struct strings *argv,
                         struct command *command)
{
    size_t program = 0, last = is_one_of(basename(argv->items[0]), PREFIXES) ? argv->count - 1 : 0;
    while (!matches(runtime->programs, basename(argv->items[program]))) {
        if (program++ == last)
            return false;
    }
    size_t verb = skip_options(runtime, argv, program + 1);
    if (verb < argv->count && strcmp(argv->items[verb], "container") == 0)
        verb++;
    if (verb == argv->count || !matches(runtime->verbs, argv->items[verb]))
        return false;
    *command =
        (struct command){argv->items, program, verb + 1, skip_options(runtime, argv, verb + 1)};
    return command->image < argv->count;
}

static bool has_option(const struct command *command, const char *pattern)
{
    for (size_t i = command->options; i < command->image; i++) {
        if (matches(pattern, command->words[i]))
            return true;
    }
    return false;
}

static bool holds(const struct strings *env, const char *name, const char *value)
{
    const char *held = env_get(env, name);
    return held && strcmp(held, value) == 0;
}

/* The names of those that Pin or an option has set, and of the user's settings for the job. */
static struct strings variables_of_job(const struct segment *segment, const struct strings *env)
{
    struct strings names = {0}, own = env_copy_own();
    for (size_t i = 0; i < env->count; i++) {
        char *name = must(strndup(env->items[i], strcspn(env->items[i], "=")));
        const char *value = env_get(env, name) ?: "";
        bool is_new = !holds(&segment->inherited, name, value) && !holds(&own, name, value);
        if ((is_new && strcmp(name, "PWD") != 0) || env_get(&segment->settings, name) ||
            matches(JOB_VARIABLES, name))
            strings_add(&names, name);
        free(name);
    }
    strings_clear(&own);
    return names;
}

/* Without CMA it sends large messages over TCP, even within a host, if it may. */
static void avoid_cma_in_ucx(const struct config_files *config, struct strings *env, bool needs_tcp)
{
    const char *chosen = config_files_get(config, env, "UCX_TLS");
    if (!chosen || strcmp(chosen, "all") == 0) {
        env_set(env, "UCX_TLS", "^cma%s", needs_tcp ? "" : ",tcp");
        return;
    }
    if (*chosen == '^') {
        env_set(env, "UCX_TLS", "%s,cma", chosen);
        return;
    }
    /* "sm" stands for "mm" and the transports that read other processes. */
    struct strings names = split(chosen, ",");
    for (size_t i = 0; i < names.count; i++)
        env_set(env, "UCX_TLS", "%s%s%s", i ? env_get(env, "UCX_TLS") : "", i ? "," : "",
                is_one_of(names.items[i], "sm shm") ? "mm" : names.items[i]);
    strings_clear(&names);
}

/* Ranks in different user or pid namespaces cannot reach each other's memory or descriptors. */
static void avoid_cma(const struct config_files *config, struct strings *env, bool shares_ipc)
{
    static const char *const settings[][2] = {{"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
                                              {"OMPI_MCA_smsc", "^cma"},
                                              {"MPIR_CVAR_CH4_CMA_ENABLE", "0"},
                                              {"MV2_SMP_USE_CMA", "0"},
                                              {"UCX_POSIX_USE_PROC_LINK", "n"},
                                              {"FI_SHM_DISABLE_CMA", "1"},
                                              {"PSM2_KASSIST_MODE", "none"},
                                              {"PSM3_KASSIST_MODE", "none"}};
    for (size_t i = 0; i < PIN_COUNT(settings); i++)
        config_files_default(config, env, settings[i][0], settings[i][1]);
    bool has_one_host = holds(env, "PIN_LOCAL_SIZE", env_get(env, "PIN_SIZE"));
    avoid_cma_in_ucx(config, env, !has_one_host || !shares_ipc);
}

static struct strings prepare_podman(const struct program *program, const struct command *command,
                                     struct strings *env)
{
    /* Without /dev/mqueue podman refuses --ipc=host. */
    bool has_mqueue = access("/dev/mqueue", F_OK) == 0;
    const char *ipc = has_mqueue ? "--ipc=host" : "--volume=/dev/shm:/dev/shm";
    const struct {
        const char *option, *unless;
    } shared[] = {{"--network=host", "@(--@(net|network|pod|pod-id-file|publish*)?(=*)|-[pP]*)"},
                  {ipc, CHOOSES_IPC},
                  {"--pid=host", "--@(pid|init|pod|pod-id-file)?(=*)"}};
    if (has_option(command, "--@(init|pid=private|@(pod|userns|[ug]idmap)?(=!(host)))"))
        avoid_cma(&program->config, env, has_mqueue && !has_option(command, CHOOSES_IPC));
    struct strings argv = {0}, names = variables_of_job(program->segment, env);
    for (size_t i = 0; i < command->options; i++)
        strings_add(&argv, command->words[i]);
    for (size_t i = 0; i < PIN_COUNT(shared); i++) {
        if (!has_option(command, shared[i].unless))
            strings_add(&argv, shared[i].option);
    }
    /* By name, since every user can read a command line. */
    for (size_t i = 0; i < names.count; i++) {
        strings_add(&argv, "--env");
        strings_add(&argv, names.items[i]);
    }
    for (size_t i = command->options; command->words[i]; i++)
        strings_add(&argv, command->words[i]);
    strings_clear(&names);
    return argv;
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

static bool apptainer_isolates(const struct program *program, const struct command *command)
{
    if (after_prefix(command->words[command->image], "instance://"))
        return false;
    if (has_option(command, "@(--@(userns|fakeroot|pid|containall|compat)|-*([a-zA-Z])[ufpC]*)"))
        return true;
    return geteuid() != 0 && !has_setuid_starter(program->file, "apptainer") &&
           !has_setuid_starter(program->file, "singularity");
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

static void prepare_apptainer(const struct program *program, const struct command *command,
                              struct strings *env)
{
    bool is_apptainer = strcmp(basename(command->words[command->program]), "apptainer") == 0;
    if (apptainer_isolates(program, command))
        avoid_cma(&program->config, env,
                  !has_option(command, "@(--@(ipc|contain*|compat)|-*([a-zA-Z])[icC]*)"));
    if (has_option(command, "@(--@(cleanenv|containall|compat)|-*([a-zA-Z])[eC]*)"))
        pass_variables(program->segment, is_apptainer ? "APPTAINER" : "SINGULARITY", env);
}

struct strings container_prepare(const struct program *program, struct strings *env)
{
    struct command command;
    if (find_command(&podman, &program->segment->argv, &command))
        return prepare_podman(program, &command, env);
    if (find_command(&apptainer, &program->segment->argv, &command))
        prepare_apptainer(program, &command, env);
    return (struct strings){0};
}

bool container_is_podman(const struct program *program)
{
    return find_command(&podman, &program->segment->argv, &(struct command){0});
}
