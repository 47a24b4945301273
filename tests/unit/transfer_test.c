/* The test of one link, on a stand-in for a card that connects a host to itself. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "launcher/fabric/transfer.h"

enum { FAULTY_SIZE = 1024 };

static enum fault { NO_FAULT, REFUSES, CORRUPTS } fault;
static uint8_t buffers[NSIDES][NOPERATIONS][LARGEST_MESSAGE];
static struct ibv_wc completions[8];
static size_t ncompletions, nfaulty_sends;
static struct outcome caller, echo;

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)pair, (void)refused;
    size_t from = request->wr_id / NOPERATIONS, to = !from;
    uint32_t size = request->sg_list->length;
    nfaulty_sends += size >= FAULTY_SIZE;
    if (size == FAULTY_SIZE && fault == REFUSES)
        return EINVAL;
    memcpy(buffers[to][RECEIVE], buffers[from][SEND], size);
    if (size == FAULTY_SIZE && fault == CORRUPTS)
        buffers[to][RECEIVE][7] ^= 1;
    completions[ncompletions++] = (struct ibv_wc){.wr_id = request->wr_id};
    completions[ncompletions++] =
        (struct ibv_wc){.wr_id = to * NOPERATIONS + RECEIVE, .byte_len = size};
    return 0;
}

static int post_recv(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void)pair, (void)request, (void)refused;
    return 0;
}

static int poll_cq(struct ibv_cq *queue, int count, struct ibv_wc *completion)
{
    (void)queue, (void)count;
    if (ncompletions == 0)
        return 0;
    *completion = completions[--ncompletions];
    return 1;
}

static void run_with(enum fault chosen)
{
    struct ibv_context card = {
        .ops = {.post_send = post_send, .post_recv = post_recv, .poll_cq = poll_cq}};
    struct ibv_qp pair = {.context = &card};
    struct endpoint endpoint = {.completions = &(struct ibv_cq){.context = &card},
                                .queue_pairs = {&pair, &pair},
                                .region = &(struct ibv_mr){0},
                                .buffers = buffers};
    fault = chosen;
    ncompletions = nfaulty_sends = 0;
    caller = echo = (struct outcome){0};
    transfer_run(&endpoint, &caller, &echo);
}

static void a_good_link_passes_and_is_timed(void **state)
{
    (void)state;
    run_with(NO_FAULT);
    assert_int_equal(caller.ending, END_PASSED);
    assert_int_equal(echo.ending, END_PASSED);
    assert_in_range(caller.largest_trip, 1, UINT64_MAX - 1);
}

static void a_refused_send_ends_the_transfer(void **state)
{
    (void)state;
    run_with(REFUSES);
    assert_int_equal(caller.ending, END_REFUSED);
    assert_int_equal(caller.detail, EINVAL);
    assert_int_equal(caller.size, FAULTY_SIZE);
    assert_int_equal(echo.ending, END_PASSED);
    assert_int_equal(nfaulty_sends, 1);
}

static void a_wrong_byte_is_found_and_not_echoed(void **state)
{
    (void)state;
    run_with(CORRUPTS);
    assert_int_equal(echo.ending, END_CORRUPT);
    assert_int_equal(echo.detail, 7);
    assert_int_equal(caller.ending, END_PASSED);
    assert_int_equal(nfaulty_sends, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_good_link_passes_and_is_timed),
        cmocka_unit_test(a_refused_send_ends_the_transfer),
        cmocka_unit_test(a_wrong_byte_is_found_and_not_echoed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
