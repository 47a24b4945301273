/* What the status shows of a job only to its owner and root: {name, arguments, directory}. */
#pragma once

#include "libpin/sys/json.h"

/* A copy that is printable and of bounded size, or NULL if memory ran out. Arguments that do not
 * fit are replaced by "...". */
json_object *pin_details_copy(json_object *details);
