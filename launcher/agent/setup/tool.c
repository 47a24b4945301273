#include "launcher/agent/setup/tool.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/job/tools.h"

bool tool_init(struct tool *tool, const struct program *program, const struct job *job, int rank)
{
    struct strings argv = tools_command(&job->tools, rank);
    if (argv.count == 0)
        return false;
    const struct strings *own = &program->segment->argv;
    /* The tool would look neither in -path nor in the working directory. */
    strings_add(&argv, strchr(own->items[0], '/') ? own->items[0] : program->file);
    for (size_t i = 1; i < own->count; i++)
        strings_add(&argv, own->items[i]);
    *tool = (struct tool){*program->segment, *program};
    tool->segment.argv = argv;
    tool->program.segment = &tool->segment;
    tool->program.file = NULL;
    return true;
}

void tool_clear(struct tool *tool)
{
    strings_clear(&tool->segment.argv);
    free(tool->program.file);
}
