#pragma once

/* From a call's message to its method's handler. Only the server needs this. */

#include "daemon/control/varlink-server.h"

/* `parameters` may be nullptr. */
void varlink_dispatch(const VarlinkInterface *interface, VarlinkCall *call, const char *method,
                      json_t *parameters, void *userdata);
