#include "daemon/inherited.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/util/log.h"
#include "libpin/sys/cpuset.h"
#include "libpin/sys/env.h"

enum {
    WANTED_FILES = 524288, /* systemd's default */
    NICEST = 19,
    IOPRIO_OF_PROCESS = 1,
    IOPRIO_BY_NICE = 0,
};

/* Only root may raise a hard limit. */
static void lift_limit(unsigned resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_max < wanted)
        setrlimit(resource, &(struct rlimit){wanted, wanted});
    pin_raise_limit(resource);
}

static void reset_limits(void)
{
    static const unsigned resources[] = {RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < PIN_COUNT(resources); i++)
        lift_limit(resources[i], RLIM_INFINITY);
    lift_limit(RLIMIT_NOFILE, WANTED_FILES);
    pin_raise_limit(RLIMIT_NICE);
}

/* Nice comes first: it decides whether a process may leave SCHED_IDLE. */
static void reset_scheduling(void)
{
    for (int nice = 0; nice < NICEST && setpriority(PRIO_PROCESS, 0, nice) < 0; nice++)
        continue;
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, IOPRIO_BY_NICE);
    syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0);
    pin_affinity_widen();
}

void inherited_reset(void)
{
    static const char *const topologies[] = {"HWLOC_XMLFILE",    "HWLOC_SYNTHETIC",
                                             "HWLOC_FSROOT",     "HWLOC_CPUID_PATH",
                                             "HWLOC_COMPONENTS", "HWLOC_THISSYSTEM"};
    for (size_t i = 0; i < PIN_COUNT(topologies); i++)
        unsetenv(topologies[i]);
    reset_limits();
    reset_scheduling();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int inherited_idle_seconds(void)
{
    enum { IN_BATCH_JOB = 2, ELSEWHERE = 600 };
    return pin_env_is_of_batch_job(environ) ? IN_BATCH_JOB : ELSEWHERE;
}

void inherited_log_remains(void)
{
    int nice = getpriority(PRIO_PROCESS, 0);
    bool is_idle = sched_getscheduler(0) == SCHED_IDLE;
    if (nice > 0 || is_idle)
        LOG("it has inherited nice %d%s, so on a busy node launches may have to wait for it; run "
            "'pinctl shutdown; pinctl status' at the usual priority",
            nice, is_idle ? " and SCHED_IDLE" : "");
}
