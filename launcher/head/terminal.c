#include "launcher/head/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/head/job_control.h"
#include "launcher/head/keyboard.h"
#include "launcher/head/local_agent.h"
#include "launcher/util/tty.h"
#include "libpin/sys/proc.h"

static struct terminal {
    enum {
        TERMINAL_KEPT,
        TERMINAL_SHARED,
        TERMINAL_ABANDONED, /* by the rank that shared it, whose children may have it still */
        TERMINAL_RELAYED,
    } use;
    int fd; /* open until the process exits, as the output may write to it */
    uint32_t host;
    const struct ending *ending;
    bool has_company; /* other commands may be using it, as in a pipeline or after a script's & */
    bool has_erased_reason; /* a rank with a pty has left the alternate screen that showed it */
    int fatal_signal;       /* of the rank */

    bool has_settings;
    struct termios settings; /* from before the launch */

    struct job_control control;
    struct keyboard keyboard;
} terminal;

/* In company the settings of now, or of the launch, may be a pager's. */
static bool should_restore_settings(void)
{
    if (!terminal.has_settings || !terminal.has_company)
        return terminal.has_settings;
    return terminal.fatal_signal && terminal.settings.c_lflag & ICANON;
}

static void reclaim(void)
{
    if (!tty_reclaim(terminal.fd, getpgrp()))
        return;
    if (should_restore_settings())
        tty_set_settings(terminal.fd, &terminal.settings);
    terminal.use = TERMINAL_KEPT;
}

static bool is_pipe(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode));
}

static uint32_t host_of_rank(const struct plan *plan, int rank)
{
    for (const struct planned_part *part = plan->parts; part < plan->parts + plan->nparts; part++) {
        for (size_t i = 0; i < part->nranks; i++) {
            if (part->ranks[i].rank == rank)
                return (uint32_t)part->host;
        }
    }
    return 0;
}

/* Only the agent that the head has forked is in its session. In a pid namespace, the head's group
 * may have no number. */
static bool can_share(const struct job *job, uint32_t host)
{
    return host == local_first_host(job) && getpgrp() > 0;
}

/* Which of the rank's three are the terminal. Redirected input that is for another rank leaves it
 * the keyboard. */
static json_object *describe_streams(const struct job *job)
{
    const struct output_rules *rules = &job->output;
    bool has_input = job->stdin_rank == job->pty.rank || job->stdin_rank == STDIN_ALL;
    bool in = tty_is_controlling(STDIN_FILENO) || !has_input;
    bool out = tty_is_controlling(STDOUT_FILENO) && !rules->files[0];
    bool err = tty_is_controlling(STDERR_FILENO) && !rules->files[1] && !rules->merge_stderr;
    json_object *streams = json_object_new_array();
    pin_json_append(&streams, pin_json_bool(in));
    pin_json_append(&streams, pin_json_bool(out));
    pin_json_append(&streams, pin_json_bool(err));
    return streams;
}

/* A command whose input is redirected is no shell or debugger, with its own use for Ctrl-C. */
static bool keys_end_job(const struct job *job)
{
    return job->pty.when == PTY_IN_FOREGROUND && !tty_is_controlling(STDIN_FILENO);
}

static json_object *describe(const struct job *job)
{
    json_object *offer =
        PIN_OBJECT({"rank", pin_json_int(job->pty.rank)}, {"host", pin_json_int(terminal.host)},
                   {"group", pin_json_int(terminal.use == TERMINAL_SHARED ? getpgrp() : 0)},
                   {"keys_end_job", pin_json_bool(keys_end_job(job))},
                   {"streams", describe_streams(job)}, {"size", tty_size_to_json(terminal.fd)});
    if (terminal.has_settings)
        pin_json_put(&offer, "settings", tty_settings_to_json(&terminal.settings));
    return must(offer);
}

/* Returns -1 if the rank is not to have it. */
static int open_terminal(const struct job *job, struct output *output)
{
    int fd = job->pty.when == PTY_NEVER ? -1 : open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (fd < 0 && job->pty.when == PTY_ALWAYS)
        output_say(output, "warning: --pty is ignored, as pinrun has no terminal itself; "
                           "start it in one, as with ssh -t");
    if (fd >= 0 && job->pty.when == PTY_IN_FOREGROUND && !tty_is_foreground(fd))
        pin_close(&fd);
    return fd;
}

bool terminal_lend(struct event_base *base, const struct job *job, const struct plan *plan,
                   struct ending *ending, json_object **layout)
{
    int fd = open_terminal(job, ending->output);
    if (fd < 0)
        return false;
    uint32_t host = host_of_rank(plan, job->pty.rank);
    bool is_piped = is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO);
    bool has_stdin = tty_is_controlling(STDIN_FILENO);
    terminal = (struct terminal){.use = can_share(job, host) ? TERMINAL_SHARED : TERMINAL_RELAYED,
                                 .fd = fd,
                                 .host = host,
                                 .ending = ending,
                                 .has_company = is_piped || !has_stdin};
    /* In the background they are those of the shell's line editor. */
    terminal.has_settings = tty_is_foreground(fd) && tcgetattr(fd, &terminal.settings) == 0;
    pin_json_put(layout, "terminal", describe(job));
    output_use_terminal(ending->output, fd);
    if (terminal.use == TERMINAL_SHARED)
        job_control_start(&terminal.control, fd, keys_end_job(job));
    else
        keyboard_start(&terminal.keyboard, base, fd, ending->world_trees->trees[0], host, is_piped);
    return has_stdin;
}

static bool is_stopped(pid_t pid)
{
    struct pin_proc info;
    return pin_proc_read(pid, &info) == 0 && (info.state == 'T' || info.state == 't');
}

/* The whole group stops, since the user's shell may be waiting for a script around the head. */
static void stop_like_rank(pid_t rank)
{
    bool is_shared = terminal.use == TERMINAL_SHARED;
    if (is_shared && !is_stopped(rank))
        return; /* the head was stopped too, and both have been continued */
    if (getpgrp() != getsid(0)) {
        terminal_suspend();
        kill(0, SIGTSTP);
        return;
    }
    /* No shell is there to continue the job. */
    if (is_shared)
        kill(0, SIGCONT);
    world_trees_signal(terminal.ending->world_trees, SIGCONT);
}

static bool leaves_alternate_screen(const struct frame *frame)
{
    static const char sequence[] = "\033[?1049l";
    return frame->length > 0 && memmem(frame->body, frame->length, sequence, strlen(sequence));
}

/* An editor takes what is on its screen along. Only a relayed screen can be watched for that. */
static void repeat_reason(bool was_relayed)
{
    const struct ending *ending = terminal.ending;
    bool may_be_lost = was_relayed ? terminal.has_erased_reason : ending->output->spoke_over_editor;
    if (*ending->reason && may_be_lost && ending->output->errors->is_terminal)
        output_say(ending->output, "%s", ending->reason);
}

void terminal_receive(const struct frame *frame)
{
    if (terminal.use == TERMINAL_KEPT || frame->host != terminal.host)
        return;
    if (frame->type == FRAME_TERMINAL_STOPPED) {
        stop_like_rank((pid_t)frame->arg);
    } else if (frame->type == FRAME_SCREEN) {
        terminal.has_erased_reason |= *terminal.ending->reason && leaves_alternate_screen(frame);
    } else if (frame->type == FRAME_TERMINAL_FREED) {
        bool was_relayed = terminal.use == TERMINAL_RELAYED;
        terminal.fatal_signal = (int)frame->arg;
        terminal_take_back();
        repeat_reason(was_relayed);
    } else if (frame->type == FRAME_DONE || frame->type == FRAME_LOST) {
        if (terminal.use != TERMINAL_ABANDONED)
            terminal.fatal_signal = SIGKILL;
        terminal_take_back();
    }
}

void terminal_suspend(void)
{
    if (terminal.use == TERMINAL_RELAYED)
        keyboard_suspend(&terminal.keyboard);
    if (terminal.use == TERMINAL_SHARED)
        job_control_suspend(&terminal.control);
}

void terminal_resume(void)
{
    if (terminal.use == TERMINAL_RELAYED)
        keyboard_resume(&terminal.keyboard);
    if (terminal.use == TERMINAL_SHARED)
        job_control_resume(&terminal.control);
}

void terminal_take_back(void)
{
    if (terminal.use == TERMINAL_SHARED) {
        job_control_stop();
        terminal.use = TERMINAL_ABANDONED;
    }
    if (terminal.use == TERMINAL_ABANDONED)
        reclaim();
    if (terminal.use == TERMINAL_RELAYED) {
        keyboard_stop(&terminal.keyboard);
        terminal.use = TERMINAL_KEPT;
    }
}

bool terminal_was_interrupted(void)
{
    return terminal.fatal_signal == SIGINT;
}
