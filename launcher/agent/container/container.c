#include "launcher/agent/container/container.h"

#include "launcher/agent/container/apptainer.h"
#include "launcher/agent/container/podman.h"

static bool parse_podman(struct invocation *command, const struct program *program)
{
    return invocation_parse(command, &podman_runtime, &program->segment->argv) &&
           !podman_is_remote(command, &program->env);
}

struct strings container_prepare(const struct program *program, struct strings *env,
                                 const struct uplink *up)
{
    struct invocation command;
    struct strings argv = {0};
    if (parse_podman(&command, program))
        argv = podman_prepare(program, &command, env, up);
    invocation_clear(&command);
    if (invocation_parse(&command, &apptainer_runtime, &program->segment->argv))
        apptainer_prepare(program, &command, env);
    invocation_clear(&command);
    return argv;
}

bool container_is_podman(const struct program *program)
{
    struct invocation command;
    bool is_podman = parse_podman(&command, program);
    invocation_clear(&command);
    return is_podman;
}
