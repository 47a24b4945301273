/* The table of requests: who may make each, and its handler. */
#include <string.h>
#include <unistd.h>

#include "daemon/node/favour.h"
#include "daemon/node/limits.h"
#include "daemon/requests/handlers.h"

static json_object *handle_shutdown(struct call *call)
{
    call->exchange->shuts_down = true;
    return json_object_new_object();
}

static json_object *handle_started_and_favour(struct call *call)
{
    favour_review_soon(call->node->favour);
    return handle_started(call);
}

/* The process that asks is about to become a rank of the claim. */
static json_object *handle_join(struct call *call)
{
    const struct ucred *peer = &call->exchange->peer;
    struct claim *claim =
        ledger_find(&call->node->ledger, pin_get_text(call->message, "key", NULL));
    if (!claim || !claim->granted || claim->reservation || claim->uid != peer->uid) {
        pin_fail(&call->err, PIN_INVALID, "there is no such claim");
        return NULL;
    }
    if (favour_limit_memory(call->node->favour, claim, peer->pid, &call->err) < 0)
        return NULL;
    return PIN_OBJECT({"memory_cgroup", pin_json_text(claim->memory_cgroup)});
}

/* A daemon that is not the system's has no other users than its own. */
enum role { ROLE_USER = 1, ROLE_OWNER = 2, ROLE_ROOT = 4, ROLE_ANY = 7 };

static const struct handler {
    const char *name;
    unsigned roles;
    json_object *(*handle)(struct call *);
} handlers[] = {
    {"claim", ROLE_ANY, handle_claim},
    {"preview", ROLE_ANY, handle_preview},
    {"started", ROLE_ANY, handle_started_and_favour},
    {"join", ROLE_ANY, handle_join},
    {"news", ROLE_ANY, handle_news},
    {"end", ROLE_ANY, handle_end},
    {"survey", ROLE_ANY, handle_survey},
    {"status", ROLE_ANY, handle_status},
    {"used", ROLE_ANY, handle_used},
    {"usage", ROLE_ANY, handle_usage},
    {"enter", ROLE_ANY, handle_enter},
    {"reserve", ROLE_ROOT, handle_reserve},
    {"release", ROLE_ROOT, handle_release},
    {"drain", ROLE_ROOT | ROLE_OWNER, handle_drain},
    {"resume", ROLE_ROOT | ROLE_OWNER, handle_resume},
    {"shutdown", ROLE_ROOT | ROLE_OWNER, handle_shutdown},
};

static unsigned role_of(const struct call *call)
{
    uid_t uid = call->exchange->peer.uid;
    if (uid == 0)
        return ROLE_ROOT;
    if (uid == geteuid())
        return call->node->config.system ? ROLE_ROOT : ROLE_OWNER;
    return call->node->config.system ? ROLE_USER : 0;
}

static json_object *dispatch(struct call *call)
{
    const char *name = pin_get_text(call->message, "verb", NULL);
    const struct handler *handler = handlers;
    while (handler < handlers + PIN_COUNT(handlers) && strcmp(name, handler->name) != 0)
        handler++;
    unsigned role = role_of(call);
    if (!role)
        pin_fail(&call->err, PIN_INVALID,
                 "this pind serves only uid %u; set PIND_DIR to a folder of your own", geteuid());
    else if (handler == handlers + PIN_COUNT(handlers))
        pin_fail(&call->err, PIN_INVALID,
                 "this pind (" PIN_VERSION
                 ") has no request '%.40s'; run 'pinctl shutdown' so that a newer one can start",
                 name);
    else if (!(handler->roles & role))
        pin_fail(&call->err, PIN_INVALID, "only root may ask for '%s'", name);
    else
        return handler->handle(call);
    return NULL;
}

json_object *dispatch_request(struct node *node, const char *line, size_t length,
                              struct exchange *exchange)
{
    struct call call = {.node = node, .exchange = exchange};
    json_object *reply = NULL;
    node_follow_cpus(node);
    if (limits_check_structure(line, length, &call.err) == 0)
        call.message = pin_json_parse(line, length, &call.err);
    if (call.message && pin_message_check(call.message, &call.err) == 0)
        reply = dispatch(&call);
    json_object_put(call.message);
    node_note_use(node);
    if (!reply) {
        if (call.err.code == PIN_OK)
            pin_fail_memory(&call.err);
        pin_make_printable(call.err.text);
        reply = pin_error_to_json(&call.err);
    }
    return pin_message(reply);
}
