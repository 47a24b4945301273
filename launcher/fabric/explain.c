#include "launcher/fabric/explain.h"

#include <infiniband/verbs.h>
#include <string.h>

struct status_words {
    const char *name; /* as MPI libraries print it */
    const char *meaning;
    const char *advice; /* what to look at */
};

static const char lengths[] =
    "the MTU on both hosts and in the MPI library's settings; after a change of cards, also "
    "whether card model, firmware and libraries are the same on both, since libraries size their "
    "buffers by the card";
static const char driver[] =
    "the kernel's log (dmesg), and whether firmware, driver and libibverbs belong together";
static const char mapping[] =
    "the kernel's log (dmesg) for faults of the IOMMU, and the limit on locked memory";
static const char path[] = "cables and switch ports with their error counters, the MTU of every "
                           "hop, and on Ethernet firewalls (UDP port 4791) and flow control";
static const char peer[] = "what the other host saw, and its kernel's log (dmesg)";
static const char unused[] = "the card complains of a service that was not asked for";

static const struct status_words statuses[] = {
    [IBV_WC_LOC_LEN_ERR] = {"local length error",
                            "the message was longer than the buffer or the port allows", lengths},
    [IBV_WC_LOC_QP_OP_ERR] = {"local QP operation error",
                              "the request did not fit the connection or its buffer", lengths},
    [IBV_WC_LOC_EEC_OP_ERR] = {"local EE context operation error", unused, driver},
    [IBV_WC_LOC_PROT_ERR] = {"local protection error", "the card could not reach the buffer",
                             mapping},
    [IBV_WC_WR_FLUSH_ERR] = {"work request flushed",
                             "the connection had broken, and its work was cancelled",
                             "whether a path MTU is set above a port's own, whether a port went "
                             "down, and the kernel's log (dmesg)"},
    [IBV_WC_MW_BIND_ERR] = {"memory window bind error", unused, driver},
    [IBV_WC_BAD_RESP_ERR] = {"bad response error", "the other card's answer made no sense", driver},
    [IBV_WC_LOC_ACCESS_ERR] = {"local access error", "the card was not allowed into the buffer",
                               mapping},
    [IBV_WC_REM_INV_REQ_ERR] = {"remote invalid request error",
                                "the receiver rejected a packet or the message for its length",
                                lengths},
    [IBV_WC_REM_ACCESS_ERR] = {"remote access error", "the receiver could not reach its buffer",
                               mapping},
    [IBV_WC_REM_OP_ERR] = {"remote operation error", "the receiver could not take the message",
                           peer},
    [IBV_WC_RETRY_EXC_ERR] = {"transport retry counter exceeded",
                              "packets or their acknowledgements were lost again and again", path},
    [IBV_WC_RNR_RETRY_EXC_ERR] = {"RNR retry counter exceeded",
                                  "the receiver never had a buffer ready", peer},
    [IBV_WC_LOC_RDD_VIOL_ERR] = {"local RDD violation error", unused, driver},
    [IBV_WC_REM_INV_RD_REQ_ERR] = {"remote invalid RD request", unused, driver},
    [IBV_WC_REM_ABORT_ERR] = {"aborted error", "the other card gave the transfer up", peer},
    [IBV_WC_INV_EECN_ERR] = {"invalid EE context number", unused, driver},
    [IBV_WC_INV_EEC_STATE_ERR] = {"invalid EE context state", unused, driver},
    [IBV_WC_FATAL_ERR] = {"fatal error", "the card has stopped working",
                          "the kernel's log (dmesg), and the card's seating and temperature"},
    [IBV_WC_RESP_TIMEOUT_ERR] = {"response timeout error", "no answer came in time", path},
    [IBV_WC_GENERAL_ERR] = {"general error", "the driver does not say what went wrong", driver},
    [IBV_WC_TM_ERR] = {"tag matching error", unused, driver},
    [IBV_WC_TM_RNDV_INCOMPLETE] = {"tag matching rendezvous incomplete", unused, driver},
};

/* Has words for every failing status, even one that is not known yet. */
static const struct status_words *status_in_words(uint32_t status)
{
    static const struct status_words unknown = {"unknown error",
                                                "this release of Pin has no words for it", driver};
    static const struct status_words untold = {
        "a message failed", "libfabric prints the status only with FI_LOG_LEVEL=warn", path};
    if (status == STATUS_UNTOLD)
        return &untold;
    return status < PIN_COUNT(statuses) && statuses[status].name ? &statuses[status] : &unknown;
}

uint32_t status_named(const char *text)
{
    for (uint32_t status = 0; status < PIN_COUNT(statuses); status++) {
        if (statuses[status].name && strcasestr(text, statuses[status].name))
            return status;
    }
    return IBV_WC_SUCCESS;
}

int outcome_significance(const struct outcome *outcome)
{
    switch (outcome->ending) {
    case END_PASSED:
        return 0;
    case END_STALLED:
        return outcome->sending ? 2 : 1;
    case END_COMPLETION:
        if (outcome->detail == IBV_WC_WR_FLUSH_ERR || outcome->detail == STATUS_UNTOLD)
            return 3;
        return outcome->sending ? 4 : 5;
    default:
        return 6;
    }
}

static enum side side_with_cause(const struct link_record *link)
{
    const struct outcome *caller = &link->outcomes[CALLER], *echo = &link->outcomes[ECHO];
    if (outcome_significance(caller) != outcome_significance(echo))
        return outcome_significance(caller) > outcome_significance(echo) ? CALLER : ECHO;
    /* The earlier failure caused the later, and at each size the echo receives first. */
    return caller->size < echo->size ? CALLER : ECHO;
}

/* The caller's next message can fail while the echo still waits for its last reply to complete. */
uint32_t link_failing_size(const struct link_record *link)
{
    const struct outcome *cause = &link->outcomes[side_with_cause(link)];
    bool failed_to_receive = cause->ending == END_COMPLETION && !cause->sending;
    return failed_to_receive ? MAX(cause->size, link->outcomes[CALLER].size) : cause->size;
}

void outcome_print(FILE *out, const char *host, const struct outcome *outcome)
{
    const struct status_words *words = status_in_words(outcome->detail);
    if (outcome->ending == END_PASSED)
        return;
    fprintf(out, "  %s", host);
    if (outcome->size)
        fputs(outcome->sending ? ", sending" : ", receiving", out);
    if (outcome->ending == END_REFUSED)
        fprintf(out, ": the driver refused: %s\n", strerror((int)outcome->detail));
    else if (outcome->ending == END_STALLED)
        fprintf(out, ": stalled; nothing came for %d s\n", MESSAGE_DEADLINE_S);
    else if (outcome->ending == END_CORRUPT)
        fprintf(out, ": no error was signalled, but the data is wrong from byte %u\n",
                outcome->detail);
    else if (outcome->detail == STATUS_UNTOLD)
        fprintf(out, ": %s: %s\n", words->name, words->meaning);
    else
        fprintf(out, ": %s (status %u, vendor code %#x): %s\n", words->name, outcome->detail,
                outcome->vendor_error, words->meaning);
}

const char *outcome_advice(const struct outcome *outcome)
{
    switch (outcome->ending) {
    case END_REFUSED:
        return outcome->size ? status_in_words(IBV_WC_GENERAL_ERR)->advice
                             : "whether both ports are on one network; on Ethernet, whether ping "
                               "passes between their addresses, and UCX_IB_GID_INDEX";
    case END_STALLED:
        return status_in_words(IBV_WC_RETRY_EXC_ERR)->advice;
    case END_CORRUPT:
        return "both hosts' memory and PCI errors (dmesg), and the cards and their firmware; "
               "distrust results computed over this link";
    default:
        return status_in_words(outcome->detail)->advice;
    }
}

static void print_mtus(FILE *out, const struct link_record *link)
{
    const struct host_record *caller = link->hosts[CALLER], *echo = link->hosts[ECHO];
    uint32_t there = path_mtu(caller, echo), back = path_mtu(echo, caller);
    uint32_t carried = MIN(caller->port_mtu, echo->port_mtu);
    if (there != back)
        fprintf(out, "  The path MTU is %u on %s but %u on %s: unset UCX_IB_PATH_MTU.\n", there,
                caller->name, back, echo->name);
    else if (there > carried)
        fprintf(out, "  The path MTU is %u, but a port's MTU is %u: unset UCX_IB_PATH_MTU.\n",
                there, carried);
}

void link_explain(FILE *out, const struct link_record *link)
{
    enum side side = side_with_cause(link);
    const struct outcome *cause = &link->outcomes[side];
    enum side sender = cause->sending ? side : !side;
    uint32_t size = link_failing_size(link);
    if (size == 0)
        fprintf(out, "Fault: %s cannot connect to %s.\n", link->hosts[side]->name,
                link->hosts[!side]->name);
    else
        fprintf(out, "Fault: messages from %s to %s fail at %s%s.\n", link->hosts[sender]->name,
                link->hosts[!sender]->name, pin_size_text(size).text,
                size > 1 ? "; smaller ones pass" : "");
    outcome_print(out, link->hosts[side]->name, cause);
    if (outcome_significance(&link->outcomes[!side]) > 1)
        outcome_print(out, link->hosts[!side]->name, &link->outcomes[!side]);
    print_mtus(out, link);
    fprintf(out, "  Look at %s.\n", outcome_advice(cause));
}
