#include "launcher/batch/task_numbers.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/util/alloc.h"

enum { MAX_TRIES = 4096 };

/* It never listens, so nobody can connect. A long pool is known by its beginning. */
static bool hold(int fd, const char *pool, size_t ticket)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "pin-task-%u-%zu-%s", getuid(),
             ticket, pool);
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool has_since(const struct task_numbers *taken, size_t first, size_t number)
{
    for (size_t i = first; i < taken->count; i++) {
        if (taken->items[i].number == number)
            return true;
    }
    return false;
}

/* Each number has many tickets, `ntasks` apart, for when there are more ranks than tasks. */
static struct task_number take_next(const struct task_numbers *taken, const char *pool,
                                    size_t ntasks)
{
    size_t round = taken->count - taken->count % ntasks;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (size_t ticket = round; fd >= 0 && ticket < round + MAX_TRIES; ticket++) {
        if (!has_since(taken, round, ticket % ntasks) && hold(fd, pool, ticket))
            return (struct task_number){ticket % ntasks, fd};
    }
    pin_close(&fd);
    return (struct task_number){taken->count % ntasks, -1};
}

size_t task_numbers_take(struct task_numbers *taken, const char *pool, size_t ntasks,
                         size_t local_rank)
{
    while (taken->count <= local_rank) {
        struct task_number next = take_next(taken, pool, ntasks);
        taken->items = xgrow(taken->items, taken->count, sizeof *taken->items);
        taken->items[taken->count++] = next;
    }
    return taken->items[local_rank].number % ntasks;
}

void task_numbers_release(struct task_numbers *taken)
{
    for (size_t i = 0; i < taken->count; i++)
        pin_close(&taken->items[i].socket);
    free(taken->items);
    *taken = (struct task_numbers){0};
}
