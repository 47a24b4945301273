#include "launcher/reach/shell_errors.h"

#include <stdlib.h>
#include <string.h>

#define SSHD_BUSY "see sshd's log there; if many jobs start at once, raise its MaxStartups"
#define NO_PROCESS "end some of your processes, or raise 'ulimit -u'"

/* In OpenSSH's words. */
const struct cure login_cures[] = {
    {"Could not resolve", "check the host's name", false},
    {"Permission denied", "set up a key that logs in without a prompt, as with ssh-copy-id", false},
    {"Access denied", "ask the administrator to let you log in there", false},
    {"Host key verification", "log in there once by hand, and check its key", false},
    {"Connection refused", "start sshd there, or give ssh its port", false},
    {"forwarding failed", "check that the jump host can reach it", false},
    {"Connection closed by", SSHD_BUSY, true},
    {"Connection reset by", SSHD_BUSY, true},
    {"exec request failed", NO_PROCESS, true},
    {"Resource temporarily unavailable", NO_PROCESS, true},
    {"cannot run", "install it, or name another remote shell in PIN_RSH", false},
    {"", "check that the host is up, and that you can log in there without a prompt", false},
};

const struct cure *cure_for(const struct cure cures[], const char *line)
{
    while (!strstr(line, cures->symptom))
        cures++;
    return cures;
}

/* It is the last line, unless that only says that the connection closed, after a known refusal. */
char *cure_find_cause(const struct cure cures[], struct evbuffer *errors)
{
    char *cause = NULL;
    bool is_refusal = false;
    evbuffer_add(errors, "\n", 1);
    for (char *line; (line = evbuffer_readln(errors, NULL, EVBUFFER_EOL_ANY)); free(line)) {
        const struct cure *cure = cure_for(cures, line);
        if (!*line || (is_refusal && cure->is_temporary))
            continue;
        free(cause);
        cause = xstrdup(line);
        is_refusal = *cure->symptom && !cure->is_temporary;
    }
    return cause;
}
