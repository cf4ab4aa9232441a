#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "collectors/pmu/event.h"
#include "collectors/topdown/topdown-meter.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/perfdata/checksum.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/u64map.h"
#include "daemon/control/control.h"
#include "daemon/incidents/triggers.h"
#include "daemon/manager.h"
#include "daemon/metrics.h"

/* Also sets the digest of all that the recording takes from tables of its own. */
static int recording_check(RecordingSettings *recording, Error *error) {
    const Sampling *sampling = &recording->sampling;
    _cleanup_(event_list_done) EventList events = {};
    uint64_t digest = 0;

    int r = sampling->metric_tables ? topdown_meter_check(sampling, &digest, error) : 0;
    STRV_FOREACH(text, sampling->events)
        if (r >= 0)
            r = event_list_parse(&events, *text, sampling->metric_tables, error);
    if (r < 0) {
        error_prefix(error, "%s: [Recording %s]", recording->origin, recording->name);
        return r;
    }

    for (size_t i = 0; i < events.n_events && sampling->metric_tables; i++)
        digest =
            u64_hash(digest) ^ checksum_of(&events.events[i].attr, sizeof(events.events[i].attr));
    recording->tables_digest = digest;
    return 0;
}

int manager_check_settings(const char *path, const Settings *current, Settings *ret, Error *error) {
    _cleanup_(settings_done) Settings settings = {};

    int r = settings_load(path, &settings, error);
    for (size_t i = 0; r >= 0 && i < settings.n_recordings; i++) {
        RecordingSettings *recording = &settings.recordings[i];
        const RecordingSettings *known =
            current ? settings_find_recording(current, recording->name) : nullptr;

        if (recording->enabled && (recording->sampling.metric_tables || !known ||
                                   !recording_settings_compatible(known, recording)))
            r = recording_check(recording, error);
    }
    if (r >= 0)
        *ret = TAKE_STRUCT(settings);
    return r;
}

int manager_load_settings(Manager *manager, Error *error) {
    Settings *settings = &manager->settings;

    int r = settings_load(manager->settings_path, settings, error);
    for (size_t i = 0; r >= 0 && i < settings->n_recordings; i++) {
        RecordingSettings *recording = &settings->recordings[i];

        if (recording->enabled && recording->sampling.metric_tables)
            recording_check(recording, nullptr);
    }
    return r;
}

static void outcome_add(json_t *outcome, const char *list, const char *text) {
    json_array_append_new(json_object_get(outcome, list), text_to_json(text));
}

/* Starts and restarts what `settings` asks for, and fails if any of those does not come up. */
static int rollings_start_changed(RollingContext *context, const Settings *settings,
                                  json_t *outcome, Error *error) {
    int r = 0;

    for (size_t i = 0; i < settings->n_recordings; i++) {
        const RecordingSettings *wanted = &settings->recordings[i];
        Rolling *old = rolling_find(context, wanted->name);

        if (old && recording_settings_compatible(&old->settings, wanted)) {
            outcome_add(outcome, "unchanged", wanted->name);
            continue;
        }

        outcome_add(outcome, old ? "restarted" : "started", wanted->name);

        const Rolling *rolling = rolling_new(context, wanted, old, "the settings were reloaded");
        if (rolling_is_failing(rolling))
            r = error_set(error, -EINVAL, "%s: [Recording %s]: %s", wanted->origin, wanted->name,
                          rolling->last_error.message);
    }
    return r;
}

static void rollings_stop_removed(RollingContext *context, const Settings *settings,
                                  json_t *outcome) {
    for (Rolling *rolling = context->rollings, *next; rolling; rolling = next) {
        next = rolling->next;
        if (!rolling->retired && !settings_find_recording(settings, rolling->settings.name)) {
            outcome_add(outcome, "stopped", rolling->settings.name);
            rolling_retire(rolling);
        }
    }
}

static void setting_keep(const char *name, char **wanted, const char *current, json_t *outcome) {
    if (streq(*wanted, current))
        return;

    outcome_add(outcome, "need_restart", name);
    free(TAKE_VALUE(*wanted, xstrdup(current)));
}

static int manager_take_settings(Manager *manager, json_t *outcome, Error *error) {
    _cleanup_(settings_done) Settings settings = {};
    RollingContext *context = &manager->context;

    int r = manager_check_settings(manager->settings_path, &manager->settings, &settings, error);
    if (r < 0)
        return r;

    /* Some mistakes, such as a CPU that is not there, show only in the attempt. */
    r = rollings_start_changed(context, &settings, outcome, error);
    if (r < 0) {
        rollings_stop_removed(context, &manager->settings, nullptr);
        rollings_start_changed(context, &manager->settings, nullptr, nullptr);
        return r;
    }
    rollings_stop_removed(context, &settings, outcome);

    setting_keep("Socket", &settings.socket, manager->settings.socket, outcome);
    setting_keep("StateDirectory", &settings.state_directory, manager->settings.state_directory,
                 outcome);
    settings_done(&manager->settings);
    manager->settings = TAKE_STRUCT(settings);

    metrics_configure(manager->metrics);
    manager->governor.budget = manager->settings.cpu_budget;
    store_configure(context->store, &manager->settings);
    control_configure(manager->control);
    return 0;
}

int manager_reload(Manager *manager, json_t **ret, Error *error) {
    static const char *const fields[] = {"TACHO_EVENT=reload", nullptr};
    _cleanup_json_ json_t *outcome = json_pack("{s:[], s:[], s:[], s:[], s:[]}", "started",
                                               "restarted", "stopped", "unchanged", "need_restart");
    size_t i;
    json_t *name;

    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now() / NSEC_PER_USEC);
    int r = manager_take_settings(manager, outcome, error);
    triggers_configure(manager->triggers);
    sd_notify(false, "READY=1");

    if (r < 0) {
        error_format(error, r, "%s; the last good settings stay in force", error->message);
        log_full(LOG_ERR, fields, "%s", error->message);
        return r;
    }

    log_full(LOG_INFO, fields, "reloaded %s: %zu started, %zu restarted, %zu stopped",
             manager->settings_path, json_array_size(json_object_get(outcome, "started")),
             json_array_size(json_object_get(outcome, "restarted")),
             json_array_size(json_object_get(outcome, "stopped")));
    json_array_foreach(json_object_get(outcome, "need_restart"), i, name)
        log_full(LOG_WARNING, fields, "the new %s= takes a restart", json_string_value(name));

    *ret = TAKE_PTR(outcome);
    return 0;
}
