#include "launcher/fabric/kvs.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/alloc.h"
#include "launcher/util/exit.h"

/* In hexadecimal, with its key, a piece still fits the shortest line that servers take. */
enum { PIECE = 256, LINE = 1024 };

_Noreturn static void fail(const char *reason)
{
    fprintf(stderr, "pinrun: fabric probe: %s\n", reason);
    exit(EXIT_LAUNCHER);
}

/* Returns the value of `field` (such as " value=") in the reply, or NULL if no field is wanted.
 * The caller frees it. */
PIN_PRINTF(3, 4)
static char *ask(const struct kvs *kvs, const char *field, const char *format, ...)
{
    char reply[LINE];
    va_list args;
    va_start(args, format);
    int written = vdprintf(fileno(kvs->replies), format, args);
    va_end(args);
    if (written < 0 || !fgets(reply, sizeof reply, kvs->replies))
        fail("the launcher is gone");
    reply[strcspn(reply, "\n")] = '\0';

    const char *status = strstr(reply, " rc=");
    const char *value = field ? strstr(reply, field) : reply;
    if (!value || (status && status[strlen(" rc=")] != '0'))
        fail(pin_make_printable(reply));
    if (!field)
        return NULL;
    value += strlen(field);
    return must(strndup(value, strcspn(value, " ")));
}

static size_t setting(const char *name)
{
    const char *text = getenv(name);
    if (!text)
        fail("it is not run by hand, but by pinrun --check-fabric");
    return strtoul(text, NULL, 10);
}

void kvs_open(struct kvs *kvs)
{
    kvs->rank = setting("PMI_RANK");
    kvs->size = setting("PMI_SIZE");
    kvs->replies = fdopen((int)setting("PMI_FD"), "r");
    if (!kvs->replies || kvs->rank >= kvs->size)
        fail("PMI_FD, PMI_RANK and PMI_SIZE do not describe a job");
    ask(kvs, NULL, "cmd=init pmi_version=1 pmi_subversion=1\n");
    kvs->name = ask(kvs, " kvsname=", "cmd=get_my_kvsname\n");
}

void kvs_close(struct kvs *kvs)
{
    ask(kvs, NULL, "cmd=finalize\n");
    fclose(kvs->replies);
    free(kvs->name);
}

void kvs_put(const struct kvs *kvs, const char *key, const void *record, size_t size)
{
    const unsigned char *bytes = record;
    for (size_t start = 0; start < size; start += PIECE) {
        char text[2 * PIECE + 1];
        for (size_t i = 0; i < MIN(PIECE, size - start); i++)
            sprintf(&text[2 * i], "%02x", bytes[start + i]);
        ask(kvs, NULL, "cmd=put kvsname=%s key=%s-%zu-%zu value=%s\n", kvs->name, key, kvs->rank,
            start, text);
    }
}

void kvs_get(const struct kvs *kvs, const char *key, size_t rank, void *record, size_t size)
{
    unsigned char *bytes = record;
    for (size_t start = 0; start < size; start += PIECE) {
        size_t length = MIN(PIECE, size - start);
        char *text =
            ask(kvs, " value=", "cmd=get kvsname=%s key=%s-%zu-%zu\n", kvs->name, key, rank, start);
        if (strlen(text) != 2 * length)
            fail("the hosts run different builds of Pin");
        for (size_t i = 0; i < length; i++) {
            char digits[] = {text[2 * i], text[2 * i + 1], '\0'};
            bytes[start + i] = (unsigned char)strtoul(digits, NULL, 16);
        }
        free(text);
    }
}

void kvs_barrier(const struct kvs *kvs)
{
    ask(kvs, NULL, "cmd=barrier_in\n");
}
