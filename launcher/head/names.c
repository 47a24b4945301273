#include "launcher/head/names.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 64 << 20, OVERHEAD = 1024, PER_ITEM = 64 };

/* A lookup that waits for a name to be published. */
struct pending_lookup {
    struct requester requester;
    char *name;
    struct pending_lookup *next;
};

static const char *name_in(json_object *request)
{
    return pin_get_text(request, "name", NULL);
}

/* A value is text, or a list of bytes. */
static size_t cost_of(json_object *record)
{
    return OVERHEAD + strlen(name_in(record)) + strlen(pin_get_text(record, "value", NULL)) +
           PER_ITEM * pin_get_length(record, "value", NULL);
}

static void forget(struct names *names, const char *name)
{
    for (size_t i = 0; i < pin_get_length(names->published, name, NULL); i++)
        names->bytes -= cost_of(pin_get_item(names->published, name, i));
    json_object_object_del(names->published, name);
}

static void remove_first(struct pending_lookup **list)
{
    struct pending_lookup *first = *list;
    *list = first->next;
    free(first->name);
    free(first);
}

/* A name has a queue of records, as several clients may connect to one port at once. */
static bool answer_lookup(struct names *names, const struct requester *requester, const char *name)
{
    json_object *record = pin_get_item(names->published, name, 0);
    if (!record)
        return false;
    requester_answer(requester, json_object_get(record));
    if (pin_get_length(names->published, name, NULL) > 1) {
        names->bytes -= cost_of(record);
        json_object_array_del_idx(pin_get(names->published, name), 0, 1);
    } else if (pin_get_bool(record, "once", NULL)) {
        forget(names, name);
    }
    return true;
}

int names_publish(struct names *names, const struct requester *requester, json_object *request,
                  struct pin_error *err)
{
    const char *name = name_in(request);
    names->published = names->published ?: must(json_object_new_object());
    json_object *first = pin_get_item(names->published, name, 0);
    bool may_queue = pin_get_bool(first, "once", NULL) && pin_get_bool(request, "once", NULL);
    if (first && !may_queue) {
        requester_answer(requester, NULL);
        return 0;
    }
    if (names->bytes + cost_of(request) > MAX_BYTES)
        return pin_fail(err, PIN_INVALID,
                        "the ranks have published more than %d MiB of names, the most that pinrun "
                        "keeps; have them call MPI_Unpublish_name",
                        MAX_BYTES >> 20);
    names->bytes += cost_of(request);
    if (!first)
        pin_json_put(&names->published, name, json_object_new_array());
    json_object *queue = pin_get(must(names->published), name);
    pin_json_append(&queue, json_object_get(request));
    must(queue);
    requester_answer(requester, json_object_get(request));
    for (struct pending_lookup **list = &names->pending; *list;) {
        if (strcmp((*list)->name, name) == 0 && answer_lookup(names, &(*list)->requester, name))
            remove_first(list);
        else
            list = &(*list)->next;
    }
    return 0;
}

void names_lookup(struct names *names, const struct requester *requester, json_object *request)
{
    if (answer_lookup(names, requester, name_in(request)))
        return;
    if (!pin_get_bool(request, "wait", NULL)) {
        requester_answer(requester, NULL);
        return;
    }
    struct pending_lookup **last = &names->pending;
    while (*last)
        last = &(*last)->next;
    *last = xcalloc(1, sizeof **last);
    **last = (struct pending_lookup){.requester = *requester, .name = xstrdup(name_in(request))};
}

void names_unpublish(struct names *names, const struct requester *requester, json_object *request)
{
    bool known = pin_get(names->published, name_in(request));
    if (known)
        forget(names, name_in(request));
    requester_answer(requester, known ? json_object_get(request) : NULL);
}

void names_clear(struct names *names)
{
    json_object_put(names->published);
    while (names->pending)
        remove_first(&names->pending);
}
