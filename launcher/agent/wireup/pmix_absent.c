/* Takes the place of pmix/ in a build without PMIx 4. Ranks are still offered its port, or Open MPI
 * would run each as a job of its own; the first that calls ends the job with this message. */
#include "launcher/agent/wireup/pmix/pmix.h"

int pmix_start(const struct pmix_config *config, struct pin_error *err)
{
    (void)config;
    return pin_fail(err, PIN_SYSTEM,
                    "the program needs PMIx, but Pin was built without PMIx 4; use Open MPI's own "
                    "launcher under 'pinctl run', or build Pin again as pin-install(7) says");
}

int pmix_client_identify(char *bytes, size_t length) /* NOLINT(readability-non-const-parameter) */
{
    (void)bytes, (void)length;
    return -1;
}

void pmix_client_closed(size_t local_rank)
{
    (void)local_rank;
}

void pmix_catch_up(void)
{
}

void pmix_receive(const char *tag, const struct frame *frame)
{
    (void)tag, (void)frame;
}
