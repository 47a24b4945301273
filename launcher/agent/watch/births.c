#include "launcher/agent/watch/births.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "libpin/sys/proc.h"

enum { IDS_PER_RANK = 32 }; /* most have ended, and those cost one quick system call */

struct search {
    pid_t visited[64]; /* the latest; none of them descends from this process */
    size_t nvisited, most_visited;
};

/* Ids rise until they start over. 0 if the kernel does not tell. */
static pid_t read_newest(void)
{
    char text[16];
    pin_read_text(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", text, sizeof text);
    return (pid_t)strtol(text, NULL, 10);
}

static bool was_visited(const struct search *search, pid_t id)
{
    for (size_t i = 0; i < PIN_COUNT(search->visited); i++) {
        if (search->visited[i] == id)
            return true;
    }
    return false;
}

/* One that has ended does not matter: its children have new ids too, and fall to this process. */
static bool may_descend(struct search *search, pid_t id)
{
    if (getpgid(id) < 0 && errno == ESRCH)
        return false;
    for (pid_t self = getpid(); id > 0 && !was_visited(search, id); id = pin_proc_parent(id)) {
        if (id == self || search->nvisited == search->most_visited)
            return true;
        search->visited[search->nvisited++ % PIN_COUNT(search->visited)] = id;
    }
    return false;
}

/* A thread has its id a moment before it shows in /proc, so each id gets two looks. */
bool births_look(struct births *births, size_t nranks)
{
    pid_t id = births->newest[1], newest = read_newest();
    bool is_unknown = id == 0 || id > births->newest[0] || births->newest[0] > newest;
    *births = (struct births){{newest, births->newest[0]}};
    if (is_unknown || (size_t)(newest - id) > IDS_PER_RANK * nranks)
        return true;
    for (struct search search = {.most_visited = 2 * nranks}; id < newest;) {
        if (may_descend(&search, ++id))
            return true;
    }
    return false;
}
