#include "cli/client.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "cli/command.h"
#include "common/alloc.h"
#include "common/timespan.h"
#include "daemon/control/control.h"

#define REPLY_SIZE_MAX (16 * MIB)
#define REPLY_TIMEOUT_SEC 30

static volatile sig_atomic_t interrupted;

void client_done(Client *client) {
    closep(&client->fd);
    varlink_input_done(&client->input);
}

int client_take_option(Client *client, int option, char **argv, const char *help) {
    switch (option) {
    case 'S':
        client->socket = optarg;
        return -1;
    case 'j':
        client->json = true;
        return -1;
    case 'h':
        puts(help);
        return EXIT_SUCCESS;
    default:
        return command_bad_option(option, argv);
    }
}

int client_parse_options(Client *client, int argc, char **argv, const char *help) {
    static const struct option options[] = {CLIENT_OPTIONS, {}};
    int status = -1;

    for (int c; status < 0 && (c = getopt_long(argc, argv, ":h", options, nullptr)) >= 0;)
        status = client_take_option(client, c, argv, help);
    return status;
}

int client_refuse_arguments(int argc, char **argv) {
    if (optind < argc)
        return command_misused(argv[0], "unexpected '%s'; quote a value that has spaces",
                               argv[optind]);
    return -1;
}

int client_take_span_option(Client *client, json_t *parameters, int option, char **argv,
                            const char *help) {
    const char *name = option == 's' ? "since" : option == 'u' ? "until" : "recording";

    if (option != 's' && option != 'u' && option != 'r')
        return client_take_option(client, option, argv, help);

    json_object_set_new(parameters, name, text_to_json(optarg));
    return -1;
}

static void replace_time(json_t *parameters, const char *name, uint64_t wall) {
    if (json_object_get(parameters, name))
        json_object_set_new(
            parameters, name,
            json_sprintf("@%" PRIu64 ".%09" PRIu64, wall / NSEC_PER_SEC, wall % NSEC_PER_SEC));
}

int client_resolve_span(json_t *parameters, const char *command) {
    const char *since = json_string_value(json_object_get(parameters, "since"));
    const char *until = json_string_value(json_object_get(parameters, "until"));
    uint64_t since_wall = 0, until_wall = 0;
    Error error;

    if (timestamp_parse_range(since, until, clock_wall(), &since_wall, &until_wall, &error) < 0)
        return command_misused(command, "%s", error.message);

    replace_time(parameters, "since", since_wall);
    replace_time(parameters, "until", until_wall);
    return -1;
}

static int client_connect(Client *client, Error *error) {
    const struct timeval timeout = {.tv_sec = client->patient ? 0 : REPLY_TIMEOUT_SEC};
    const char *variable = getenv("TACHO_SOCKET");
    const char *path = client->socket ?: variable && *variable ? variable : SOCKET_PATH_DEFAULT;

    client->fd = varlink_connect(path, 0);
    if (client->fd == -EACCES)
        return error_set(error, -EACCES, "%s: " CONTROL_DENIED_MESSAGE, path);
    if (client->fd < 0)
        return error_set(error, client->fd,
                         "cannot reach the daemon at %s: %m; start it ('systemctl start tacho') "
                         "or give --socket",
                         path);

    setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    return 0;
}

int client_send(Client *client, const char *method, json_t *parameters, int fd, Error *error) {
    _cleanup_json_ json_t *call = json_pack("{s:s+, s:O*, s:b}", "method", CONTROL_INTERFACE ".",
                                            method, "parameters", parameters, "more", true);
    _cleanup_(buffer_done) Buffer bytes = {};

    varlink_message_put(&bytes, call);
    if (bytes.size > VARLINK_CALL_SIZE_MAX)
        return error_set(error, -E2BIG, "the options are longer than the 256K that a call may be");

    int r = client->fd < 0 ? client_connect(client, error) : 0;
    if (r < 0)
        return r;

    for (size_t sent = 0; sent < bytes.size;) {
        ssize_t n = varlink_send(client->fd, bytes.data + sent, bytes.size - sent, TAKE_FD(fd));

        /* A daemon that hangs up at once has left its reason to be read. */
        if (n == -EPIPE || n == -ECONNRESET)
            break;
        if (n < 0)
            return error_set(error, (int)n, "cannot write to the daemon: %m");
        sent += n;
    }
    return 0;
}

static int client_read(Client *client, json_t **ret, Error *error) {
    for (;;) {
        int r = varlink_input_take(&client->input, REPLY_SIZE_MAX, ret);
        if (r != 0)
            return r > 0 ? 0 : error_set(error, r, "what listens on the socket is not tacho");

        if (interrupted) {
            interrupted = false;
            return error_set(error, -EINTR, "interrupted");
        }

        ssize_t n = varlink_input_receive(&client->input, client->fd);
        if (n == -EAGAIN)
            return error_set(error, -ETIMEDOUT, "the daemon has not answered for %d s; see its log",
                             REPLY_TIMEOUT_SEC);
        if (n <= 0 && n != -EINTR)
            return error_set(error, -ECONNRESET, "the daemon has gone away; see its log");
    }
}

int client_receive(Client *client, json_t **ret, Error *error) {
    _cleanup_json_ json_t *message = nullptr;

    int r = client_read(client, &message, error);
    if (r < 0)
        return r;

    json_t *parameters = json_object_get(message, "parameters");
    if (*reply_text(parameters, "message") && *reply_text(message, "error"))
        return error_set(error, -EREMOTEIO, "%s", reply_text(parameters, "message"));
    if (*reply_text(message, "error"))
        return error_set(error, -EREMOTEIO,
                         "the daemon answers %s; restart it if tacho has been upgraded",
                         reply_text(message, "error"));

    *ret = json_is_object(parameters) ? json_incref(parameters) : json_object();
    return json_is_true(json_object_get(message, "continues"));
}

int client_call(Client *client, const char *method, json_t *parameters, json_t **ret,
                Error *error) {
    int r = client_send(client, method, parameters, -1, error);

    return r < 0 ? r : client_receive(client, ret, error);
}

static void on_signal(int number) {
    interrupted = true;
}

void client_catch_signals(bool on) {
    struct sigaction action = {.sa_handler = on ? on_signal : SIG_DFL}, hangup;

    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);

    /* nohup has asked for this one to be ignored. */
    if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, nullptr);
}

const char *reply_text(const json_t *reply, const char *key) {
    return json_string_value(json_object_get(reply, key)) ?: "";
}

uint64_t reply_count(const json_t *reply, const char *key) {
    return json_integer_value(json_object_get(reply, key));
}

double reply_number(const json_t *reply, const char *key) {
    return json_number_value(json_object_get(reply, key));
}

uint64_t reply_time(const json_t *reply, const char *key) {
    uint64_t wall = 0;

    timestamp_parse(reply_text(reply, key), 0, &wall, nullptr);
    return wall;
}
