#pragma once

/* Varlink's framing, for both ends: JSON objects, each ended by a NUL, on a stream socket. */

#include <jansson.h>

#include "common/buffer.h"

typedef struct VarlinkInput {
    Buffer bytes;
    size_t start;    /* of the next message */
    size_t searched; /* no NUL from `start` up to here */
    int fd;          /* the descriptor that came with the message last taken, or -1 */
    int later_fd;    /* that of the last one in `bytes`: a descriptor ends the kernel's read */
} VarlinkInput;

#define VARLINK_INPUT_INIT ((VarlinkInput){.fd = -1, .later_fd = -1})

void varlink_input_done(VarlinkInput *input);

/* One read, for when no message is whole. Returns the number of bytes, 0 at the end of the stream.
 */
ssize_t varlink_input_receive(VarlinkInput *input, int socket_fd);

/* Returns 1 and the next message, or 0 if it is not whole yet. -EMSGSIZE past `size_max`, and
 * -EBADMSG for anything but a JSON object. */
int varlink_input_take(VarlinkInput *input, size_t size_max, json_t **ret);

void varlink_message_put(Buffer *output, const json_t *message);

/* One write, with `fd` attached unless that is negative. Returns the number of bytes. */
ssize_t varlink_send(int socket_fd, const void *data, size_t size, int fd);

/* `flags` are those of socket(), such as SOCK_NONBLOCK. These return the socket. */
int varlink_connect(const char *path, int flags);
int varlink_bind(const char *path, int flags);
