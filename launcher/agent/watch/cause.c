#include "launcher/agent/watch/cause.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/container/container.h"
#include "launcher/agent/wireup/loopback.h"
#include "launcher/fabric/completion.h"
#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"
#include "launcher/util/value.h"

struct visit {
    struct cause *cause;
    size_t local_rank;
};

/* Whether a file in the process's folder of /proc is another than in the agent's. */
static bool differs(pid_t process, const char *file, char path[64], struct stat *theirs)
{
    struct stat ours;
    snprintf(path, 64, "/proc/self/%s", file);
    if (stat(path, &ours) < 0)
        return false;
    snprintf(path, 64, "/proc/%d/%s", process, file);
    return stat(path, theirs) == 0 &&
           (theirs->st_dev != ours.st_dev || theirs->st_ino != ours.st_ino);
}

static void note_isolation(void *context, pid_t process, pid_t thread)
{
    const struct visit *visit = context;
    struct cause *cause = visit->cause;
    char path[64], status[4096] = "";
    struct stat info;
    if (process != thread)
        return;
    if (cause->shm[visit->local_rank] <= 0 && differs(process, "root/dev/shm", path, &info))
        cause->shm[visit->local_rank] = open(path, O_PATH | O_CLOEXEC);
    if (differs(process, "ns/user", path, &info)) {
        cause->has_several_namespaces |=
            cause->user_namespace && cause->user_namespace != info.st_ino;
        cause->user_namespace = info.st_ino;
    }
    cause->has_own_pids |= differs(process, "ns/pid", path, &info);
    pin_read_textf(status, sizeof status, "/proc/%d/status", process);
    cause->has_seccomp |= strstr(status, "\nSeccomp:\t2") != NULL;
}

/* Nothing is left of a container by the time that its death is known. */
void cause_on_joined(struct cause *cause, size_t local_rank)
{
    const struct part *part = cause->part;
    if (part->of_rank[local_rank]->config.mpi.library || !cause->pids[local_rank])
        return;
    if (!cause->shm)
        cause->shm = xcalloc(part->nranks, sizeof *cause->shm);
    struct visit visit = {cause, local_rank};
    pin_proc_walk(cause->pids[local_rank], note_isolation, &visit);
    struct orphan *orphans = proctree_orphans(cause->pids, part->nranks, part->jobspec->id);
    for (const struct orphan *orphan = orphans; orphan->pid; orphan++) {
        if (orphan->local_rank == local_rank)
            pin_proc_walk(orphan->pid, note_isolation, &visit);
    }
    free(orphans);
}

static bool has_line(const struct strings *lines, const char *const patterns[])
{
    for (; *patterns; patterns++) {
        if (strings_match(lines, *patterns))
            return true;
    }
    return false;
}

#define HAS_LINE(lines, ...) has_line(lines, (const char *const[]){__VA_ARGS__, NULL})

/* Libraries also complain of what they then do without, so a complaint alone proves nothing. */
static bool failed_to_start(const struct strings *lines)
{
    return HAS_LINE(lines, "*Fatal error in *Init*", "*error occurred in MPI_Init*",
                    "*MPI_INIT failed*", "*MPI_INIT has failed*");
}

/* A wrapper passes it on in its status. */
static int fatal_signal(int status)
{
    return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - EXIT_SIGNAL;
}

/* Libraries exit or abort on their errors. MPICH's own statuses include that for SIGTERM. */
static bool has_another_cause(int status)
{
    int signal = fatal_signal(status);
    if (WIFSIGNALED(status))
        return signal != SIGABRT && signal != SIGBUS;
    return signal == SIGKILL || signal == SIGSEGV || signal == SIGFPE || signal == SIGILL;
}

/* Fortran's handlers tell of it only in words. */
static bool had_bus_error(int status, const struct strings *lines)
{
    return fatal_signal(status) == SIGBUS || HAS_LINE(lines, "*Bus error*", "*SIGBUS*");
}

static bool died_of_shm(struct pin_shm shm, int status, const struct strings *lines)
{
    if ((had_bus_error(status, lines) || HAS_LINE(lines, "*unable to allocate shared memory*")) &&
        pin_shm_is_full(shm))
        return true;
    /* PyTorch's DataLoader has by then given the room back. */
    if (HAS_LINE(lines, "*Unexpected bus error encountered in worker*") && pin_shm_is_scant(shm))
        return true;
    if (HAS_LINE(lines, "*/dev/shm*No space left on device*", "*No space left on device*/dev/shm*",
                 "*unable to write to file </torch_*No space left*"))
        return true;
    return (failed_to_start(lines) || HAS_LINE(lines, "*Unable to*reach*each other*")) &&
           HAS_LINE(lines, "*Not enough memory to write total of*/dev/shm*",
                    "*not enough space for /dev/shm/*");
}

static dev_t device_of_shm(const struct cause *cause, size_t local_rank)
{
    struct stat info = {0};
    if (cause->shm && cause->shm[local_rank] > 0)
        fstat(cause->shm[local_rank], &info);
    return info.st_dev;
}

static bool has_shm_of_its_own(const struct cause *cause, size_t local_rank)
{
    size_t nsharers = 0;
    for (size_t i = 0; i < cause->part->nranks; i++)
        nsharers += device_of_shm(cause, i) == device_of_shm(cause, local_rank);
    return device_of_shm(cause, local_rank) && nsharers == 1 && cause->part->nranks > 1;
}

/* MPICH takes a peer's file that it does not find for an empty one, and dies of a bus error. */
static bool missed_shm_of_peer(int status, const struct strings *lines)
{
    return (had_bus_error(status, lines) && HAS_LINE(lines, "*/dev/shm/pin-*No such file*")) ||
           (failed_to_start(lines) && HAS_LINE(lines, "*unable to allocate shared memory*"));
}

static char *explain_shm(const struct cause *cause, const struct strings *lines)
{
    struct pin_shm shm = cause->shm_at_failure;
    bool is_too_small = died_of_shm(shm, cause->status, lines);
    if (has_shm_of_its_own(cause, cause->failed_rank) &&
        (is_too_small || missed_shm_of_peer(cause->status, lines)))
        return xformat(
            "the cause is that each rank on %s has a /dev/shm of its own (%s), where "
            "MPI needs one that is shared and not too small; give their containers the "
            "host's: for podman --ipc=host in place of --shm-size, for apptainer -B /dev",
            cause->up->name, pin_size_text(shm.total).text);
    if (!is_too_small)
        return NULL;
    return xformat("the cause is that /dev/shm on %s is too small for the job (%s in all); enlarge "
                   "it with --shm-size=1g or --ipc=host for podman and docker, or on a host with "
                   "'mount -o remount,size=50%% /dev/shm'",
                   cause->up->name, pin_size_text(shm.total).text);
}

/* Open MPI's "Read -1, expected ..." is left out: it then sends the message another way. */
static bool died_of_cma(const struct cause *cause, const struct strings *lines)
{
    if (HAS_LINE(lines, "*process_vm_@(read|write)v*@(Operation not permitted|not implemented)*",
                 "*process_vm_@(read|write)v failed (errno @(1|38))*", "*CMA error @(1|38)",
                 "*CMA: Operation not permitted*", "*CMA is not available. Set MV2_SMP_USE_CMA*",
                 "*ERROR: Linux kernel CMA support was requested*"))
        return true;
    /* UCX has the same words for a peer that has died. */
    return cause->has_several_namespaces &&
           HAS_LINE(lines, "*open(file_name=/proc/+([0-9])/fd/*Permission denied*") &&
           HAS_LINE(lines, "*Shared memory error*");
}

static enum pin_cma_ban find_ban(const struct cause *cause)
{
    enum pin_cma_ban of_agent = pin_cma_probe();
    if (of_agent != PIN_CMA_ALLOWED)
        return of_agent;
    if (cause->has_several_namespaces)
        return PIN_CMA_NAMESPACES;
    if (pin_yama_scope() > 0)
        return PIN_CMA_YAMA;
    return cause->has_seccomp ? PIN_CMA_SECCOMP : PIN_CMA_OTHER;
}

static char *explain_cma(const struct cause *cause, const struct strings *lines)
{
    if (!died_of_cma(cause, lines))
        return NULL;
    const struct pin_cma_words *words = &pin_cma_words[find_ban(cause)];
    return xformat("the cause is that ranks on %s may not read each other's memory (CMA): %s; %s, "
                   "or do without: " PIN_WITHOUT_CMA,
                   cause->up->name, words->reason, words->cure);
}

/* UCX takes a peer whose pid it does not find for dead. */
static char *explain_pids(const struct cause *cause, const struct strings *lines)
{
    if (!cause->has_own_pids || cause->layout->names.count > 1 || !failed_to_start(lines) ||
        !HAS_LINE(lines, "*ucx function returned*Endpoint timeout*"))
        return NULL;
    return xformat("the cause is that each rank on %s has a pid namespace of its own, where UCX "
                   "does not find the others; share the host's, with --pid=host for podman, and "
                   "for apptainer with --no-pid and without --pid",
                   cause->up->name);
}

static char *explain_wireup(const struct cause *cause, const struct strings *lines)
{
    const struct program *program = cause->part->of_rank[cause->failed_rank];
    bool was_unanswered =
        HAS_LINE(lines, "*OPAL ERROR: Unreachable*", "*PMIx_Init failed*", "*PMIX ERROR: *UNREACH*",
                 "*Error reading initack*", "*write_line error*",
                 "*Unable to connect to 127.0.0.1*", "*PMI_Init*");
    if (was_unanswered && container_has_own_network(program))
        return xformat("the cause is that the containers on %s have networks of their own, from "
                       "which MPI cannot reach Pin; give podman --network=host",
                       cause->up->name);
    /* MPICH may die of the closed connection without a word. */
    if (!loopback_had_stranger() || !container_is_podman(program) ||
        !(was_unanswered || fatal_signal(cause->status) == SIGPIPE))
        return NULL;
    return xformat("the cause is that the containers' user is another than yours on %s, so Pin "
                   "refuses its connections; give podman --userns=keep-id and no --user",
                   cause->up->name);
}

static bool may_use_verbs(const struct cause *cause)
{
    const struct strings *env = &cause->part->of_rank[cause->failed_rank]->env;
    const char *provider = env_get(env, "I_MPI_OFI_PROVIDER") ?: env_get(env, "FI_PROVIDER");
    struct pin_port port;
    return cause->layout->names.count > 1 &&
           ports_choose(NULL, &port, &(struct pin_error){0}) == 0 &&
           !(provider && (after_prefix(provider, "tcp") || after_prefix(provider, "sockets")));
}

static json_object *find_completion(const struct cause *cause, const char *output)
{
    const struct layout *layout = cause->layout;
    struct completion found;
    if (!completion_find(output, &found) || (found.may_be_tcp && !may_use_verbs(cause)))
        return NULL;
    const char *peer = found.peer;
    if (found.peer_rank >= 0 && (size_t)found.peer_rank < layout->size)
        peer = layout->names.items[layout_run_of(layout, (size_t)found.peer_rank)->node_id];
    return must(PIN_OBJECT({"status", pin_json_int(found.outcome.detail)},
                           {"vendor_error", pin_json_int(found.outcome.vendor_error)},
                           {"has_direction", pin_json_bool(found.outcome.size != 0)},
                           {"sending", pin_json_bool(found.outcome.sending != 0)},
                           {"peer", pin_json_text(peer)}));
}

void cause_on_failure(struct cause *cause, size_t local_rank, int status)
{
    if (cause->has_failure)
        return;
    char path[32] = "/dev/shm";
    if (device_of_shm(cause, local_rank))
        snprintf(path, sizeof path, "/proc/self/fd/%d", cause->shm[local_rank]);
    cause->has_failure = true;
    cause->failed_rank = local_rank;
    cause->status = status;
    cause->shm_at_failure = pin_shm_read(path);
}

static char *explain_lines(const struct cause *cause, const struct strings *lines)
{
    return explain_cma(cause, lines) ?: explain_shm(cause, lines) ?: explain_pids(cause, lines) ?: explain_wireup(cause, lines);
}

/* A rank that fails in MPI_Init takes the others along, and one of those may be heard of first. */
static char *explain(const struct cause *cause, const struct streams *streams, const char *output)
{
    struct strings lines = split(output, "\n");
    char *text = explain_lines(cause, &lines);
    size_t nothers = failed_to_start(&lines) ? cause->part->nranks : 0;
    for (size_t i = 0; !text && i < nothers; i++) {
        char *other = streams_last_output(streams, i);
        strings_clear(&lines);
        lines = split(output, "\n");
        strings_add_all(&lines, split(other, "\n"));
        text = explain_lines(cause, &lines);
        free(other);
    }
    strings_clear(&lines);
    return text;
}

static void add_cause(json_object **report, const struct cause *cause,
                      const struct streams *streams)
{
    char *output = streams_last_output(streams, cause->failed_rank);
    char *text = explain(cause, streams, output);
    json_object *completion = text ? NULL : find_completion(cause, output);
    if (text)
        pin_json_put(report, "text", pin_json_text(text));
    if (completion)
        pin_json_put(report, "completion", completion);
    free(text);
    free(output);
}

json_object *cause_report(const struct cause *cause, const struct streams *streams)
{
    json_object *report = json_object_new_object();
    if (cause->has_failure && !has_another_cause(cause->status))
        add_cause(&report, cause, streams);
    if (cause->layout->names.count > 2) {
        struct strings addresses = ports_addresses();
        pin_json_put(&report, "addresses", strings_to_json(&addresses));
        strings_clear(&addresses);
    }
    return must(report);
}
