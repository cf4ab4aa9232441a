#include "common/alloc.h"
#include "common/text.h"
#include "config/value.h"
#include "daemon/control/control.h"
#include "daemon/incidents/triggers.h"
#include "daemon/status.h"

typedef struct Request {
    const Triggers *triggers;
    VarlinkCall *call; /* nullptr once its client is gone */
} Request;

static void on_gone(void *userdata) {
    Request *request = userdata;

    request->call = nullptr;
}

static void on_told(void *userdata, const LogbookEntry *entry, const char *failure) {
    _cleanup_free_ Request *request = userdata;
    _cleanup_free_ char *path = incident_path(triggers_desk(request->triggers), entry);

    if (request->call && failure)
        control_fail(request->call, "Failed", "%s", failure);
    else if (request->call)
        varlink_reply(request->call,
                      json_pack("{ss so so so}", "trigger", entry->trigger, "path",
                                text_to_json(path), "start", wall_to_json(entry->since_wall), "end",
                                wall_to_json(entry->until_wall)));
}

/* The trigger's settings, with what the call overrides. */
static int settings_for_call(const Settings *settings, const json_t *parameters,
                             TriggerSettings *ret, Error *error) {
    static const char *const overridable[] = {"recording", "before", "after"};
    Suggestion suggestion = {.typed = parameter_text(parameters, "trigger") ?: TRIGGER_MANUAL};

    const TriggerSettings *known = settings_find_trigger(settings, suggestion.typed);
    if (!known) {
        for (size_t i = 0; i < settings->n_triggers; i++)
            suggestion_consider(&suggestion, settings->triggers[i].name);
        return suggestion_refuse(&suggestion, "trigger", error);
    }
    if (!known->enabled)
        return error_set(error, -EINVAL, "[Trigger %s] has Enabled=no", known->name);

    trigger_settings_copy(ret, known);
    for (size_t i = 0; i < ELEMENTSOF(overridable); i++) {
        const char *value = parameter_text(parameters, overridable[i]);

        int r = value ? setting_key_set(setting_key_find(trigger_keys, overridable[i]), ret, value,
                                        error)
                      : 0;
        if (r < 0) {
            error_prefix(error, "%s", overridable[i]);
            return r;
        }
    }
    return trigger_settings_finish(ret, settings, error);
}

/* An alert with much to say is no reason to lose its incident. The cut spares a UTF-8 sequence. */
static char *reason_cut(const char *given) {
    size_t n = strnlen(given, INCIDENT_REASON_MAX);

    while (n > 0 && (given[n] & 0xc0) == 0x80)
        n--;
    return xstrndup(given, n);
}

void method_trigger(VarlinkCall *call, const json_t *parameters, void *userdata) {
    _cleanup_(trigger_settings_done) TriggerSettings settings = {};
    const char *given = parameter_text(parameters, "reason");
    const char *recording = parameter_text(parameters, "recording");
    Manager *manager = ((Control *)userdata)->manager;
    Error error;

    if (!control_is_open(userdata, call) ||
        (recording && *recording && !control_check_recording(userdata, call, recording)))
        return;
    if (settings_for_call(&manager->settings, parameters, &settings, &error) < 0) {
        control_fail(call, "InvalidRequest", "%s", error.message);
        return;
    }

    _cleanup_free_ char *reason =
        given && *given ? reason_cut(given)
                        : xasprintf("requested by user %u", varlink_call_peer(call).uid);
    Request *request = xmemdup(&(Request){manager->triggers, call}, sizeof(Request));
    IncidentWaiter waiter = {on_told, request, json_is_true(json_object_get(parameters, "wait"))};

    int r = triggers_fire(manager->triggers, &settings, reason, nullptr, waiter, &error);
    if (r < 0) {
        control_fail(call, r == -EBUSY ? "Busy" : "Failed", "%s", error.message);
        free(request);
        return;
    }
    varlink_call_watch(call, on_gone, nullptr, request);
}
