/* A sweep's values, one at a time, so that memory use does not grow with their number. */
#pragma once

#include "launcher/job/task.h"
#include "launcher/util/line_reader.h"
#include "launcher/util/loop.h"

/* A value has to fit into an argument, of which Linux takes 128 KiB. */
enum { VALUES_MOST = 100000000, VALUES_LONGEST = 65536 };

struct values {
    const char *name; /* for messages */
    size_t count;     /* so far */

    /* A range. */
    int64_t first, step;
    size_t length;
    int width; /* to pad with zeros to */

    /* A list. */
    struct line_reader reader; /* its fd is -1 for a range */
    off_t origin;              /* -1 if it can be read only once */
};

enum values_result { VALUES_FAILED = -1, VALUES_NEXT, VALUES_PENDING, VALUES_END };

/* `source` is as typed after --sweep, and is borrowed. The caller closes them whatever the result.
 */
int values_open(struct values *values, const char *source, struct pin_error *err);
void values_close(struct values *values);

/* With VALUES_NEXT, the caller clears *task. A pipe gives VALUES_PENDING until values_read() has
 * more.
 */
enum values_result values_next(struct values *values, struct task *task, struct pin_error *err);

/* Call it when values->reader.fd is readable. */
int values_read(struct values *values, struct pin_error *err);

bool values_can_rewind(const struct values *values);
void values_rewind(struct values *values);
