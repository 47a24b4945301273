/* The messages between the head and its agents. A frame's body is JSON where braces show it. */
#ifndef PINRUN_WIRE_FRAME_H
#define PINRUN_WIRE_FRAME_H

#include "libpin/sys/json.h"

#define LINK_VERSION "2"

enum frame_type {
    /* Between neighbours only. */
    FRAME_PING,
    FRAME_SETUP, /* {host, hosts, ...}: the first frame that an agent gets; see tree.c */

    /* From the head to `host`, or to all. */
    FRAME_SURVEY,
    FRAME_GET_STATUS,
    FRAME_PART,      /* {request, ranks, alone}: the host's part of the job */
    FRAME_CLAIM,     /* {when_full}; arg numbers the attempt, and comes back with its answers */
    FRAME_RELEASE,   /* give up the cores, or the place in the queue */
    FRAME_LAUNCH,    /* the layout of layout.h */
    FRAME_SIGNAL,    /* arg goes to every rank */
    FRAME_DISOWN,    /* the job has succeeded, so its leftovers may live on */
    FRAME_PEER_GONE, /* as a FRAME_VANISHED from any host */
    FRAME_INPUT,     /* bytes for stdin; none is end of file */
    FRAME_CREDIT,    /* arg more bytes of output may be sent */
    FRAME_COLLECTED, /* a tag, NUL, and the bytes of all who took part; no other has this arg */
    FRAME_ANSWER, /* to the FRAME_REQUEST with this arg: {value}, {world}, {}; no body means no */

    /* From the head to the worker arg of a sweep, as are FRAME_CLAIM and FRAME_RELEASE then. */
    FRAME_TASK, /* {number, value}: to run at once, or after the one that is running */
    FRAME_ROOM, /* WORKER_CREDIT more bytes of output may be sent */

    /* From that worker to the head, as are its FRAME_GRANTED, FRAME_WAITING and output. */
    FRAME_TASK_ENDED,    /* {start, milliseconds, status, signal, timed_out} */
    FRAME_TASK_RETURNED, /* the one that was sent ahead had better run elsewhere */
    FRAME_WORKER_FAILED, /* {text, status}: it cannot have cores, or its task cannot start */
    FRAME_WORKER_CLOSED, /* {killed}; unless it was, it has started no task that has not ended */

    /* Between agents, through the head. The tag is four numbers: the world and rank whose PMIx data
     * is wanted, and a world and rank of the agent that wants it. */
    FRAME_FETCH,   /* the tag and NUL */
    FRAME_FETCHED, /* the tag, NUL, and the data; arg is 0 if there is none */

    /* From `host` to the head. */
    FRAME_LOST,      /* {text}: sent on its behalf, when it cannot be reached */
    FRAME_SURVEYED,  /* {order, shape, free_cores} */
    FRAME_STATUS,    /* {...}: as `pinctl status --json` */
    FRAME_WAITING,   /* {text} */
    FRAME_GRANTED,   /* {spare_cores}; for a dry run, {placement, tuning} */
    FRAME_WARNING,   /* {kind, text}: shown once a kind */
    FRAME_NOTE,      /* {text}: always shown */
    FRAME_FAILED,    /* {text, status}; arg is an enum failure */
    FRAME_SIGNALLED, /* in a sweep: the signal arg is on its way to the slots */
    FRAME_STDOUT,    /* bytes of the rank arg */
    FRAME_STDERR,    /* the same; arg is NO_RANK for what the remote shell said */
    FRAME_READY,     /* the input was taken; arg is 0 if no more is wanted */
    FRAME_JOINED,    /* a rank has entered MPI for the arg-th time */
    FRAME_LEFT,      /* {rank}: it has ended without ending the job, after entering MPI arg times */
    FRAME_COLLECT,   /* a tag, NUL, and this host's bytes; arg hosts of this world take part, and as
                      * many worlds as a number at the start of the tag says */
    FRAME_REQUEST,   /* {verb, ...}: publish {name, value, once}, lookup {name, wait}, unpublish
                      * {name}, or spawn {rank, awaited, notes, programs: [{argv, n, env, hints}]} */
    FRAME_USED,      /* {...}: a rank has ended, as usage.h has it */
    FRAME_VANISHED,  /* {text}: the arg-th MPI program of a rank has ended without MPI_Finalize */
    FRAME_EXITED,    /* all ranks have, but other processes hold their output */
    FRAME_LEFTOVERS, /* only those are left; FRAME_DISOWN or a signal must say what becomes of them
                      */
    FRAME_DONE,      /* no process, file or claim of the job is left there */
    FRAME_TYPES
};

enum failure {
    FAILURE_OF_HOST,    /* the head adds the host's name where there are several */
    FAILURE_OF_RANK,    /* the other ranks get a moment to end by themselves */
    FAILURE_ON_PURPOSE, /* they do not */
    FAILURE_TOLERATED,  /* they run to their end */
};

#define ALL_HOSTS UINT32_MAX
#define NO_RANK UINT32_MAX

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

#endif
