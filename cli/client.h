#pragma once

/* The commands' end of the control socket. */

#include <getopt.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/control/varlink-message.h"

/* For a command's table of long options, and for its --help. */
/* clang-format off */
#define CLIENT_OPTIONS                                                                             \
    {"socket", required_argument, nullptr, 'S'},                                                      \
    {"json", no_argument, nullptr, 'j'},                                                              \
    {"help", no_argument, nullptr, 'h'}
#define SPAN_OPTIONS                                                                               \
    {"since", required_argument, nullptr, 's'},                                                       \
    {"until", required_argument, nullptr, 'u'},                                                       \
    {"recording", required_argument, nullptr, 'r'}
/* clang-format on */
#define CLIENT_OPTIONS_HELP                                                                        \
    "      --socket PATH           The daemon's socket ($TACHO_SOCKET, or /run/tacho/control)\n"   \
    "      --json                  Print JSON\n"

typedef struct Client {
    const char *socket; /* nullptr: the default */
    bool json;
    bool patient; /* wait for a reply however long it takes */

    int fd;
    VarlinkInput input;
} Client;

#define CLIENT_INIT ((Client){.fd = -1, .input = VARLINK_INPUT_INIT})

void client_done(Client *client);

/* For what getopt_long() returned and the command does not know. These return an exit status, or -1
 * to go on. The second is for a command with no options of its own. */
int client_take_option(Client *client, int option, char **argv, const char *help);
int client_parse_options(Client *client, int argc, char **argv, const char *help);
int client_refuse_arguments(int argc, char **argv);

/* Also puts SPAN_OPTIONS among the parameters. Times are parsed here, in the user's time zone. */
int client_take_span_option(Client *client, json_t *parameters, int option, char **argv,
                            const char *help);

/* After the last option. Local times are the client's, so the daemon gets them as Unix times. */
int client_resolve_span(json_t *parameters, const char *command);

/* Calls a method and asks for all its replies. `parameters` may be nullptr, and `fd` -1. */
int client_send(Client *client, const char *method, json_t *parameters, int fd, Error *error);

/* Returns 1 if more replies follow, 0 for the last. -EINTR tells of a caught signal, once. */
int client_receive(Client *client, json_t **ret, Error *error);

/* Both, for a method with one reply. */
int client_call(Client *client, const char *method, json_t *parameters, json_t **ret, Error *error);

/* While on, SIGINT, SIGTERM and SIGHUP do not end the program but interrupt client_receive(). */
void client_catch_signals(bool on);

/* Members of a reply; "" and 0 if absent. */
const char *reply_text(const json_t *reply, const char *key);
uint64_t reply_count(const json_t *reply, const char *key);
double reply_number(const json_t *reply, const char *key);
uint64_t reply_time(const json_t *reply, const char *key);
