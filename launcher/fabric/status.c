#include "launcher/fabric/status.h"

#include <infiniband/verbs.h>

#include "libpin/sys/base.h"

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

const struct status_words *status_in_words(uint32_t status)
{
    static const struct status_words unknown = {"unknown error",
                                                "this release of Pin has no words for it", driver};
    return status < PIN_COUNT(statuses) && statuses[status].name ? &statuses[status] : &unknown;
}
