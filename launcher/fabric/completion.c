#include "launcher/fabric/completion.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/fabric/explain.h"
#include "launcher/util/value.h"

/* What follows the mark in the text, or NULL. */
static const char *after(const char *text, const char *mark)
{
    const char *found = strcasestr(text, mark);
    return found ? found + strlen(mark) : NULL;
}

/* 0 if there is none. */
static uint32_t number_after(const char *text, const char *mark, int base)
{
    return (uint32_t)strtoul(after(text, mark) ?: "", NULL, base);
}

/* Each reader takes a line, and sets the status, which stays 0 if the line is not of its kind. */
typedef void reader(const char *line, struct completion *found);

static void read_ucx_verbs(const char *line, struct completion *found)
{
    const char *words = after(line, "completion with error: ") ?: after(line, "] with error on ");
    found->outcome.detail = status_named(words ?: "");
    found->outcome.vendor_error = number_after(line, "vendor_err ", 16);
}

/* UCX drives Mellanox cards itself, and prints their own codes. */
static void read_ucx_mlx5(const char *line, struct completion *found)
{
    static const uint8_t statuses[] = {
        [0x01] = IBV_WC_LOC_LEN_ERR,    [0x02] = IBV_WC_LOC_QP_OP_ERR,
        [0x04] = IBV_WC_LOC_PROT_ERR,   [0x05] = IBV_WC_WR_FLUSH_ERR,
        [0x06] = IBV_WC_MW_BIND_ERR,    [0x10] = IBV_WC_BAD_RESP_ERR,
        [0x11] = IBV_WC_LOC_ACCESS_ERR, [0x12] = IBV_WC_REM_INV_REQ_ERR,
        [0x13] = IBV_WC_REM_ACCESS_ERR, [0x14] = IBV_WC_REM_OP_ERR,
        [0x15] = IBV_WC_RETRY_EXC_ERR,  [0x16] = IBV_WC_RNR_RETRY_EXC_ERR,
        [0x22] = IBV_WC_REM_ABORT_ERR};
    uint32_t syndrome = number_after(line, "(synd 0x", 16);
    if (syndrome == 0)
        return;
    found->outcome.detail =
        (syndrome < PIN_COUNT(statuses) ? statuses[syndrome] : 0) ?: IBV_WC_GENERAL_ERR;
    found->outcome.vendor_error = number_after(line, " vend 0x", 16);
}

static void read_openib(const char *line, struct completion *found)
{
    found->outcome.detail = number_after(after(line, "error polling ") ?: "", "status number ", 10);
    found->outcome.vendor_error = number_after(line, "vendor error ", 10);
    const char *host = after(line, " to: ") ?: "";
    snprintf(found->peer, sizeof found->peer, "%.*s", (int)strcspn(host, " "), host);
}

/* Also Intel MPI before 2019, and NCCL. */
static void read_mvapich(const char *line, struct completion *found)
{
    const char *rest = after(line, "Got completion ") ?: "";
    found->outcome.detail =
        number_after(rest, "with error ", 10) ?: number_after(rest, "with status=", 10);
    found->outcome.vendor_error =
        number_after(rest, "vendor code=", 16) ?: number_after(rest, "vendor err ", 10);
    if (after(rest, "dest rank="))
        found->peer_rank = (int)(number_after(rest, "dest rank=", 10) & INT32_MAX);
}

/* libfabric prints the status only with FI_LOG_LEVEL=warn. */
static void read_libfabric(const char *line, struct completion *found)
{
    found->outcome.detail = status_named(after(line, "prov_err: ") ?: "");
}

/* The MPICH family and Open MPI tell only that libfabric has reported a failed completion. */
static void read_over_libfabric(const char *line, struct completion *found)
{
    found->may_be_tcp = true;
    found->outcome.detail = number_after(line, "fi_cq_readerr: (provider err_code = ", 10);
    if (after(after(line, "OFI poll failed") ?: "", "Input/output error"))
        found->outcome.detail = STATUS_UNTOLD;
}

static bool read_line(const char *line, struct completion *found)
{
    static reader *const readers[] = {read_ucx_verbs, read_ucx_mlx5,  read_openib,
                                      read_mvapich,   read_libfabric, read_over_libfabric};
    for (size_t i = 0; i < PIN_COUNT(readers); i++) {
        *found = (struct completion){.outcome.ending = END_COMPLETION, .peer_rank = -1};
        readers[i](line, found);
        found->outcome.sending = after(line, "send completion") != NULL;
        found->outcome.size = found->outcome.sending || after(line, "receive completion");
        if (found->outcome.detail != IBV_WC_SUCCESS)
            return true;
    }
    return false;
}

/* UCX has it on the line after the error. On RoCE the LID means nothing. */
static void read_peer_address(const char *line, struct completion *found)
{
    const char *gid = after(line, "dgid=") ?: after(line, "dgid ");
    uint32_t lid = number_after(line, "dlid=", 10) ?: number_after(line, "rlid ", 10);
    if (gid)
        snprintf(found->peer, sizeof found->peer, "GID %.*s", (int)strcspn(gid, " ]"), gid);
    else if (lid)
        snprintf(found->peer, sizeof found->peer, "LID %u", lid);
}

bool completion_find(const char *output, struct completion *found)
{
    struct strings lines = split(output, "\n");
    *found = (struct completion){.outcome.ending = END_PASSED};
    for (size_t i = 0; i < lines.count; i++) {
        struct completion next;
        if (!read_line(lines.items[i], &next) ||
            outcome_significance(&next.outcome) <= outcome_significance(&found->outcome))
            continue;
        *found = next;
        if (i + 1 < lines.count)
            read_peer_address(lines.items[i + 1], found);
    }
    strings_clear(&lines);
    return found->outcome.ending == END_COMPLETION;
}
