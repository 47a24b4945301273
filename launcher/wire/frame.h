/* The messages between the head and its agents. A frame's body is JSON where braces show it. */
#pragma once

#include "libpin/sys/json.h"

#define LINK_VERSION "3"

enum frame_type {
    /* Between neighbours only. */
    FRAME_PING,
    FRAME_SETUP, /* {host, hosts, ...}: the first frame that an agent gets; see tree.c */

    /* About a host whose agent the batch system starts: from its parent-to-be, and back. */
    FRAME_INVITE,     /* {address, ticket}: the head is to have that agent call back */
    FRAME_NO_INVITEE, /* {text, try_shell}: it cannot */

    /* From the head to `host`, or to all: before the launch. */
    FRAME_SURVEY,
    FRAME_GET_STATUS,
    FRAME_PART,    /* {request, ranks, alone, variables}: the host's part of the job */
    FRAME_PREVIEW, /* {when_full}: where would its ranks go? arg comes back with the answer */
    FRAME_CLAIM,   /* {when_full, turn}; arg numbers the attempt, and comes back with its answers */
    FRAME_RELEASE, /* give up the cores, or the place in the queue; and the part, if arg is 1 */
    FRAME_LAUNCH,  /* the layout of layout.h */

    /* The answers to those. */
    FRAME_SURVEYED,   /* {boot, daemon, shape, free_cores, quota} */
    FRAME_STATUS,     /* {status, output, messages}: of the pinctl that the job names */
    FRAME_PREVIEWED,  /* {placement, absent, tuning} */
    FRAME_RENDEZVOUS, /* {address, port}: where rank 0 of a --torch job will listen */
    FRAME_WAITING,    /* {text, turn} */
    FRAME_GRANTED,    /* {spare_cores, absent} */

    /* From the head, after the launch. */
    FRAME_SIGNAL,    /* arg goes to every rank or task */
    FRAME_DISOWN,    /* the job has succeeded, so its leftovers may live on */
    FRAME_PEER_GONE, /* as a FRAME_VANISHED from any host */
    FRAME_INPUT,     /* bytes for stdin; none is end of file */
    FRAME_CREDIT,    /* arg more bytes of output may be sent */
    FRAME_COLLECTED, /* a tag, NUL, and the bytes of all who took part; no other has this arg */
    FRAME_ANSWER,    /* to the FRAME_REQUEST with this arg: {value}, {world}, {}; none means no */

    /* To the head, after the launch. */
    FRAME_STDOUT,      /* bytes of the rank arg */
    FRAME_STDERR,      /* the same */
    FRAME_INPUT_TAKEN, /* arg is 0 if no more is wanted */
    FRAME_JOINED,      /* a rank has entered MPI for the arg-th time */
    FRAME_VANISHED,    /* {text}: a rank's arg-th MPI program has ended without MPI_Finalize */
    FRAME_LEFT,        /* {rank}: it has exited after entering MPI arg times; the job goes on */
    FRAME_COLLECT,     /* a tag, NUL, and this host's bytes; arg hosts of this world take part,
                        * and as many worlds as a number at the start of the tag says */
    FRAME_REQUEST,     /* {verb, ...}: publish {name, value, once}, lookup {name, wait},
                        * unpublish {name}, or spawn {rank, awaited, notes, programs} */
    FRAME_USED,        /* {...}: what a rank has used, as usage.h has it */
    FRAME_EXITED,      /* all ranks have, but other processes hold their output */
    FRAME_LEFTOVERS,   /* only those are left, until FRAME_DISOWN or a signal comes */
    FRAME_DONE,        /* no process, file or claim of the job is left there; after a
                        * failure, the report of agent/watch/cause.h */

    /* Between agents, through the head. The tag is four numbers: the world and rank whose PMIx data
     * is wanted, and a world and rank of the agent that wants it. */
    FRAME_FETCH,   /* the tag and NUL */
    FRAME_FETCHED, /* the tag, NUL, and the data; arg is 0 if there is none */

    /* To the head, at any time. */
    FRAME_LOST,         /* {text}: sent on the host's behalf, when it cannot be reached */
    FRAME_SHELL_STDERR, /* bytes, of its remote shell */
    FRAME_WARNING,      /* {kind, text}: shown once a kind */
    FRAME_NOTE,         /* {text}: always shown */
    FRAME_FAILED,       /* {text, status}; arg is an enum failure */
    FRAME_TALLY,        /* {...}: what a claim has held and used so far; see job/tally.h */

    /* From the head to a sweep's worker, whose number is arg. */
    FRAME_WORKER_CLAIM,   /* {when_full, heard}; a new number starts a worker */
    FRAME_WORKER_RELEASE, /* close after the task that is running */
    FRAME_WORKER_CREDIT,  /* WORKER_CREDIT more bytes of output may be sent */
    FRAME_TASK,           /* {number, value}: to run at once, or after the one that is running */

    /* From that worker to the head. */
    FRAME_WORKER_WAITING, /* {text} */
    FRAME_WORKER_GRANTED, /* {cpus, most, quota} */
    FRAME_WORKER_FAILED,  /* {text, status}: it cannot have cores, or its task cannot start */
    FRAME_WORKER_LEAVING, /* only to its agent, which then hangs up */
    FRAME_WORKER_CLOSED,  /* {killed}; unless it was, it has started no task that has not ended */
    FRAME_TASK_STDOUT,    /* bytes */
    FRAME_TASK_STDERR,    /* the same */
    FRAME_TASK_ENDED,     /* {start, milliseconds, status, signal, timed_out, lost_ms} */
    FRAME_TASK_RETURNED,  /* the one that was sent ahead had better run elsewhere */

    /* Between the head and an agent that has launched, or the worker arg. */
    FRAME_GET_STACKS, /* {query, full, if_mpi} */
    FRAME_STACKS,     /* as in unwind/unwinder.h, with {query}, a task's {timed_out}, or a crash */

    /* Between the head and the host of the rank that has its terminal. */
    FRAME_KEYS,             /* bytes, for its pty */
    FRAME_RESIZE,           /* {rows, columns} */
    FRAME_SCREEN,           /* bytes, from its pty */
    FRAME_TERMINAL_STOPPED, /* that rank has; arg is its pid */
    FRAME_TERMINAL_FREED,   /* it has exited; arg is the signal that killed it, or 0 */

    FRAME_TYPES
};

enum failure {
    FAILURE_OF_HOST,    /* the head adds the host's name where there are several */
    FAILURE_OF_RANK,    /* the other ranks get a moment to end by themselves */
    FAILURE_ON_PURPOSE, /* they do not */
    FAILURE_TOLERATED,  /* they run to their end */
};

#define ALL_HOSTS UINT32_MAX

/* An agent stops reading its ranks' output when this much is unacknowledged. */
enum { OUTPUT_WINDOW = 256 << 10, WORKER_CREDIT = OUTPUT_WINDOW / 4 };

struct frame {
    enum frame_type type;
    uint32_t host; /* in job->hosts */
    uint32_t arg;
    const char *body;
    size_t length;
    json_object *json; /* for the handler: the body, parsed, if it is JSON */
};
