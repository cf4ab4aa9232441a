#pragma once

/* A Varlink server for one interface, beside org.varlink.service. A connection has one call at a
 * time, and its next is not read until the client has taken the replies to this one, so no client
 * can make a queue grow. */

#include <jansson.h>
#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "common/clock.h"
#include "common/macro.h"

#define VARLINK_CALL_SIZE_MAX (256 * KIB)
#define VARLINK_CONNECTIONS_MAX 64
#define VARLINK_PARAMETERS_MAX 8

/* For a client that neither calls, nor reads what waits for it. */
#define VARLINK_TIMEOUT NSEC_PER_MINUTE

typedef struct VarlinkServer VarlinkServer;
typedef struct VarlinkCall VarlinkCall;

typedef enum VarlinkType {
    VARLINK_STRING,
    VARLINK_STRINGS,
    VARLINK_INT,
    VARLINK_BOOL,
} VarlinkType;

typedef struct VarlinkParameter {
    const char *name;
    VarlinkType type;
    bool required;
} VarlinkParameter;

/* `parameters` have been checked, and last until `handle` returns. The call lasts until it is
 * answered, which need not be at once. */
typedef struct VarlinkMethod {
    const char *name;
    void (*handle)(VarlinkCall *call, const json_t *parameters, void *userdata);
    VarlinkParameter parameters[VARLINK_PARAMETERS_MAX];
} VarlinkMethod;

typedef struct VarlinkInterface {
    const char *name;
    const char *description;
    const VarlinkMethod *methods; /* ends with a nullptr name */
} VarlinkInterface;

VarlinkServer *varlink_server_new(sd_event *loop, const VarlinkInterface *interface,
                                  void *userdata);
void varlink_server_free(VarlinkServer *server);

/* Takes over a connected, non-blocking socket, unless this fails. -EBUSY if every connection that
 * there may be is in the middle of a call. */
int varlink_server_add(VarlinkServer *server, int fd, struct ucred peer);

/* Tells a client that is not let in why, before it has asked anything. */
void varlink_turn_away(int fd, const char *error, json_t *parameters);

struct ucred varlink_call_peer(const VarlinkCall *call);
bool varlink_call_wants_more(const VarlinkCall *call);

/* The descriptor that the client attached, or -1. */
int varlink_call_take_fd(VarlinkCall *call);

/* For a call that is answered later. `gone` ends it; `drained`, which may be nullptr, follows a
 * varlink_continue() once the socket has taken all of it. */
void varlink_call_watch(VarlinkCall *call, void (*gone)(void *userdata),
                        void (*drained)(void *userdata), void *userdata);

/* These take over `parameters`, and call nothing back before they return. The first does nothing
 * unless the client asked for more than one reply; the others end the call. */
void varlink_continue(VarlinkCall *call, json_t *parameters);
void varlink_reply(VarlinkCall *call, json_t *parameters);
void varlink_fail(VarlinkCall *call, const char *error, json_t *parameters);
