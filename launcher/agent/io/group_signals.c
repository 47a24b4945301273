#include "launcher/agent/io/group_signals.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/util/alloc.h"

/* The head may merge two signals into one, so a count that nobody has asked for expires. */
enum { EXPIRY_MS = 2000, ANSWER_MS = 1000 };

struct tally {
    unsigned count;
    int64_t last;
};

struct tallies {
    struct tally sent[NSIG], typed[NSIG];
};

static struct tally *current(struct tally *tally)
{
    if (pin_now() - tally->last > EXPIRY_MS)
        tally->count = 0;
    return tally;
}

static void count_signals(struct tallies *tallies, int signals)
{
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;) {
        bool is_key = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP;
        struct tally *tally = current(&(is_key ? tallies->typed : tallies->sent)[info.ssi_signo]);
        *tally = (struct tally){tally->count + 1, pin_now()};
    }
}

static bool answer(struct tallies *tallies, const struct group_query *query)
{
    struct tally *tally = current(&tallies->sent[query->signal]);
    if (tally->count == 0 && query->includes_keys)
        tally = current(&tallies->typed[query->signal]);
    if (tally->count == 0)
        return false;
    tally->count -= query->consumes;
    return true;
}

/* Linux signals the newest member of a group first, so this one has a signal before the head. */
void group_signals_serve(int socket)
{
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_NONBLOCK);
    struct pollfd watched[] = {{.fd = socket, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    struct tallies tallies = {0};
    while (poll(watched, PIN_COUNT(watched), -1) > 0 || errno == EINTR) {
        count_signals(&tallies, signals);
        if (!watched[0].revents)
            continue;
        struct group_query query;
        if (read(socket, &query, sizeof query) != sizeof query)
            return;
        send(socket, &(bool){answer(&tallies, &query)}, sizeof(bool), MSG_NOSIGNAL);
    }
}

int group_signals_ask(int socket, struct group_query query)
{
    if (query.signal >= NSIG || send(socket, &query, sizeof query, MSG_NOSIGNAL) < 0)
        return -1;
    int ready;
    do
        ready = poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, ANSWER_MS);
    while (ready < 0 && errno == EINTR);
    bool has_got;
    return ready > 0 && read(socket, &has_got, sizeof has_got) > 0 ? has_got : -1;
}
