#include "libpin/sys/env.h"

#include <string.h>

#include "libpin/sys/base.h"

const char *pin_env_get(char *const env[], const char *name)
{
    size_t length = strlen(name);
    for (; env && *env; env++) {
        if (strncmp(*env, name, length) == 0 && (*env)[length] == '=')
            return *env + length + 1;
    }
    return NULL;
}

const char *pin_env_first(char *const env[], const char *const names[], size_t count)
{
    const char *value = NULL;
    for (size_t i = 0; !value && i < count; i++)
        value = pin_env_get(env, names[i]);
    return value;
}

bool pin_env_is_of_batch_job(char *const env[])
{
    static const char *const names[] = {"PBS_JOBID", "SLURM_JOB_ID", "SGE_JOB_SPOOL_DIR",
                                        "LSB_JOBID", "FLUX_URI"};
    return pin_env_first(env, names, PIN_COUNT(names));
}

const char *pin_next_item(const char *item)
{
    const char *comma = strchr(item, ',');
    return comma ? comma + 1 : NULL;
}
