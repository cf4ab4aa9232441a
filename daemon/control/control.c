#include "daemon/control/control.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timespan.h"
#include "config/value.h"
#include "daemon/control/delivery.h"
#include "daemon/status.h"

void control_fail(VarlinkCall *call, const char *error, const char *format, ...) {
    _cleanup_free_ char *name = xasprintf(CONTROL_INTERFACE ".%s", error);
    va_list arguments;
    Error why;

    va_start(arguments, format);
    vsnprintf(why.message, sizeof(why.message), format, arguments);
    va_end(arguments);

    varlink_fail(call, name, json_pack("{s:o}", "message", text_to_json(why.message)));
}

bool control_is_open(const Control *control, VarlinkCall *call) {
    if (control->manager->stopping)
        control_fail(call, "Busy", CONTROL_STOPPING_MESSAGE);
    return !control->manager->stopping;
}

bool control_admit(const Control *control, VarlinkCall *call, unsigned n, unsigned max,
                   const char *what) {
    if (n >= max)
        control_fail(call, "Busy", "%u %s are under way already; wait for one to end", max, what);
    return n < max && control_is_open(control, call);
}

/* What is absent stays as it is. */
bool control_parse_span(VarlinkCall *call, const json_t *parameters, uint64_t *since_wall,
                        uint64_t *until_wall) {
    const char *since = parameter_text(parameters, "since");
    const char *until = parameter_text(parameters, "until");
    Error error;

    if (timestamp_parse_range(since, until, clock_wall(), since_wall, until_wall, &error) < 0) {
        control_fail(call, "InvalidRequest", "%s", error.message);
        return false;
    }
    return true;
}

static void refuse_recording(const Control *control, VarlinkCall *call, const char *name) {
    Suggestion suggestion = {.typed = name};
    Error error;

    ROLLING_FOREACH(rolling, &control->manager->context)
        suggestion_consider(&suggestion, rolling->settings.name);
    suggestion_refuse(&suggestion, "recording", &error);
    control_fail(call, "NoSuchRecording", "%s%s", error.message,
                 suggestion.best ? "" : "; 'tacho status' names them");
}

bool control_check_recording(const Control *control, VarlinkCall *call, const char *name) {
    const RollingContext *context = &control->manager->context;
    const StoreSummary *summary = store_summary(context->store);
    bool known = rolling_find(context, name);

    for (size_t i = 0; i < summary->n_shelves; i++)
        known |= strcasecmp(summary->shelves[i].name, name) == 0;
    if (!known)
        refuse_recording(control, call, name);
    return known;
}

static void method_status(VarlinkCall *call, const json_t *parameters, void *userdata) {
    const Control *control = userdata;

    varlink_reply(call, status_to_json(control->manager));
}

static void method_reload(VarlinkCall *call, const json_t *parameters, void *userdata) {
    const Control *control = userdata;
    json_t *outcome;
    Error error;

    if (!control_is_open(control, call))
        return;

    if (manager_reload(control->manager, &outcome, &error) < 0)
        control_fail(call, "InvalidSettings", "%s", error.message);
    else
        varlink_reply(call, outcome);
}

static void set_paused(const Control *control, VarlinkCall *call, const json_t *parameters,
                       bool paused) {
    const RollingContext *context = &control->manager->context;
    const json_t *names = json_object_get(parameters, "recordings"), *name;
    size_t i;

    json_array_foreach(names, i, name)
        if (!rolling_find(context, json_string_value(name))) {
            refuse_recording(control, call, json_string_value(name));
            return;
        }

    json_t *states = json_array();
    ROLLING_FOREACH(rolling, context) {
        bool chosen = !json_is_array(names);

        json_array_foreach(names, i, name)
            chosen |= rolling_find(context, json_string_value(name)) == rolling;
        if (!chosen)
            continue;

        rolling_set_paused(rolling, paused);
        json_array_append_new(states, json_pack("{s:s, s:s}", "name", rolling->settings.name,
                                                "state", rolling_state_name(rolling)));
    }
    varlink_reply(call, json_pack("{s:o}", "recordings", states));
}

static void method_pause(VarlinkCall *call, const json_t *parameters, void *userdata) {
    set_paused(userdata, call, parameters, true);
}

static void method_resume(VarlinkCall *call, const json_t *parameters, void *userdata) {
    set_paused(userdata, call, parameters, false);
}

static const VarlinkMethod methods[] = {
    {"Capture",
     method_capture,
     {{"duration", VARLINK_STRING, true}, {"settings", VARLINK_STRINGS, false}}},
    {"Dump",
     method_dump,
     {{"since", VARLINK_STRING, true},
      {"until", VARLINK_STRING, false},
      {"recording", VARLINK_STRING, false},
      {"boot_id", VARLINK_STRING, false},
      {"compress", VARLINK_BOOL, false}}},
    {"List",
     method_list,
     {{"since", VARLINK_STRING, false},
      {"until", VARLINK_STRING, false},
      {"recording", VARLINK_STRING, false}}},
    {"Pause", method_pause, {{"recordings", VARLINK_STRINGS, false}}},
    {"Reload", method_reload, {{}}},
    {"Resume", method_resume, {{"recordings", VARLINK_STRINGS, false}}},
    {"Status", method_status, {{}}},
    {"StopCapture", method_stop_capture, {{"id", VARLINK_INT, true}}},
    {"Trigger",
     method_trigger,
     {{"trigger", VARLINK_STRING, false},
      {"reason", VARLINK_STRING, false},
      {"recording", VARLINK_STRING, false},
      {"before", VARLINK_STRING, false},
      {"after", VARLINK_STRING, false},
      {"wait", VARLINK_BOOL, false}}},
    {},
};

int control_new(Manager *manager, Control **ret, Error *error) {
    static const char description[] = {
#embed "io.tacho.control.varlink" suffix(, 0)
    };
    static const VarlinkInterface interface = {CONTROL_INTERFACE, description, methods};
    sd_event *loop = manager->context.loop;
    Control *control = NEW(Control, 1);

    control->manager = manager;
    control->server = varlink_server_new(loop, &interface, control);

    int r =
        listener_new(loop, manager->settings.socket, control->server, &control->listener, error);
    if (r < 0) {
        control_free(control);
        return r;
    }

    control_configure(control);
    *ret = control;
    return 0;
}

void control_configure(Control *control) {
    control->group_error = (Error){};
    if (listener_allow_group(control->listener, control->manager->settings.allow_group,
                             &control->group_error) < 0)
        log_warning("%s", control->group_error.message);
}

void control_wind_down(Control *control) {
    captures_stop(control);
    deliveries_cancel(control);
}

void control_free(Control *control) {
    if (!control)
        return;

    listener_free(control->listener);
    varlink_server_free(control->server);
    free(control);
}
