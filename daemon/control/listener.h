#pragma once

/* The control socket, and who may use it. */

#include "common/error.h"
#include "daemon/control/varlink-server.h"

typedef struct Listener Listener;

/* Listens on the socket that systemd passed, or else on `path`. */
int listener_new(sd_event *loop, const char *path, VarlinkServer *server, Listener **ret,
                 Error *error);
void listener_free(Listener *listener);

/* Lets in the members of this group, a name or a number, beside root and the daemon's own user.
 * nullptr for none, which is also what a failure leaves. */
int listener_allow_group(Listener *listener, const char *group, Error *error);
