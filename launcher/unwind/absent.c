/* Takes the place of the other files here in a build without libdw's headers. */
#include <stdio.h>
#include <unistd.h>

#include "launcher/unwind/unwinder.h"

void unwinder_run(void)
{
    dprintf(STDOUT_FILENO, "{\"problem\": \"Pin was built without libdw; install libdw-dev "
                           "(elfutils-devel on RHEL), and build it again\"}");
    _exit(0);
}
