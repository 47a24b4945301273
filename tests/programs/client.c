/* Calls libpin's public interface, and nothing else of it, as the arguments say:
 *   claim=N, wait=N   claim cores, without or with PIN_WAIT, and print their CPUs
 *   memory=MIB, gpus=N   ask for these too in later claims
 *   env=NAME          print a variable, or "unset"
 *   bind, release     on that claim
 *   mask, status      print the kernel's mask; the daemon's status
 *   pause             until a signal comes
 * A failure prints its text on stderr, and its code becomes the exit status. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/include/pin.h"

static pin_claim_t *claim;
/* An earlier claim is held to the end, and must not look like a leak. */
static pin_claim_t *volatile earlier[8];
static size_t nearlier;
static uint64_t memory;
static unsigned ngpus;

static int take(const char *count, unsigned flags, struct pin_error *err)
{
    earlier[nearlier++ % 8] = claim;
    unsigned ncores = (unsigned)strtoul(count, NULL, 10);
    claim = memory || ngpus ? pin_claim_with(ncores, memory, ngpus, flags, err)
                            : pin_claim(ncores, flags, err);
    return claim ? puts(pin_cpus(claim)) : -1;
}

static int print_mask(void)
{
    char line[4096], cpus[4096] = "";
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        return -1;
    while (fgets(line, sizeof line, status))
        sscanf(line, "Cpus_allowed_list: %4095s", cpus);
    fclose(status);
    return puts(cpus);
}

static int print_status(struct pin_error *err)
{
    char *json = pin_status_json(err);
    int result = json ? puts(json) : -1;
    free(json);
    return result;
}

static int step(const char *word, struct pin_error *err)
{
    if (strncmp(word, "claim=", 6) == 0)
        return take(word + 6, 0, err);
    if (strncmp(word, "wait=", 5) == 0)
        return take(word + 5, PIN_WAIT, err);
    if (strncmp(word, "memory=", 7) == 0) {
        memory = strtoull(word + 7, NULL, 10) << 20;
        return 0;
    }
    if (strncmp(word, "gpus=", 5) == 0) {
        ngpus = (unsigned)strtoul(word + 5, NULL, 10);
        return 0;
    }
    if (strncmp(word, "env=", 4) == 0)
        return puts(getenv(word + 4) ?: "unset");
    if (strcmp(word, "bind") == 0)
        return pin_bind(claim, err);
    if (strcmp(word, "mask") == 0)
        return print_mask();
    if (strcmp(word, "status") == 0)
        return print_status(err);
    if (strcmp(word, "pause") == 0)
        return pause();
    if (strcmp(word, "release") != 0)
        return -1;
    pin_release(claim);
    claim = NULL;
    return 0;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    for (int i = 1; i < argc; i++) {
        struct pin_error err = {PIN_SYSTEM, "this step failed outside libpin"};
        if (step(argv[i], &err) < 0) {
            fprintf(stderr, "%s: %s\n", argv[i], err.text);
            return (int)err.code;
        }
    }
    return 0;
}
