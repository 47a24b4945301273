/* While a job waits for cores, looks now and then whether another job in its pipeline runs. */
#pragma once

#include "launcher/head/pipeline.h"
#include "launcher/util/loop.h"

struct pipeline_watch {
    void (*found)(void *context, pid_t partner); /* called once at most */
    void *context;
    size_t ahead; /* waiters before this one; in a long queue, all look less often */

    struct event *timer;
    int mark;
    struct pipeline_partner partner; /* at the last look */
    int64_t began, searched, cost;   /* the last two are of the last search */
};

/* Set the fields above the gap, and zero the rest. */
void pipeline_watch_start(struct pipeline_watch *watch, struct event_base *base);
void pipeline_watch_stop(struct pipeline_watch *watch); /* also of a zeroed one */
