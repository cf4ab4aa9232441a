#include "daemon/control/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/log.h"
#include "common/number.h"
#include "common/text.h"
#include "daemon/control/control.h"
#include "daemon/control/varlink-message.h"

#define NO_GROUP ((gid_t) - 1)

/* This also keeps the loop from spinning while there is no descriptor to accept with. */
#define ACCEPTS_PER_SECOND 1000

struct Listener {
    VarlinkServer *server;
    int fd;
    sd_event_source *source;
    char *path; /* nullptr if the socket is systemd's */
    gid_t group;
};

/* The groups as they were when the client connected: its pid may be another's by now. */
static bool peer_is_in_group(int fd, gid_t group) {
    socklen_t size = 0;

    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);

    _cleanup_free_ gid_t *groups = NEW(gid_t, size / sizeof(gid_t) + 1);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;

    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        if (groups[i] == group)
            return true;
    return false;
}

static bool listener_admits(const Listener *listener, int fd, struct ucred *ret) {
    socklen_t size = sizeof(*ret);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, ret, &size) < 0)
        return false;
    if (ret->uid == 0 || ret->uid == geteuid())
        return true;
    return listener->group != NO_GROUP &&
           (ret->gid == listener->group || peer_is_in_group(fd, listener->group));
}

static void turn_away(int fd, const char *error, const char *message) {
    varlink_turn_away(fd, error, json_pack("{s:s}", "message", message));
}

static int on_connection(sd_event_source *source, int listen_fd, uint32_t events, void *userdata) {
    const Listener *listener = userdata;
    struct ucred peer;

    _cleanup_close_ int fd = accept4(listen_fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return 0;

    if (!listener_admits(listener, fd, &peer))
        turn_away(fd, CONTROL_INTERFACE ".PermissionDenied", CONTROL_DENIED_MESSAGE);
    else if (varlink_server_add(listener->server, fd, peer) < 0)
        turn_away(fd, CONTROL_INTERFACE ".Busy",
                  "the daemon has too many clients; try again later");
    else
        TAKE_FD(fd);
    return 0;
}

/* What a killed daemon left behind refuses connections. */
static bool socket_is_stale(const char *path) {
    _cleanup_close_ int fd = varlink_connect(path, SOCK_NONBLOCK);
    struct stat st;

    return fd == -ECONNREFUSED && lstat(path, &st) == 0 && S_ISSOCK(st.st_mode);
}

static int listener_bind(Listener *listener, const char *path, Error *error) {
    _cleanup_free_ char *folder = xstrdup(path);

    io_make_folder(dirname(folder), 0755);
    listener->fd = varlink_bind(path, SOCK_NONBLOCK);
    if (listener->fd == -EADDRINUSE && socket_is_stale(path) && unlink(path) == 0)
        listener->fd = varlink_bind(path, SOCK_NONBLOCK);

    if (listener->fd == -EADDRINUSE)
        return error_set(error, -EADDRINUSE,
                         "another daemon or file is using %s; stop it or change Socket=", path);
    if (listener->fd < 0)
        return error_set(error, listener->fd,
                         "cannot create the socket %s: %m; check Socket=", path);

    listener->path = xstrdup(path);
    if (chmod(path, 0600) < 0 || listen(listener->fd, SOMAXCONN) < 0)
        return error_set_errno(error, "cannot listen on %s: %m", path);
    return 0;
}

static int listener_inherit(Listener *listener, int n_fds, Error *error) {
    if (n_fds != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, nullptr, 0) <= 0)
        return error_set(error, -EINVAL,
                         "the socket unit must pass one socket, a ListenStream= with a path");

    listener->fd = SD_LISTEN_FDS_START;
    if (fcntl(listener->fd, F_SETFL, O_NONBLOCK) < 0)
        return error_set_errno(error, "cannot use the socket that was passed: %m");
    return 0;
}

int listener_new(sd_event *loop, const char *path, VarlinkServer *server, Listener **ret,
                 Error *error) {
    Listener *listener = NEW(Listener, 1);
    int n_fds = sd_listen_fds(true);

    *listener = (Listener){.server = server, .fd = -1, .group = NO_GROUP};
    int r =
        n_fds > 0 ? listener_inherit(listener, n_fds, error) : listener_bind(listener, path, error);
    if (r >= 0 && (r = sd_event_add_io(loop, &listener->source, listener->fd, EPOLLIN,
                                       on_connection, listener)) < 0)
        error_format(error, r, "cannot watch the socket: %m");
    if (r < 0) {
        listener_free(listener);
        return r;
    }

    sd_event_source_set_ratelimit(listener->source, NSEC_PER_SEC / NSEC_PER_USEC / 10,
                                  ACCEPTS_PER_SECOND / 10);
    *ret = listener;
    return 0;
}

void listener_free(Listener *listener) {
    if (!listener)
        return;

    if (listener->path)
        unlink(listener->path);
    sd_event_source_disable_unref(listener->source);
    closep(&listener->fd);
    free(listener->path);
    free(listener);
}

static gid_t group_find(const char *name) {
    uint64_t number;

    if (number_parse_u64(name, 10, &number) >= 0 && number < NO_GROUP)
        return (gid_t)number;

    const struct group *entry = getgrnam(name);
    return entry ? entry->gr_gid : NO_GROUP;
}

static void listener_set_mode(const Listener *listener) {
    /* The mode only spares us strangers' attempts. Where the file cannot be given to the group, its
     * members still get in, and credentials alone keep the others out. */
    if (listener->group == NO_GROUP)
        chmod(listener->path, 0600);
    else
        chmod(listener->path, chown(listener->path, -1, listener->group) == 0 ? 0660 : 0666);
}

int listener_allow_group(Listener *listener, const char *group, Error *error) {
    listener->group = group ? group_find(group) : NO_GROUP;
    if (listener->path)
        listener_set_mode(listener);

    if (group && listener->group == NO_GROUP)
        return error_set(error, -ESRCH,
                         "AllowGroup=: there is no group '%s', so only root is let in; create it "
                         "and reload",
                         group);
    return 0;
}
