#include "daemon/favour.h"

void favour_review(struct favour *favour)
{
    (void)favour;
}

void favour_end(struct favour *favour, const struct claim *claim)
{
    (void)favour, (void)claim;
}

void favour_put_daemon(json_object **daemon, const struct favour *favour)
{
    (void)favour;
    pin_json_put(daemon, "favour", pin_json_text("none"));
}

void favour_put_job(json_object **job, const struct favour *favour, const struct claim *claim)
{
    (void)favour, (void)claim;
    pin_json_put(job, "favoured", pin_json_bool(false));
}
