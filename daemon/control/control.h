#pragma once

/* The methods of io.tacho.control.varlink. */

#include "daemon/control/listener.h"
#include "daemon/manager.h"

#define CONTROL_INTERFACE "io.tacho.control"
#define CONTROL_DENIED_MESSAGE                                                                     \
    "permission denied; be root, or join the daemon's AllowGroup= and log in again"

#define CONTROL_STOPPING_MESSAGE "the daemon is stopping; try again once it is back"

#define CAPTURES_MAX 8
#define CAPTURE_TIME_MAX NSEC_PER_DAY
#define DUMPS_MAX 4
#define LISTINGS_MAX 16

typedef struct Capture Capture;
typedef struct Delivery Delivery;

struct Control {
    Manager *manager;
    VarlinkServer *server;
    Listener *listener;
    Error group_error; /* empty unless AllowGroup= is in vain */

    Capture *captures;
    Delivery *deliveries;
    uint64_t last_capture_id;
    unsigned n_captures, n_dumps, n_listings;
};

int control_new(Manager *manager, Control **ret, Error *error);
void control_free(Control *control);

/* Takes over what it needs from the manager's settings. */
void control_configure(Control *control);

/* Ends captures early, so that they keep what they have, and cancels what would take long. */
void control_wind_down(Control *control);

/* The rest is for the methods. */

/* `error` is its name within the interface. All of them have just a message. */
void control_fail(VarlinkCall *call, const char *error, const char *format, ...) _printf_(3, 4);

/* These answer the call and return false if it cannot go ahead. */
bool control_is_open(const Control *control, VarlinkCall *call);
bool control_admit(const Control *control, VarlinkCall *call, unsigned n, unsigned max,
                   const char *what);
bool control_parse_span(VarlinkCall *call, const json_t *parameters, uint64_t *since_wall,
                        uint64_t *until_wall);

/* Whether the settings or the store know the name. */
bool control_check_recording(const Control *control, VarlinkCall *call, const char *name);

/* nullptr if it is absent. */
static inline const char *parameter_text(const json_t *parameters, const char *name) {
    return json_string_value(json_object_get(parameters, name));
}

void method_capture(VarlinkCall *call, const json_t *parameters, void *userdata);
void method_stop_capture(VarlinkCall *call, const json_t *parameters, void *userdata);
void method_dump(VarlinkCall *call, const json_t *parameters, void *userdata);
void method_trigger(VarlinkCall *call, const json_t *parameters, void *userdata);
void method_list(VarlinkCall *call, const json_t *parameters, void *userdata);

void captures_stop(Control *control);
