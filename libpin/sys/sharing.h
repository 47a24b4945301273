/* What ranks on one host need to pass messages: room in /dev/shm, and the right to read each
 * other's memory, which Linux calls cross memory attach (CMA). */
#pragma once

#include "libpin/sys/base.h"

struct pin_shm {
    int64_t total, available; /* bytes; both 0 if it has no limit, or is not there */
};

/* This is what a container gets by default. Libraries take 2 to 30 MiB a rank. */
enum { PIN_SCANT_SHM = 64 << 20 };

struct pin_shm pin_shm_read(const char *folder);
bool pin_shm_is_scant(struct pin_shm shm);
bool pin_shm_is_full(struct pin_shm shm);

enum pin_cma_ban {
    PIN_CMA_ALLOWED,
    PIN_CMA_YAMA,
    PIN_CMA_SECCOMP,
    PIN_CMA_OTHER,
    PIN_CMA_NAMESPACES, /* between ranks; no probe finds it */
};

/* Tries it in a child, which it waits for. */
enum pin_cma_ban pin_cma_probe(void);

int pin_yama_scope(void); /* 0 without Yama */

extern const struct pin_cma_words {
    const char *reason, *cure;
} pin_cma_words[];

/* The variables under which MPI libraries copy through /dev/shm instead. */
#define PIN_WITHOUT_CMA                                                         \
    "export UCX_TLS=^cma UCX_POSIX_USE_PROC_LINK=n MPIR_CVAR_CH4_CMA_ENABLE=0 " \
    "MV2_SMP_USE_CMA=0 FI_SHM_DISABLE_CMA=1 OMPI_MCA_smsc=^cma "                \
    "OMPI_MCA_btl_vader_single_copy_mechanism=none"
