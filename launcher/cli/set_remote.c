/* Setters for how other hosts are reached. */
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"

#define HYDRA_BATCH_LAUNCHERS "slurm srun pbs pbsdsh lsf blaunch sge qrsh ll"

static void replace_words(struct strings *words, const char *text)
{
    strings_clear(words);
    *words = split_words(text);
}

int set_launcher(struct parser *p, const char *value)
{
    static const char launchers[] = "ssh rsh fork pdsh " HYDRA_BATCH_LAUNCHERS;
    struct remote *remote = &p->remote;
    if (!is_one_of(value, launchers))
        return refuse_word(value, launchers, p->err);
    /* Slurm sets a launcher and its program for every job. Typing either one drops both. */
    if (p->typed && !remote->kind_typed && remote->kind && !is_one_of(value, remote->kind))
        strings_clear(&remote->command);
    replace_text(&remote->kind, value);
    remote->kind_typed = p->typed;
    return 0;
}

int set_launcher_program(struct parser *p, const char *value)
{
    if (!*value)
        return refuse(p->err, "name a program that is called like ssh");
    if (p->typed && !p->remote.kind_typed)
        replace_text(&p->remote.kind, NULL);
    strings_clear(&p->remote.command);
    strings_add(&p->remote.command, value);
    p->remote.batch_first = false;
    return 0;
}

int set_launcher_arguments(struct parser *p, const char *value)
{
    /* Slurm sets this one for every job, whatever launcher the user then chooses. */
    if (after_prefix(value, "--external-launcher"))
        return 0;
    replace_words(&p->remote.arguments, value);
    p->remote.arguments_follow_kind = true;
    return 0;
}

int set_remote_shell(struct parser *p, const char *value)
{
    replace_words(&p->remote.command, value);
    p->remote.batch_first = p->from_file; /* a site's file means logins, not its batch jobs */
    return 0;
}

/* Of alternatives such as "oarsh : ssh", the first. */
int set_rsh_agent(struct parser *p, const char *value)
{
    struct strings alternatives = split(value, ":");
    bool is_default = alternatives.count == 2 && is_one_of(alternatives.items[0], "ssh") &&
                      is_one_of(alternatives.items[1], "rsh");
    if (!is_default) {
        set_remote_shell(p, alternatives.items[0]);
        replace_text(&p->remote.kind, NULL);
    }
    strings_clear(&alternatives);
    return 0;
}

int set_rsh_arguments(struct parser *p, const char *value)
{
    replace_words(&p->remote.arguments, value);
    p->remote.arguments_follow_kind = false;
    return 0;
}

int set_x_forwarding(struct parser *p, const char *ssh_option)
{
    p->remote.x_option = ssh_option;
    return 0;
}

/* Pin's agent replaces Open MPI's daemon, but not a command that wraps it. */
int set_launch_agent(struct parser *p, const char *value)
{
    struct strings words = split_words(value);
    p->remote.wraps_daemon = words.count && !is_one_of(basename(words.items[0]), "orted prted");
    strings_clear(&words);
    return 0;
}

int set_connect_timeout(struct parser *p, const char *value)
{
    return read_positive_duration(value, &p->job->connect_timeout, p->err);
}

/* ssh has no long options, so such arguments were written for srun. */
static bool are_for_batch_system(const struct remote *remote)
{
    if (!remote->arguments_follow_kind || !remote->arguments.count)
        return false;
    return remote->kind ? is_one_of(remote->kind, HYDRA_BATCH_LAUNCHERS)
                        : !remote->command.count && after_prefix(remote->arguments.items[0], "--");
}

static void add_arguments(struct strings *shell, const struct remote *remote)
{
    struct strings arguments = {0};
    if (!are_for_batch_system(remote))
        arguments = strings_copy(&remote->arguments);
    if (remote->x_option && (!shell->count || is_one_of(basename(shell->items[0]), "ssh")))
        strings_add(&arguments, remote->x_option);
    if (arguments.count && !shell->count)
        strings_add(shell, "ssh");
    strings_add_all(shell, arguments);
}

static bool uses_other_hosts(const struct job *job)
{
    for (size_t i = 0; i < job->hosts.count && job->starter != START_HERE; i++) {
        if (!host_is_here(job->hosts.items[i]))
            return true;
    }
    return false;
}

/* Sites name these as the remote shell, but they do not take its arguments. */
static bool names_batch_command(const struct remote *remote)
{
    return remote->command.count &&
           is_one_of(basename(remote->command.items[0]), "qrsh blaunch blaunch.sh");
}

int remote_resolve(struct parser *p)
{
    struct job *job = p->job;
    const struct remote *remote = &p->remote;
    const char *kind = remote->kind ?: remote->command.count ? "ssh" : "";
    if (is_one_of(kind, "fork"))
        job->starter = START_HERE;
    else if (remote->avoids_qrsh)
        job->starter = START_SHELL;
    if (is_one_of(kind, "ssh rsh") && !names_batch_command(remote)) {
        if (remote->kind || !remote->batch_first)
            job->starter = START_SHELL;
        job->remote_shell = strings_copy(&remote->command);
        if (!job->remote_shell.count && is_one_of(kind, "rsh"))
            strings_add(&job->remote_shell, "rsh");
    }
    add_arguments(&job->remote_shell, remote);
    if (remote->wraps_daemon && uses_other_hosts(job))
        return refuse(p->err, "--launch-agent (orte_launch_agent) is not supported, as Pin starts "
                              "no orted; put its command before the program, or in --exec-agent");
    return 0;
}

void remote_clear(struct remote *remote)
{
    free(remote->kind);
    strings_clear(&remote->command);
    strings_clear(&remote->arguments);
}
