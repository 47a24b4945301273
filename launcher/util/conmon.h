/* conmon, the parent that podman gives each container. It detaches, and so falls to the nearest
 * subreaper: the container is no descendant of the podman that a rank runs. */
#pragma once

#include "libpin/sys/proc.h"

bool conmon_is(pid_t pid); /* and has not exited */

/* The process that keeps rootless podman's user namespace. Whichever podman finds none starts it,
 * and it then serves all of the user's containers. */
bool conmon_is_pause(pid_t pid);

/* A process in the container of that conmon; or 0, also for any other process. */
pid_t conmon_container(pid_t pid);

/* Kills the container of each conmon among the caller's children, and waits a little while those
 * unmount and remove them. Killing a conmon would leave its container listed as running. */
void conmon_end_containers(void);
