#include "daemon/incidents/triggers.h"

#include <utlist.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timespan.h"
#include "daemon/incidents/rule.h"
#include "daemon/incidents/watch.h"
#include "daemon/status.h"

typedef struct Trigger {
    Triggers *owner;
    TriggerSettings settings;
    Watch *watch; /* nullptr if only clients fire it, or it is disabled */
    uint64_t n_fired;
    bool held_back; /* and has said so since it last fired */
    struct Trigger *next;
} Trigger;

struct Triggers {
    Manager *manager;
    IncidentDesk desk;
    Trigger *list;
};

static Trigger *trigger_find(Trigger *list, const char *name) {
    while (list && strcasecmp(list->settings.name, name) != 0)
        list = list->next;
    return list;
}

static RuleDelay triggers_delay(const Triggers *triggers, const TriggerSettings *settings) {
    size_t n;
    _cleanup_free_ uint64_t *fired = logbook_firings(&triggers->desk.logbook, settings->name, &n);

    return rule_delay(settings, fired, n, clock_wall());
}

int triggers_fire(Triggers *triggers, const TriggerSettings *settings, const char *reason,
                  json_t *readings, IncidentWaiter waiter, Error *error) {
    RuleDelay delay = triggers_delay(triggers, settings);
    Trigger *trigger = trigger_find(triggers->list, settings->name);
    char span[TIME_TEXT_MAX];

    if (delay.span > 0)
        return error_set(error, -EBUSY, "%s= of [Trigger %s] allows the next incident in %s",
                         delay.setting, settings->name,
                         timespan_format(ALIGN_TO(delay.span, NSEC_PER_SEC), span));

    /* An incident that can only be empty would still use up the cooldown. */
    const Rolling *rolling = rolling_find(&triggers->manager->context, settings->recording);
    if (rolling && rolling_has_rested(rolling, settings->before))
        return error_set(
            error, -ENODATA,
            "the recording %s is %s, so it has nothing of that time; see 'tacho status'",
            settings->recording, rolling_state_name(rolling));

    int r = incident_open(&triggers->desk, settings, reason, readings, waiter, error);
    if (r >= 0 && trigger) {
        trigger->n_fired++;
        trigger->held_back = false;
    }
    return r;
}

static void on_condition(void *userdata, const char *reason, json_t *readings) {
    static const char *const fields[] = {"TACHO_EVENT=incident-skipped", nullptr};
    Trigger *trigger = userdata;
    Error error;

    /* The incident that is under way covers this. */
    if (incident_desk_count(&trigger->owner->desk, trigger->settings.name) > 0)
        return;

    if (triggers_fire(trigger->owner, &trigger->settings, reason, readings, (IncidentWaiter){},
                      &error) < 0 &&
        !TAKE_VALUE(trigger->held_back, true))
        log_full(LOG_NOTICE, fields, "%s, but %s", reason, error.message);
}

static void trigger_configure(Trigger *trigger, const TriggerSettings *wanted) {
    if (!wanted->enabled || !trigger_settings_watch_alike(&trigger->settings, wanted))
        watch_free(TAKE_PTR(trigger->watch));

    trigger_settings_done(&trigger->settings);
    trigger_settings_copy(&trigger->settings, wanted);

    if (!trigger->watch && wanted->enabled && wanted->when.symptom != SYMPTOM_REQUEST)
        trigger->watch = watch_new(trigger->owner->manager->context.loop, &trigger->settings,
                                   on_condition, trigger);
}

static void trigger_list_free(Trigger *list) {
    Trigger *trigger, *next;

    LL_FOREACH_SAFE(list, trigger, next) {
        watch_free(trigger->watch);
        trigger_settings_done(&trigger->settings);
        free(trigger);
    }
}

void triggers_configure(Triggers *triggers) {
    const Settings *settings = &triggers->manager->settings;
    Trigger *old = TAKE_PTR(triggers->list);

    for (size_t i = 0; i < settings->n_triggers; i++) {
        Trigger *trigger = trigger_find(old, settings->triggers[i].name);

        if (trigger)
            LL_DELETE(old, trigger);
        else
            trigger = NEW(Trigger, 1);
        trigger->owner = triggers;
        LL_APPEND(triggers->list, trigger);
        trigger_configure(trigger, &settings->triggers[i]);
    }
    trigger_list_free(old);
    incident_desk_apply_rates(&triggers->desk);
}

Triggers *triggers_new(Manager *manager) {
    Triggers *triggers = NEW(Triggers, 1);

    triggers->manager = manager;
    incident_desk_init(&triggers->desk, manager);
    triggers_configure(triggers);
    return triggers;
}

void triggers_wind_down(Triggers *triggers) {
    Trigger *trigger;

    LL_FOREACH(triggers->list, trigger)
        watch_free(TAKE_PTR(trigger->watch));
    incident_desk_wind_down(&triggers->desk);
}

void triggers_free(Triggers *triggers) {
    if (!triggers)
        return;

    trigger_list_free(triggers->list);
    incident_desk_done(&triggers->desk);
    free(triggers);
}

const IncidentDesk *triggers_desk(const Triggers *triggers) {
    return &triggers->desk;
}

static const char *trigger_error(const Trigger *trigger) {
    return incident_desk_error(&trigger->owner->desk, trigger->settings.name)
               ?: trigger->watch ? watch_error(trigger->watch)
                                 : nullptr;
}

static const char *trigger_state(const Trigger *trigger) {
    if (trigger_error(trigger))
        return "failing";
    if (incident_desk_count(&trigger->owner->desk, trigger->settings.name) > 0)
        return "firing";
    if (!trigger->settings.enabled || !trigger->settings.recording)
        return "disabled";
    return trigger->watch ? watch_state(trigger->watch) : "ready";
}

static json_t *trigger_to_json(const Trigger *trigger) {
    const TriggerSettings *settings = &trigger->settings;
    uint64_t delay = triggers_delay(trigger->owner, settings).span;
    size_t n;
    _cleanup_free_ uint64_t *fired =
        logbook_firings(&trigger->owner->desk.logbook, settings->name, &n);

    return json_pack("{ss ss ss so sI so so}", "name", settings->name, "when",
                     symptom_name(settings->when.symptom), "state", trigger_state(trigger), "error",
                     text_to_json(trigger_error(trigger)), "incidents",
                     (json_int_t)trigger->n_fired, "last_fired",
                     wall_to_json(n > 0 ? fired[n - 1] : 0), "held_until",
                     wall_to_json(delay > 0 ? clock_wall() + delay : 0));
}

json_t *triggers_to_json(const Triggers *triggers, bool *healthy) {
    json_t *list = json_array();
    const Trigger *trigger;

    LL_FOREACH(triggers->list, trigger) {
        *healthy &= !trigger_error(trigger);
        json_array_append_new(list, trigger_to_json(trigger));
    }
    return list;
}

void triggers_describe_incident(const Triggers *triggers, uint64_t start_wall, json_t *into) {
    const LogbookEntry *entry = logbook_find(&triggers->desk.logbook, start_wall);

    if (entry)
        json_object_update_new(into, json_pack("{ss so so}", "trigger", entry->trigger, "reason",
                                               text_to_json(entry->reason), "fired",
                                               wall_to_json(entry->fired_wall)));
}
