/* Passing a descriptor over a Unix socket, with one byte of data. */
#pragma once

int descriptor_send(int socket, int fd);

/* Returns -1 at the end of file. *fd is -1 if this process has no room for it. */
int descriptor_receive(int socket, int *fd);
