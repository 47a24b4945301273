#include "pinctl/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "pinctl/args.h"
#include "pinctl/capture.h"
#include "pinctl/pinrun.h"

enum { JSON_VERSION = 1, MOST_ARGUMENTS = 16 };

/* The array that launcher/head/mode_status.c prints. With PIN_INVALID, pinrun has said why not. */
static json_object *ask(const char *hosts, const char *const words[], struct pin_error *err)
{
    char path[PATH_MAX];
    if (ctl_find_pinrun(path, err) < 0)
        return NULL;
    const char *argv[MOST_ARGUMENTS] = {path, "--pinctl-on", hosts, "pinctl"};
    for (size_t i = 4; *words && i < MOST_ARGUMENTS - 1; i++)
        argv[i] = *words++;
    char *text = ctl_capture(argv, CTL_NO_DEADLINE, NULL, err);
    json_object *results = text ? json_tokener_parse(text) : NULL;
    if (!text)
        pin_fail(err, err->code, "%s; pinrun must be installed beside pinctl", err->text);
    else if (!results)
        pin_fail(err, PIN_INVALID, "pinrun could not ask the hosts");
    free(text);
    return results;
}

/* Copies the line at *text without pinctl's name, and moves past it. */
static void take_message(const char **text, char *message, size_t size)
{
    static const char prefix[] = "pinctl: ";
    if (strncmp(*text, prefix, strlen(prefix)) == 0)
        *text += strlen(prefix);
    size_t length = strcspn(*text, "\n");
    snprintf(message, size, "%.*s", (int)length, *text);
    pin_make_printable(message);
    *text += length + ((*text)[length] == '\n');
}

/* Passes the host's messages on. If it has failed, the last of them says why. */
static json_object *read_answer(const char *host, json_object *result)
{
    json_object *answer = json_tokener_parse(pin_get_text(result, "output", NULL));
    int status = (int)pin_get_int(result, "status", UINT8_MAX, NULL);
    bool failed = !answer && status != 0;
    char message[1024];
    snprintf(message, sizeof message, "pinctl ended with status %d", status);
    for (const char *text = pin_get_text(result, "messages", NULL); *text;) {
        take_message(&text, message, sizeof message);
        if (*text || !failed)
            ctl_say("%s: %s", host, message);
    }
    if (!answer)
        answer = PIN_OBJECT({"host", pin_json_text(host)});
    if (failed)
        pin_json_put(&answer, "error", pin_json_text(message));
    return answer;
}

int hosts_run(const char *hosts, const char *const words[], json_object **answers)
{
    struct pin_error err = {0};
    *answers = NULL;
    json_object *results = ask(hosts, words, &err);
    if (!results)
        return err.code == PIN_INVALID ? CTL_EXIT_USAGE : ctl_refuse(&err);
    int status = 0;
    json_object *all = json_object_new_array();
    for (size_t i = 0; i < json_object_array_length(results); i++) {
        json_object *host = json_object_array_get_idx(results, i);
        json_object *result = pin_get(host, "result");
        if (!result || pin_get_int(result, "status", UINT8_MAX, NULL) != 0)
            status = CTL_EXIT_REFUSED;
        pin_json_append(&all, result ? read_answer(pin_get_text(host, "host", NULL), result)
                                     : json_object_get(host));
    }
    json_object_put(results);
    if ((*answers = PIN_OBJECT({"version", pin_json_int(JSON_VERSION)}, {"hosts", all})))
        return status;
    pin_fail_memory(&err);
    return ctl_refuse(&err);
}
