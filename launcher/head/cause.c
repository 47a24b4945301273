#include "launcher/head/cause.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/fabric/explain.h"

#define NO_HOST SIZE_MAX

void causes_add(struct causes *causes, const struct job *job, const struct frame *frame)
{
    if (frame->type != FRAME_DONE && !causes->has_failure) {
        causes->has_failure = true;
        causes->first_host = frame->host;
    }
    if (frame->type != FRAME_DONE || !frame->json)
        return;
    if (!causes->reports)
        causes->reports = xcalloc(causes->nhosts = job->hosts.count, sizeof(json_object *));
    json_object_put(causes->reports[frame->host]);
    causes->reports[frame->host] = json_object_get(frame->json);
}

void causes_clear(struct causes *causes)
{
    for (size_t host = 0; host < causes->nhosts; host++)
        json_object_put(causes->reports[host]);
    free(causes->reports);
}

static json_object *completion_of(const struct causes *causes, size_t host)
{
    return host == NO_HOST ? NULL : pin_get(causes->reports[host], "completion");
}

static struct outcome outcome_of(const struct causes *causes, size_t host)
{
    json_object *completion = completion_of(causes, host);
    return (struct outcome){.ending = completion ? END_COMPLETION : END_PASSED,
                            .detail = (uint32_t)pin_get_int(completion, "status", UINT32_MAX, NULL),
                            .vendor_error =
                                (uint32_t)pin_get_int(completion, "vendor_error", UINT32_MAX, NULL),
                            .size = pin_get_bool(completion, "has_direction", NULL),
                            .sending = pin_get_bool(completion, "sending", NULL)};
}

/* With or without a domain. */
static bool is_same_name(const char *a, const char *b)
{
    size_t length = MIN(strlen(a), strlen(b));
    return length > 0 && strncmp(a, b, length) == 0 && strchr(".", a[length]) &&
           strchr(".", b[length]);
}

/* The host that the first error names; else the only other one; else the only other one with such
 * an error. */
static size_t find_peer(const struct causes *causes, const struct job *job, const struct plan *plan)
{
    const char *named = pin_get_text(completion_of(causes, causes->first_host), "peer", NULL);
    size_t other = causes->first_host, failed = NO_HOST, nfailed = 0;
    for (size_t i = 0; i < plan->nparts; i++) {
        size_t host = plan->parts[i].host;
        json_object *addresses = pin_get(causes->reports[host], "addresses");
        if (is_same_name(named, job->hosts.items[host]) ||
            (addresses && pin_json_lists(addresses, named)))
            return host;
        if (host == causes->first_host)
            continue;
        other = host;
        if (completion_of(causes, host)) {
            failed = host;
            nfailed++;
        }
    }
    if (plan->nparts <= 2)
        return other;
    return nfailed == 1 ? failed : NO_HOST;
}

/* Without a peer, a ring of all hosts tests two links of each. */
static void print_command(FILE *out, const struct job *job, const struct plan *plan, size_t host,
                          size_t peer)
{
    fprintf(out, "  To test the network, run: pinrun --check-fabric -hosts %s",
            job->hosts.items[host]);
    for (size_t i = 0; i < plan->nparts; i++) {
        size_t other = plan->parts[i].host;
        if (other != host && (other == peer || peer == NO_HOST))
            fprintf(out, ",%s", job->hosts.items[other]);
    }
    fputc('\n', out);
}

static void say_completion(const struct causes *causes, const struct job *job,
                           const struct plan *plan, struct output *output)
{
    size_t host = causes->first_host, peer = find_peer(causes, job, plan), length;
    const char *peer_name = peer == NO_HOST ? "another host" : job->hosts.items[peer];
    struct outcome here = outcome_of(causes, host);
    struct outcome there = outcome_of(causes, peer == host ? NO_HOST : peer);
    output_say(output, "the cause is a verbs completion error between %s and %s",
               job->hosts.items[host], peer == host ? "itself" : peer_name);

    char *text = NULL;
    FILE *out = must(open_memstream(&text, &length));
    outcome_print(out, job->hosts.items[host], &here);
    outcome_print(out, peer_name, &there);
    bool peer_says_more = outcome_significance(&there) > outcome_significance(&here);
    fprintf(out, "  Look at %s.\n", outcome_advice(peer_says_more ? &there : &here));
    print_command(out, job, plan, host, peer);
    if (fclose(out) == 0)
        output_add_remark(output, text, length);
    free(text);
}

void causes_say(const struct causes *causes, const struct job *job, const struct plan *plan,
                struct output *output)
{
    if (!causes->has_failure || !causes->reports)
        return;
    const char *text = pin_get_text(causes->reports[causes->first_host], "text", NULL);
    if (*text)
        output_say(output, "%s", text);
    else if (completion_of(causes, causes->first_host))
        say_completion(causes, job, plan, output);
}
