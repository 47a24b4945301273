/* libpin: claim CPU cores, memory and GPUs from the node's pinning daemon. See libpin(3). */
#ifndef PIN_H
#define PIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIN_API __attribute__((visibility("default")))

/* Later releases may add values. */
enum pin_status {
    PIN_OK,
    PIN_INVALID,     /* the request or a setting is wrong; asking again will not help */
    PIN_FULL,        /* too few cores or GPUs, or too little memory, are free */
    PIN_UNREACHABLE, /* no daemon could be started, or it does not answer */
    PIN_SYSTEM,      /* the operating system refused something */
};

/* Filled by a call that fails. The text names the cause and, where there is one, the cure. */
struct pin_error {
    enum pin_status code;
    char text[508];
};

enum pin_flags {
    PIN_WAIT = 1, /* wait instead of failing with PIN_FULL */
};

typedef struct pin_claim pin_claim_t;

/* Each call that can fail returns NULL or -1 and fills *err, which may be NULL. */

/* Claims whole cores among those the calling thread may run on, starting the daemon if need be.
 * They come back at pin_release(), or however the process ends. */
PIN_API pin_claim_t *pin_claim(unsigned ncores, unsigned flags, struct pin_error *err);

/* The same, together with `memory` bytes for the whole process and `ngpus` GPUs. Each may be 0. */
PIN_API pin_claim_t *pin_claim_with(unsigned ncores, uint64_t memory, unsigned ngpus,
                                    unsigned flags, struct pin_error *err);

/* The claimed CPUs in the kernel's list form ("0-3,8"). The claim owns the string. */
PIN_API const char *pin_cpus(const pin_claim_t *claim);

/* Binds the calling thread, and so the threads and processes that it goes on to start. For a claim
 * with GPUs it also sets the variables that show their runtime only those, as setenv() does. */
PIN_API int pin_bind(pin_claim_t *claim, struct pin_error *err);

/* Gives the cores back. A calling thread that is bound to them regains its earlier mask, and
 * the environment its earlier variables. Accepts NULL. */
PIN_API void pin_release(pin_claim_t *claim);

/* Who holds what, as the JSON of `pinctl status --json`. The caller frees it with free(). */
PIN_API char *pin_status_json(struct pin_error *err);

#ifdef __cplusplus
}
#endif

#endif
