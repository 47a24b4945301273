#include "launcher/fabric/transfer.h"

#include <sched.h>
#include <time.h>

/* Trips that are timed, after the one that is checked. */
enum { SMALLEST_TRIPS = 100, LARGEST_TRIPS = 3 };

/* One failure brings others, and its cause may be the last to arrive. */
enum { LATE_ERRORS_MS = 200 };

struct transfer {
    const struct endpoint *endpoint;
    struct outcome *outcomes[NSIDES]; /* NULL for a side that is on another host */
    bool completed[NSIDES][NOPERATIONS];
    uint32_t received[NSIDES];
    uint32_t size;
    bool failed;
};

static uint64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Keeps a side's first failure, unless that was only work being cancelled. */
static void fail(struct transfer *transfer, enum side side, struct outcome failure)
{
    struct outcome *outcome = transfer->outcomes[side];
    failure.size = transfer->size;
    if (outcome->ending == END_PASSED ||
        (outcome->ending == END_COMPLETION && outcome->detail == IBV_WC_WR_FLUSH_ERR))
        *outcome = failure;
    transfer->failed = true;
}

static void take_completion(struct transfer *transfer)
{
    struct ibv_wc completion;
    if (ibv_poll_cq(transfer->endpoint->completions, 1, &completion) < 1) {
        sched_yield();
        return;
    }
    enum side side = (enum side)(completion.wr_id / NOPERATIONS);
    enum operation operation = (enum operation)(completion.wr_id % NOPERATIONS);
    if (!transfer->outcomes[side])
        return; /* from this host's other link, which failed earlier */
    if (completion.status != IBV_WC_SUCCESS) {
        fail(transfer, side,
             (struct outcome){.ending = END_COMPLETION,
                              .detail = completion.status,
                              .vendor_error = completion.vendor_err,
                              .sending = operation == SEND});
        return;
    }
    transfer->completed[side][operation] = true;
    if (operation == RECEIVE)
        transfer->received[side] = completion.byte_len;
}

/* This and the other steps of a trip do nothing once the transfer has failed. */
static void await(struct transfer *transfer, enum side side, enum operation operation)
{
    int64_t deadline = pin_now() + MESSAGE_DEADLINE_S * 1000;
    while (!transfer->completed[side][operation] && !transfer->failed) {
        if (pin_now() > deadline)
            fail(transfer, side,
                 (struct outcome){.ending = END_STALLED, .sending = operation == SEND});
        take_completion(transfer);
    }
    transfer->completed[side][operation] = false;
}

static void post(struct transfer *transfer, enum side side, enum operation operation)
{
    if (transfer->failed)
        return;
    uint32_t size = operation == SEND ? transfer->size : LARGEST_MESSAGE;
    uint32_t error = (uint32_t)endpoint_post(transfer->endpoint, side, operation, size);
    if (error)
        fail(transfer, side, (struct outcome){END_REFUSED, error, .sending = operation == SEND});
}

/* Differs with sender, size and position, so that stale or misplaced data shows. */
static uint8_t pattern(enum side sender, uint32_t size, uint32_t offset)
{
    uint32_t mixed = (2 * (size + offset) + sender) * 2654435761U;
    return (uint8_t)((mixed ^ mixed >> 15) * 2246822519U >> 24);
}

static void fill(const struct transfer *transfer, enum side side)
{
    uint8_t *buffer = transfer->endpoint->buffers[side][SEND];
    for (uint32_t offset = 0; offset < transfer->size; offset++)
        buffer[offset] = pattern(side, transfer->size, offset);
}

/* Takes a message, and makes ready for the next. */
static void receive(struct transfer *transfer, enum side side, bool checked)
{
    await(transfer, side, RECEIVE);
    if (transfer->failed)
        return;
    const uint8_t *buffer = transfer->endpoint->buffers[side][RECEIVE];
    uint32_t size = transfer->size, length = MIN(size, transfer->received[side]);
    uint32_t good = checked ? 0 : length;
    while (good < length && buffer[good] == pattern(!side, size, good))
        good++;
    if (good < size || transfer->received[side] != size)
        fail(transfer, side, (struct outcome){.ending = END_CORRUPT, .detail = good});
    post(transfer, side, RECEIVE);
}

static void make_trip(struct transfer *transfer, bool checked)
{
    if (transfer->outcomes[CALLER])
        post(transfer, CALLER, SEND);
    if (transfer->outcomes[ECHO]) {
        receive(transfer, ECHO, checked);
        post(transfer, ECHO, SEND);
        await(transfer, ECHO, SEND);
    }
    if (transfer->outcomes[CALLER]) {
        await(transfer, CALLER, SEND);
        receive(transfer, CALLER, checked);
    }
}

static uint64_t best_trip(struct transfer *transfer, unsigned trips)
{
    uint64_t best = UINT64_MAX;
    for (unsigned i = 0; i < trips && !transfer->failed; i++) {
        uint64_t start = nanoseconds();
        make_trip(transfer, false);
        uint64_t taken = nanoseconds() - start;
        best = MIN(best, taken);
    }
    return best;
}

void transfer_run(const struct endpoint *endpoint, struct outcome *caller, struct outcome *echo)
{
    struct transfer transfer = {.endpoint = endpoint, .outcomes = {caller, echo}};
    uint64_t smallest_trip = 0, largest_trip = 0;
    for (uint32_t size = 1; size <= LARGEST_MESSAGE && !transfer.failed; size *= 2) {
        transfer.size = size;
        for (enum side side = 0; side < NSIDES; side++) {
            if (transfer.outcomes[side])
                fill(&transfer, side);
        }
        make_trip(&transfer, true);
        if (size == 1)
            smallest_trip = best_trip(&transfer, SMALLEST_TRIPS);
        else if (size == LARGEST_MESSAGE)
            largest_trip = best_trip(&transfer, LARGEST_TRIPS);
    }
    for (int64_t end = pin_now() + LATE_ERRORS_MS; transfer.failed && pin_now() < end;)
        take_completion(&transfer);
    if (caller) {
        caller->smallest_trip = smallest_trip;
        caller->largest_trip = largest_trip;
    }
}
