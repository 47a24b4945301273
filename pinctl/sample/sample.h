/* A sample: what was seen of the node in about a second. doctor and repin work from it. */
#pragma once

#include "libpin/sys/cgroup.h"
#include "libpin/sys/cputime.h"
#include "libpin/sys/sharing.h"
#include "libpin/sys/user.h"
#include "libpin/topo/ports.h"
#include "libpin/topo/topo.h"

#define SAMPLE_UNLIMITED INT64_MAX

/* A job or a reservation in the daemon's ledger. */
struct job {
    const char *id, *user, *command; /* in sample->status */
    const char *parent;              /* the id of the job that it is nested in, or "" */
    hwloc_bitmap_t cpus;
    int64_t seconds;
    bool reservation, stopped, favoured;
    const char *favour_note; /* why it is not, or not wholly; else "" */
    struct job_rank {
        int number;
        pid_t pid;
        const char *cpus;
    } * ranks;
    size_t nranks;
    pid_t *stopped_pids; /* the stopped processes to continue */
    size_t nstopped;
    uid_t uid; /* of the first */
};

/* A thread that is pinned, and was runnable for most of the time. */
struct busy_thread {
    pid_t id;
    hwloc_bitmap_t mask;
};

struct usage {
    int64_t user, system; /* percent of a CPU */
    int64_t runnable;     /* percent of the time, for its first thread */
    int64_t waiting;      /* in a job: percent of a CPU that it wanted and did not get */
    int64_t faults, major_faults, io; /* a second; the last in bytes read and written */
};

/* In percent of a CPU, with the children that ended meanwhile. */
struct cpu_use {
    int64_t percent;
    int64_t *by_cpu;  /* NULL if it used next to nothing */
    bool by_children; /* mostly */
    bool steady;      /* it wanted a CPU at both looks */
    bool unpinned;
};

/* In bytes. */
struct memory_growth {
    int64_t size;
    int64_t rate;  /* a second; 0 unless it keeps growing */
    int64_t room;  /* that it has left */
    int64_t limit; /* of the cgroup that leaves it no more; 0 if that is the host */
};

/* A process that used a CPU, or is part of one of Pin's jobs. */
struct process {
    pid_t pid;
    int64_t started; /* ticks since boot */
    int64_t age;     /* seconds */
    char command[16];
    uid_t uid;
    struct pin_user_name user;
    struct {
        pid_t pid; /* 0 if no ancestor is a launcher */
        char command[16];
    } launcher;

    bool by_pin;                 /* in a job of this daemon, or under any pinrun */
    const struct job *job;       /* or NULL */
    const struct job_rank *rank; /* that it is or descends from, in that job */
    const struct job *reservation;
    const struct job *intrudes_on; /* if it is busy there, and not in `reservation` */
    hwloc_bitmap_t cpuset;
    hwloc_bitmap_t mask; /* of its first thread and its busy ones */

    struct busy_thread *busy;
    size_t nbusy;
    hwloc_bitmap_t busy_cpus;  /* the union of their masks */
    hwloc_bitmap_t escaped_to; /* the masks of its threads that are outside its job's CPUs */
    bool refused;              /* a move of it has failed */
    struct usage usage;
    struct cpu_use load;
    struct memory_growth growth;
    int64_t *memory;    /* bytes of its own on each of sample->nnuma; NULL if unknown */
    int64_t memlock;    /* its soft limit in bytes */
    struct pin_shm shm; /* as it sees /dev/shm; only for ranks */
};

/* The device that interrupted a CPU most. */
struct top_irq {
    int irq;
    char device[64];  /* empty if there is none */
    int64_t rate;     /* a second */
    int64_t lifetime; /* since boot */
};

struct cpu_sample {
    struct pin_cputime percent;
    int64_t seen; /* the percent that the sample's processes account for */
    struct top_irq top_irq;
    int64_t receive_rate; /* NET_RX soft interrupts a second */
};

struct quota_use {
    struct pin_cgroup cgroup;
    double quota; /* CPUs */
    int64_t periods, throttled;
    size_t member; /* the first of the sample's processes that is in it */
};

struct port_sample {
    struct pin_port port;
    bool never_used;
};

struct sample {
    const struct pin_topo *topo;
    uid_t caller;
    int64_t memlock; /* the caller's soft limit in bytes, and its hard one */
    int64_t most_memlock;
    struct pin_shm shm;
    enum pin_cma_ban cma_ban;
    bool partial; /* /proc hides others' processes */
    bool system;  /* the daemon serves all users */
    bool pretend; /* the daemon's machine is not this one, so only its jobs were looked at */

    struct json_object *status;
    struct json_object *later_status; /* only if the first has an idle GPU */
    struct job *jobs;
    size_t njobs;
    hwloc_bitmap_t
        free_cpus;           /* no job's, no pinned load's and not drained, though maybe reserved */
    hwloc_bitmap_t reserved; /* whole cores, like the others */
    hwloc_bitmap_t drained;

    struct process *processes;
    size_t nprocesses;
    size_t nnuma;            /* one more than the highest NUMA node's number */
    struct cpu_sample *cpus; /* by number */
    size_t ncpus;
    struct quota_use *quotas;
    size_t nquotas;
    struct port_sample *ports;
    size_t nports;
};

/* Makes an empty sample, and borrows `topo`. The caller clears it whatever the result. */
int sample_init(struct sample *sample, const struct pin_topo *topo, struct pin_error *err);
void sample_clear(struct sample *sample);

/* The result lasts until the next process is added. NULL if memory ran out. */
struct process *sample_add_process(struct sample *sample, pid_t pid);

/* These return -1 if memory ran out. */
int process_add_busy(struct process *process, pid_t thread, hwloc_const_bitmap_t mask);
int sample_occupy(struct sample *sample, hwloc_const_bitmap_t cpus); /* and their whole cores */

void process_drop_busy(struct process *process);

/* Whether an MPI launcher or Pin started it or one of its ancestors. */
bool process_is_rank(const struct process *process);

/* That, or it is in a reservation. */
bool process_is_in_job(const struct process *process);

/* They are one process, or have one launcher. */
bool processes_in_same_job(const struct process *a, const struct process *b);

/* The NUMA node with most of its memory, or -1. */
int process_main_numa(const struct sample *sample, const struct process *process);

/* Whether one of these CPUs is in the NUMA node. */
bool sample_is_near(const struct sample *sample, hwloc_const_bitmap_t cpus, int numa);
