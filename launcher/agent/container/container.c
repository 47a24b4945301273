#include "launcher/agent/container/container.h"

#include "launcher/agent/container/apptainer.h"
#include "launcher/agent/container/podman.h"
#include "launcher/agent/container/script.h"
#include "launcher/agent/container/variables.h"

static bool parse_podman(struct invocation *command, const struct program *program)
{
    return invocation_parse(command, &podman_runtime, &program->segment->argv) &&
           !podman_is_remote(command, &program->env);
}

static void prepare_apptainer(const struct program *program, const struct strings *argv,
                              struct strings *env, const struct uplink *up)
{
    struct invocation command;
    if (invocation_parse(&command, &apptainer_runtime, argv))
        apptainer_prepare(program, &command, env, up);
    invocation_clear(&command);
}

static void check_podman(const struct strings *argv, const struct uplink *up)
{
    struct invocation command;
    if (invocation_parse(&command, &podman_runtime, argv))
        podman_check_script(&command, up);
    invocation_clear(&command);
}

static void prepare_script(const struct program *program, struct strings *env,
                           const struct uplink *up)
{
    struct strings lines = script_lines(program);
    for (size_t i = 0; i < lines.count; i++) {
        struct strings argv = script_command(lines.items[i], apptainer_runtime.programs);
        prepare_apptainer(program, &argv, env, up);
        strings_clear(&argv);
        argv = script_command(lines.items[i], podman_runtime.programs);
        check_podman(&argv, up);
        strings_clear(&argv);
    }
    strings_clear(&lines);
}

struct strings container_prepare(const struct program *program, struct strings *env,
                                 const struct uplink *up)
{
    struct invocation command;
    struct strings argv = {0};
    if (parse_podman(&command, program))
        argv = podman_prepare(program, &command, env, up);
    invocation_clear(&command);
    prepare_apptainer(program, &program->segment->argv, env, up);
    if (variables_show_peers(env))
        prepare_script(program, env, up);
    return argv;
}

bool container_is_podman(const struct program *program)
{
    struct invocation command;
    bool is_podman = parse_podman(&command, program);
    invocation_clear(&command);
    return is_podman;
}

bool container_has_own_network(const struct program *program)
{
    struct invocation command;
    bool has = parse_podman(&command, program) && podman_has_own_network(&command, &program->env);
    invocation_clear(&command);
    return has;
}
