#include "daemon/control/varlink-server.h"

#include <malloc.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"
#include "daemon/control/varlink-dispatch.h"
#include "daemon/control/varlink-message.h"
#include "daemon/timer.h"

/* A client that floods is slowed down to this many turns of the event loop a second. */
#define TURNS_PER_SECOND 2000
/* As objects, JSON takes up to 60 times its size, in pieces that malloc keeps once they are freed.
 */
#define BULKY_SIZE (64 * KIB)

typedef struct Connection Connection;

struct VarlinkCall {
    Connection *connection; /* nullptr between calls */
    bool more, oneway;
    bool continued; /* `drained` is due */
    void (*gone)(void *userdata);
    void (*drained)(void *userdata);
    void *userdata;
};

struct Connection {
    VarlinkServer *server;
    int fd;
    struct ucred peer;
    sd_event_source *source, *timeout;

    VarlinkInput input;
    Buffer output;
    size_t sent;
    bool bulky;
    bool deaf; /* the client has left, but may have sent oneway calls first */
    VarlinkCall call;
    Connection *prev, *next;
};

struct VarlinkServer {
    sd_event *loop;
    const VarlinkInterface *interface;
    void *userdata;
    Connection *connections; /* the one that called longest ago comes first */
    size_t n_connections;
};

/* Returns 1 once all has been sent. */
static int connection_flush(Connection *connection) {
    Buffer *output = &connection->output;

    while (connection->sent < output->size) {
        ssize_t n = varlink_send(connection->fd, output->data + connection->sent,
                                 output->size - connection->sent, -1);
        if (n < 0)
            return n == -EAGAIN ? 0 : (int)n;

        connection->sent += n;
        timer_set(connection->timeout, VARLINK_TIMEOUT);
    }
    buffer_done(output);
    connection->sent = 0;
    return 1;
}

static void call_end(VarlinkCall *call) {
    closep(&call->connection->input.fd);
    *call = (VarlinkCall){};
}

static void connection_stop_answering(Connection *connection) {
    if (connection->call.gone)
        connection->call.gone(connection->call.userdata);
    if (connection->call.connection)
        call_end(&connection->call);

    connection->deaf = true;
    connection->sent = 0;
    buffer_done(&connection->output);
    timer_set(connection->timeout, VARLINK_TIMEOUT);
}

static void connection_free(Connection *connection) {
    connection_stop_answering(connection);
    DL_DELETE(connection->server->connections, connection);
    connection->server->n_connections--;
    sd_event_source_disable_unref(connection->source);
    sd_event_source_disable_unref(connection->timeout);
    close(connection->fd);
    varlink_input_done(&connection->input);
    if (connection->bulky)
        malloc_trim(0);
    free(connection);
}

static int connection_dispatch(Connection *connection, json_t *message) {
    VarlinkServer *server = connection->server;
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *parameters = json_object_get(message, "parameters");

    if (!method || (parameters && !json_is_null(parameters) && !json_is_object(parameters)))
        return -EBADMSG;

    DL_DELETE(server->connections, connection);
    DL_APPEND(server->connections, connection);
    connection->call = (VarlinkCall){
        .connection = connection,
        .more = json_is_true(json_object_get(message, "more")),
        .oneway = json_is_true(json_object_get(message, "oneway")),
    };

    if (connection->deaf && !connection->call.oneway) {
        call_end(&connection->call);
        return sd_event_source_set_io_events(connection->source, EPOLLOUT);
    }

    timer_stop(connection->timeout);
    sd_event_source_set_io_events(connection->source, 0);
    /* A client that wants no reply need not stay, for this call or for those behind it. */
    if (connection->call.oneway)
        sd_event_source_set_enabled(connection->source, SD_EVENT_OFF);
    varlink_dispatch(server->interface, &connection->call, method, parameters, server->userdata);
    return 0;
}

/* At most one call for each turn of the event loop, so that none of its other work starves. */
static int connection_read(Connection *connection) {
    _cleanup_json_ json_t *message = nullptr;

    int r = varlink_input_take(&connection->input, VARLINK_CALL_SIZE_MAX, &message);
    if (r == 0) {
        ssize_t n = varlink_input_receive(&connection->input, connection->fd);
        if (n <= 0 && n != -EAGAIN)
            return n == 0 ? -ECONNRESET : (int)n;
        connection->bulky |= connection->input.bytes.size > BULKY_SIZE;
        r = varlink_input_take(&connection->input, VARLINK_CALL_SIZE_MAX, &message);
    }
    if (r < 0)
        return r;
    return r > 0 ? connection_dispatch(connection, message)
                 : sd_event_source_set_io_events(connection->source, EPOLLIN);
}

static int connection_advance(Connection *connection, uint32_t events) {
    VarlinkCall *call = &connection->call;

    int r = connection_flush(connection);
    if (r == 0)
        return 0;

    /* Only a client that has closed both directions is gone: socat closes one, and then waits. */
    if (r < 0 || (call->connection && (events & (EPOLLHUP | EPOLLERR))))
        connection_stop_answering(connection);
    if (!call->connection)
        return connection_read(connection);

    timer_stop(connection->timeout);
    sd_event_source_set_io_events(connection->source, 0);
    if (TAKE_VALUE(call->continued, false) && call->drained)
        call->drained(call->userdata);
    return 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Connection *connection = userdata;

    int r = connection_advance(connection, events);
    if (r == -EBADMSG || r == -EMSGSIZE)
        log_debug("dropping a client of user %u: its message is %s", connection->peer.uid,
                  r == -EBADMSG ? "not a Varlink call" : "too long");
    if (r < 0)
        connection_free(connection);
    return 0;
}

static int on_timeout(sd_event_source *source, uint64_t usec, void *userdata) {
    connection_free(userdata);
    return 0;
}

/* Idle connections must not be able to lock others out. */
static bool server_make_room(VarlinkServer *server) {
    Connection *connection;

    if (server->n_connections < VARLINK_CONNECTIONS_MAX)
        return true;

    DL_FOREACH(server->connections, connection)
        if (!connection->call.connection) {
            connection_free(connection);
            return true;
        }
    return false;
}

int varlink_server_add(VarlinkServer *server, int fd, struct ucred peer) {
    _cleanup_free_ Connection *connection = NEW(Connection, 1);

    if (!server_make_room(server))
        return -EBUSY;

    *connection = (Connection){server, fd, peer, .input = VARLINK_INPUT_INIT};
    int r = sd_event_add_io(server->loop, &connection->source, fd, EPOLLIN, on_io, connection);
    if (r < 0)
        return r;

    sd_event_source_set_ratelimit(connection->source, NSEC_PER_SEC / NSEC_PER_USEC / 10,
                                  TURNS_PER_SECOND / 10);
    connection->timeout = timer_new(server->loop, NSEC_PER_SEC, on_timeout, connection);
    timer_set(connection->timeout, VARLINK_TIMEOUT);

    DL_APPEND(server->connections, connection);
    server->n_connections++;
    TAKE_PTR(connection);
    return 0;
}

VarlinkServer *varlink_server_new(sd_event *loop, const VarlinkInterface *interface,
                                  void *userdata) {
    VarlinkServer *server = NEW(VarlinkServer, 1);

    *server = (VarlinkServer){.loop = loop, .interface = interface, .userdata = userdata};
    return server;
}

void varlink_server_free(VarlinkServer *server) {
    Connection *connection, *next;

    if (!server)
        return;

    DL_FOREACH_SAFE(server->connections, connection, next) {
        connection_flush(connection);
        connection_free(connection);
    }
    free(server);
}

struct ucred varlink_call_peer(const VarlinkCall *call) {
    return call->connection->peer;
}

bool varlink_call_wants_more(const VarlinkCall *call) {
    return call->more && !call->oneway;
}

int varlink_call_take_fd(VarlinkCall *call) {
    return TAKE_FD(call->connection->input.fd);
}

void varlink_call_watch(VarlinkCall *call, void (*gone)(void *userdata),
                        void (*drained)(void *userdata), void *userdata) {
    call->gone = gone;
    call->drained = drained;
    call->userdata = userdata;
}

static json_t *reply_new(const char *error, json_t *parameters) {
    return json_pack("{s:s*, s:o}", "error", error, "parameters", parameters ?: json_object());
}

/* The socket is nearly always writable, so this also brings on the connection's next turn. */
static void call_send(VarlinkCall *call, const json_t *reply) {
    Connection *connection = call->connection;

    if (connection->output.size == 0)
        timer_set(connection->timeout, VARLINK_TIMEOUT);
    if (call->oneway)
        sd_event_source_set_enabled(connection->source, SD_EVENT_ON);
    else
        varlink_message_put(&connection->output, reply);
    connection->bulky |= connection->output.size > BULKY_SIZE;
    sd_event_source_set_io_events(connection->source, EPOLLOUT);
}

void varlink_continue(VarlinkCall *call, json_t *parameters) {
    _cleanup_json_ json_t *reply = reply_new(nullptr, parameters);

    if (!varlink_call_wants_more(call))
        return;

    json_object_set_new(reply, "continues", json_true());
    call_send(call, reply);
    call->continued = true;
}

void varlink_fail(VarlinkCall *call, const char *error, json_t *parameters) {
    _cleanup_json_ json_t *reply = reply_new(error, parameters);

    call_send(call, reply);
    call_end(call);
}

void varlink_reply(VarlinkCall *call, json_t *parameters) {
    varlink_fail(call, nullptr, parameters);
}

void varlink_turn_away(int fd, const char *error, json_t *parameters) {
    _cleanup_json_ json_t *reply = reply_new(error, parameters);
    _cleanup_(buffer_done) Buffer output = {};

    varlink_message_put(&output, reply);
    varlink_send(fd, output.data, output.size, -1);
}
