#include "daemon/control/varlink-message.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "common/text.h"

#define RECEIVE_SIZE (16 * KIB)

/* Not padded, so that the kernel finds room for just one descriptor. */
#define ONE_FD_LENGTH CMSG_LEN(sizeof(int))

typedef union FdControl {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} FdControl;

void varlink_input_done(VarlinkInput *input) {
    buffer_done(&input->bytes);
    closep(&input->fd);
    closep(&input->later_fd);
}

static void input_reach_last_message(VarlinkInput *input) {
    if (input->later_fd < 0)
        return;
    closep(&input->fd);
    input->fd = TAKE_FD(input->later_fd);
}

ssize_t varlink_input_receive(VarlinkInput *input, int socket_fd) {
    Buffer *bytes = &input->bytes;
    FdControl control = {};

    input_reach_last_message(input);
    if (input->start > 0) {
        bytes->size -= input->start;
        input->searched -= input->start;
        memmove(bytes->data, bytes->data + TAKE_VALUE(input->start, 0), bytes->size);
    }

    struct iovec room = {buffer_reserve(bytes, RECEIVE_SIZE), RECEIVE_SIZE};
    struct msghdr message = {
        .msg_iov = &room,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = ONE_FD_LENGTH,
    };
    ssize_t n = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
    if (n < 0)
        return negative_errno();

    if (control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == ONE_FD_LENGTH)
        memcpy(&input->later_fd, CMSG_DATA(&control.header), sizeof(int));
    bytes->size += n;
    return n;
}

int varlink_input_take(VarlinkInput *input, size_t size_max, json_t **ret) {
    const char *bytes = (const char *)input->bytes.data;
    size_t unsearched = input->bytes.size - input->searched;

    if (unsearched > 0)
        input->searched += strnlen(bytes + input->searched, unsearched);

    size_t size = input->searched - input->start;
    if (size > size_max)
        return -EMSGSIZE;
    if (input->searched == input->bytes.size)
        return 0;

    _cleanup_json_ json_t *message =
        json_loadb(bytes + input->start, size, JSON_REJECT_DUPLICATES, nullptr);
    input->start = ++input->searched;
    if (input->start == input->bytes.size)
        input_reach_last_message(input);
    if (!json_is_object(message))
        return -EBADMSG;

    *ret = TAKE_PTR(message);
    return 1;
}

static int put_bytes(const char *bytes, size_t size, void *output) {
    buffer_put(output, bytes, size);
    return 0;
}

void varlink_message_put(Buffer *output, const json_t *message) {
    json_dump_callback(message, put_bytes, output, JSON_COMPACT | JSON_REAL_PRECISION(15));
    buffer_put_u8(output, 0);
}

ssize_t varlink_send(int socket_fd, const void *data, size_t size, int fd) {
    struct iovec bytes = {(void *)data, size};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    FdControl control = {.space = {}};

    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = ONE_FD_LENGTH, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }

    ssize_t n = sendmsg(socket_fd, &message, MSG_NOSIGNAL);
    return n < 0 ? negative_errno() : n;
}

static int socket_open(const char *path, int flags, bool to_serve) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *generic = (const struct sockaddr *)&address;

    /* An empty path would name a socket in the abstract namespace, where anyone can listen. */
    if (!*path)
        return -ENOENT;
    if (strlen(path) >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path) + 1);

    _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0 ||
        (to_serve ? bind(fd, generic, sizeof(address)) : connect(fd, generic, sizeof(address))) < 0)
        return negative_errno();
    return TAKE_FD(fd);
}

int varlink_connect(const char *path, int flags) {
    return socket_open(path, flags, false);
}

int varlink_bind(const char *path, int flags) {
    return socket_open(path, flags, true);
}
