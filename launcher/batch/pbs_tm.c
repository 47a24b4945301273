#include "launcher/batch/pbs_tm.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "launcher/batch/pbs.h"

/* tm_obit() is not used, on purpose. Torque sends the answer to whichever program of the job is
 * connected by then, and that program's next call fails. */
struct library {
    int (*init)(void *unused, void *roots);
    int (*nodeinfo)(int **nodes, int *count);
    int (*spawn)(int argc, char **argv, char **envp, int node, unsigned *task, int *event);
    int (*poll)(int wanted, int *event, int wait, int *error);
    int (*finalize)(void);
};

struct session {
    struct library tm;
    struct strings names; /* a line of the node file for each of `nodes` */
    int *nodes;
};

struct task {
    unsigned id;
    int event;
};

static struct strings read_node_file(void)
{
    struct strings names = {0};
    const char *path = getenv("PBS_NODEFILE"), *job = getenv("PBS_JOBID");
    /* A script may point the variable at a list of its own, whose lines are not TM's nodes. */
    FILE *file = path && job && strcmp(basename(path), job) == 0 ? fopen(path, "re") : NULL;
    for (char name[256]; file && fscanf(file, "%255s", name) == 1;)
        strings_add(&names, name);
    if (file)
        fclose(file);
    return names;
}

char *tm_host_name(void)
{
    struct utsname system;
    uname(&system);
    struct strings names = read_node_file();
    bool is_first = names.count > 0 && strcmp(getenv("PBS_NODENUM") ?: "", "0") == 0;
    char *name = xstrdup(is_first ? names.items[0] : system.nodename);
    strings_clear(&names);
    return name;
}

/* The one beside the commands belongs to the running release, so it comes first. */
static void *open_library(const char *name)
{
    static const char *const folders[] = {"lib", "lib64"};
    struct strings env = env_copy_own();
    char *command = pbs_find_command(&env, "pbsdsh"),
         *real = command ? realpath(command, NULL) : NULL;
    void *handle = NULL;
    for (size_t i = 0; real && !handle && i < PIN_COUNT(folders); i++) {
        char *path = xformat("%.*s../%s/%s", (int)(basename(real) - real), real, folders[i], name);
        handle = dlopen(path, RTLD_LAZY);
        free(path);
    }
    free(real);
    free(command);
    strings_clear(&env);
    return handle ?: dlopen(name, RTLD_LAZY);
}

static int load(struct library *tm, struct pin_error *err)
{
    bool is_torque = strstr(getenv("PBS_VERSION") ?: "", "TORQUE");
    const char *name = is_torque ? "libtorque.so.2" : "libpbs.so.0";
    void *handle = open_library(name);
    if (handle) {
        tm->init = dlsym(handle, "tm_init");
        tm->nodeinfo = dlsym(handle, "tm_nodeinfo");
        tm->spawn = dlsym(handle, "tm_spawn");
        tm->poll = dlsym(handle, "tm_poll");
        tm->finalize = dlsym(handle, "tm_finalize");
    }
    if (tm->init && tm->nodeinfo && tm->spawn && tm->poll && tm->finalize)
        return 0;
    return refuse(err, "%s cannot be loaded (%.100s); add its folder to LD_LIBRARY_PATH", name,
                  dlerror() ?: "it lacks a function");
}

static int open_session(struct session *session, struct pin_error *err)
{
    static void *roots[16]; /* room for a struct tm_roots */
    int count = 0;
    if (load(&session->tm, err) < 0)
        return -1;
    int code = session->tm.init(NULL, roots) ?: session->tm.nodeinfo(&session->nodes, &count);
    if (code)
        return refuse(err,
                      "this host's pbs_mom does not answer for the job (TM error %d); see its log",
                      code);
    session->names = read_node_file();
    if (session->names.count != (size_t)count)
        return refuse(
            err, "PBS_NODEFILE is not the job's own node file; name other lists with -hostfile");
    return 0;
}

static void report_refusal(tm_report_t *report, size_t request, int code)
{
    char why[160];
    snprintf(why, sizeof why,
             "PBS would not start Pin there (TM error %d); see the log of that host's pbs_mom, "
             "or set PIN_RSH=ssh",
             code);
    report(request, TM_REFUSED, why);
}

/* Returns 0, an error of TM, or -1 if the job lacks the host. */
static int start_task(const struct session *session, const struct tm_request *request,
                      struct task *task)
{
    int argc = 0;
    while (request->argv[argc])
        argc++;
    for (size_t i = 0; i < session->names.count; i++) {
        if (pbs_same_host(session->names.items[i], request->host))
            return session->tm.spawn(argc, request->argv, request->env.items, session->nodes[i],
                                     &task->id, &task->event);
    }
    return -1;
}

static void start_all(const struct session *session, const struct tm_request requests[],
                      size_t count, tm_report_t *report)
{
    struct task *tasks = xcalloc(count, sizeof *tasks);
    size_t pending = 0;
    for (size_t i = 0; i < count; i++) {
        int code = start_task(session, &requests[i], &tasks[i]);
        if (code < 0)
            report(i, TM_UNAVAILABLE, "the host is not one of the job's");
        else if (code > 0)
            report_refusal(report, i, code);
        pending += code == 0;
    }
    /* If this fails the tasks may have started all the same, so only the timeout can tell. */
    for (int event, code; pending > 0 && session->tm.poll(0, &event, true, &code) == 0; pending--) {
        for (size_t i = 0; event > 0 && code && i < count; i++) {
            if (tasks[i].event == event)
                report_refusal(report, i, code);
        }
    }
    free(tasks);
}

void tm_start_tasks(const struct tm_request requests[], size_t count, tm_report_t *report)
{
    struct session session = {0};
    struct pin_error err;
    if (open_session(&session, &err) == 0) {
        start_all(&session, requests, count, report);
        session.tm.finalize();
    } else {
        for (size_t i = 0; i < count; i++)
            report(i, TM_UNAVAILABLE, err.text);
    }
    strings_clear(&session.names);
    free(session.nodes);
}
