/* A bad neighbour to the daemon in PIND_DIR. What it sends comes from standard input.
 *   say        sends it as it is, and prints the reply
 *   stall N    sends it on N connections, and reads nothing
 *   flood      sends it on one connection after another, and reads nothing
 *   claim N    makes up to N claims of it, each with a new key and the requests of its lines in
 *              turn; prints how many it got, and the refusal
 * All but the first print a line once they are under way, and then stay until they are killed. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "libpin/client/client.h"

static char input[32 << 20];
static size_t length;

/* The daemon may hang up before all is sent. */
static int send_input(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", getenv("PIND_DIR"));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(EXIT_FAILURE, "cannot connect");
    send(fd, input, length, MSG_NOSIGNAL);
    return fd;
}

static void say(void)
{
    int fd = send_input();
    char reply[4096];
    for (ssize_t got; (got = read(fd, reply, sizeof reply)) > 0;)
        fwrite(reply, 1, (size_t)got, stdout);
}

static void claim(long most)
{
    struct pin_error error = {0};
    const char *line = input;
    long count = 0;
    for (; count < most; count++) {
        char key[PIN_KEY_SIZE];
        pin_random_token(key, sizeof key);
        size_t line_length = strcspn(line, "\n");
        json_object *request = pin_json_parse(line, line_length, NULL);
        line = line[line_length] && line[line_length + 1] ? line + line_length + 1 : input;
        pin_json_put(&request, "key", pin_json_text(key));
        struct pin_reply reply;
        if (pin_call_running(request, &reply, &error) < 0)
            break;
        reply.fds[PIN_FD_LIFELINE] = -1; /* left open */
        pin_reply_clear(&reply);
    }
    printf("%ld %s\n", count, error.text);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    pin_raise_limit(RLIMIT_NOFILE);
    length = fread(input, 1, sizeof input - 1, stdin);
    const char *mode = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (strcmp(mode, "say") == 0) {
        say();
        return EXIT_SUCCESS;
    }
    if (strcmp(mode, "claim") == 0) {
        claim(count);
    } else if (strcmp(mode, "stall") == 0) {
        while (count-- > 0)
            send_input();
        puts("stalling");
    } else if (strcmp(mode, "flood") == 0) {
        for (;; close(send_input())) {
            if (++count == SOMAXCONN)
                puts("flooding");
        }
    } else {
        errx(2, "usage: neighbour say | stall N | flood | claim N");
    }
    pause();
}
