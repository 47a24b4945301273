#include "launcher/batch/tasks.h"

#include <string.h>

#include "launcher/batch/batch.h"
#include "launcher/reach/step.h"

static const char *const of_this_host[] = {"*_VISIBLE_DEVICES",
                                           "ZE_AFFINITY_MASK",
                                           "GPU_DEVICE_ORDINAL",
                                           "LSB_BIND_*",
                                           "HOST",
                                           "HOSTNAME",
                                           "SSH_*",
                                           "XDG_RUNTIME_DIR",
                                           "XDG_SESSION_*"};

struct strings tasks_env(void)
{
    struct strings env = env_copy_own();
    for (size_t i = 0; i < PIN_COUNT(of_this_host); i++)
        env_unset(&env, of_this_host[i]);
    return env;
}

long tasks_find_host(const struct strings *names, const char *host)
{
    long found = -1;
    for (size_t i = 0; i < names->count; i++) {
        if (strcasecmp(names->items[i], host) == 0)
            return (long)i;
        if (found < 0 && host_is_alias(names->items[i], host))
            found = (long)i;
    }
    return found;
}

bool tasks_lack_host(const struct strings *hosts, const struct strings *env)
{
    struct host_names known = {0};
    struct host_list list = {0};
    bool are_read = false, lacks = false;
    for (size_t i = 0; i < hosts->count && !lacks; i++) {
        if (host_is_here(hosts->items[i]))
            continue;
        if (!are_read)
            batch_read_hosts(&list, &known, env, &(struct pin_error){0});
        are_read = true;
        lacks = tasks_find_host(&known.names, hosts->items[i]) < 0;
    }
    host_list_clear(&list);
    host_names_clear(&known);
    return lacks;
}

char *tasks_join(const struct strings *words, const char *separator)
{
    struct evbuffer *text = must(evbuffer_new());
    for (size_t i = 0; i < words->count; i++)
        evbuffer_add_printf(text, "%s%s", i ? separator : "", words->items[i]);
    char *joined = must(strndup(buffer_bytes(text), evbuffer_get_length(text)));
    evbuffer_free(text);
    return joined;
}
