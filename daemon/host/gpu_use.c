#include "daemon/host/gpu_use.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/host/foreign.h"

/* A compositor gets a compute context by using Vulkan, or by encoding a remote session. The kernel
 * cuts these names at 15 characters. */
static bool is_service(const char *command)
{
    static const char *const patterns[] = {"nvidia-cuda-mps",
                                           "X?(org|wayland|vnc)",
                                           "gnome-shell",
                                           "gnome-remote-de",
                                           "@(kwin|mutter)*",
                                           "plasmashell",
                                           "cosmic-comp",
                                           "Hyprland",
                                           "sway",
                                           "weston"};
    return pin_matches_any(patterns, PIN_COUNT(patterns), command);
}

static bool is_listed(json_object *holders, pid_t pid)
{
    for (size_t i = 0; holders && i < json_object_array_length(holders); i++) {
        if (pin_get_int(json_object_array_get_idx(holders, i), "pid", INT32_MAX, NULL) == pid)
            return true;
    }
    return false;
}

/* In a container the drivers give the host's pids, so one that is not in /proc counts as well. */
void gpu_use_add_holder(json_object **holders, pid_t pid)
{
    struct pin_proc process = {.command = "?"};
    pin_proc_read(pid, &process);
    if (is_service(process.command) || is_listed(*holders, pid))
        return;
    pin_json_append(holders, PIN_OBJECT({"pid", pin_json_int(pid)},
                                        {"command", pin_json_text(process.command)},
                                        {"user", pin_json_text(foreign_user_name(pid).text)}));
}

int gpu_use_main(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* If the driver hangs, nobody is to wait for a descriptor that was inherited. */
    pin_proc_close_from(STDERR_FILENO + 1);
    /* NVML prints some complaints on stdout. */
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    dup2(STDERR_FILENO, STDOUT_FILENO);

    struct pin_error problem = {0};
    json_object *cards = json_object_new_array();
    gpu_use_nvidia(&cards, &problem);
    gpu_use_amd(&cards);
    json_object *use = PIN_OBJECT({"gpus", cards}, {"problem", pin_json_text(problem.text)});
    const char *line = pin_json_line(use);
    bool failed = !line || dprintf(out, "%s\n", line) < 0;
    json_object_put(use);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
