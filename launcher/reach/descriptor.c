#include "launcher/reach/descriptor.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

struct message {
    struct msghdr header;
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *message_init(struct message *message)
{
    *message = (struct message){.header = {.msg_iov = &message->vector,
                                           .msg_iovlen = 1,
                                           .msg_control = message->control,
                                           .msg_controllen = sizeof message->control},
                                .vector = {&message->byte, 1}};
    return (struct cmsghdr *)(void *)message->control;
}

int descriptor_send(int socket, int fd)
{
    struct message message;
    struct cmsghdr *rights = message_init(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    while (sendmsg(socket, &message.header, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR)
            return -1;
    }
    return 0;
}

int descriptor_receive(int socket, int *fd)
{
    struct message message;
    const struct cmsghdr *rights = message_init(&message);
    *fd = -1;
    if (recvmsg(socket, &message.header, 0) <= 0)
        return -1;
    if (rights->cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    return 0;
}
