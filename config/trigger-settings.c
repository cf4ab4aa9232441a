#include "config/trigger-settings.h"

#include <math.h>

#include "common/alloc.h"
#include "common/number.h"
#include "common/text.h"
#include "config/settings.h"
#include "config/value.h"

static const char *const symptom_names[] = {
    [SYMPTOM_REQUEST] = "request",           [SYMPTOM_CPU_USAGE] = "cpu-usage",
    [SYMPTOM_CPU_PRESSURE] = "cpu-pressure", [SYMPTOM_MEMORY_PRESSURE] = "memory-pressure",
    [SYMPTOM_IO_PRESSURE] = "io-pressure",   [SYMPTOM_CPU_THROTTLING] = "cpu-throttling",
    [SYMPTOM_OOM_KILL] = "oom-kill",         nullptr,
};

const char *symptom_name(Symptom symptom) {
    return symptom_names[symptom];
}

/* Unlike other shares, it may be 0, and above 100% for a unit that uses several CPUs. */
static int threshold_parse(char *text, double *ret, Error *error) {
    char *end;

    text = text_strip(text);
    double percent = strtod(text, &end);
    if (end == text || !isfinite(percent) || percent < 0 || !streq(end + strspn(end, " \t"), "%"))
        return error_set(error, -EINVAL, "'%.100s' is not a percentage, such as 90%%", text);

    *ret = percent / 100;
    return 0;
}

static int parse_condition(const char *value, void *field, Error *error) {
    _cleanup_free_ char *copy = xstrdup(value);
    char *threshold = copy;
    Condition condition = {};

    if (strpbrk(value, "<="))
        return error_set(error, -EINVAL, "the only comparison is '>', as in cpu-usage > 90%%");

    const char *name = text_strip(strsep(&threshold, ">"));
    int r = value_parse_choice(name, symptom_names, error);
    if (r < 0)
        return r;
    condition.symptom = r;

    bool is_share = r != SYMPTOM_REQUEST && r != SYMPTOM_OOM_KILL;
    if (is_share && !threshold)
        return error_set(error, -EINVAL, "%s needs a threshold, as in %s > 50%%", name, name);
    if (!is_share && threshold)
        return error_set(error, -EINVAL, "%s takes no threshold; leave it out", name);

    r = threshold ? threshold_parse(threshold, &condition.threshold, error) : 0;
    if (r >= 0)
        *(Condition *)field = condition;
    return r;
}

static int parse_unit(const char *value, void *field, Error *error) {
    return sampling_set(field, "Unit", value, error);
}

static int parse_cgroup(const char *value, void *field, Error *error) {
    return sampling_set(field, "CGroup", value, error);
}

static int parse_frequency(const char *value, void *field, Error *error) {
    return sampling_set(field, "Frequency", value, error);
}

static int parse_span(const char *value, void *field, Error *error) {
    int r = setting_parse_span(value, field, error);

    if (r >= 0 && *(uint64_t *)field > TRIGGER_SPAN_MAX)
        return error_set(error, -ERANGE, "'%.100s' is longer than 1h", value);
    return r;
}

static int parse_count(const char *value, void *field, Error *error) {
    uint64_t *count = field;

    if (number_parse_u64(value, 10, count) < 0 || *count < 1 || *count > TRIGGER_PER_DAY_MAX)
        return error_set(error, -EINVAL, "'%.100s' is not a number from 1 to %d", value,
                         TRIGGER_PER_DAY_MAX);
    return 0;
}

const SettingKey trigger_keys[] = {
    {"Enabled", setting_parse_bool, offsetof(TriggerSettings, enabled), "yes"},
    {"When", parse_condition, offsetof(TriggerSettings, when), "request"},
    {"For", parse_span, offsetof(TriggerSettings, hold), "0"},
    {"Unit", parse_unit, offsetof(TriggerSettings, sampling), ""},
    {"CGroup", parse_cgroup, offsetof(TriggerSettings, sampling), ""},
    {"Recording", setting_parse_text, offsetof(TriggerSettings, recording), ""},
    {"Before", parse_span, offsetof(TriggerSettings, before), "2min"},
    {"After", parse_span, offsetof(TriggerSettings, after), "30s"},
    {"Frequency", parse_frequency, offsetof(TriggerSettings, sampling), "997"},
    {"Cooldown", setting_parse_span, offsetof(TriggerSettings, cooldown), "15min"},
    {"MaxPerDay", parse_count, offsetof(TriggerSettings, max_per_day), "24"},
    {},
};

void trigger_settings_init(TriggerSettings *trigger, const char *name) {
    *trigger = (TriggerSettings){.name = xstrdup(name)};
    setting_keys_reset(trigger_keys, trigger);
}

static int trigger_check(const TriggerSettings *trigger, Error *error) {
    const Sampling *scope = &trigger->sampling;
    Symptom symptom = trigger->when.symptom;
    bool whole_host = !scope->unit && (!scope->cgroup || streq(scope->cgroup, "/"));

    if (scope->unit && scope->cgroup)
        return error_set(error, -EINVAL, "set Unit= or CGroup=, not both");
    if (symptom == SYMPTOM_REQUEST && (!whole_host || trigger->hold > 0))
        return error_set(error, -EINVAL, "say what to watch for, as in When=cpu-usage > 90%%");
    if (symptom == SYMPTOM_OOM_KILL && trigger->hold > 0)
        return error_set(error, -EINVAL, "an OOM kill fires at once; leave out For=");
    if (symptom == SYMPTOM_CPU_THROTTLING && whole_host)
        return error_set(error, -EINVAL,
                         "cpu-throttling needs the Unit= or CGroup= that has a quota");
    if (trigger->when.threshold >= 1 && (whole_host || symptom != SYMPTOM_CPU_USAGE))
        return error_set(error, -EINVAL, "%s never exceeds 100%%; lower the threshold",
                         symptom_name(symptom));
    if (trigger->before + trigger->after == 0)
        return error_set(error, -EINVAL, "Before= and After= are both 0, which would save nothing");
    return 0;
}

TriggerSettings *settings_find_trigger(const Settings *settings, const char *name) {
    for (size_t i = 0; i < settings->n_triggers; i++)
        if (strcasecmp(settings->triggers[i].name, name) == 0)
            return &settings->triggers[i];
    return nullptr;
}

/* The first that runs all the time, if possible one of the whole host. */
static const RecordingSettings *default_recording(const Settings *settings) {
    const RecordingSettings *first = nullptr;

    for (size_t i = 0; i < settings->n_recordings; i++) {
        const RecordingSettings *recording = &settings->recordings[i];
        const Sampling *sampling = &recording->sampling;

        if (!recording->enabled || recording->every > 0)
            continue;
        if (!sampling->unit && !sampling->cgroup && sampling->n_pids == 0)
            return recording;
        first = first ?: recording;
    }
    return first;
}

static int trigger_choose_recording(TriggerSettings *trigger, const Settings *settings,
                                    Error *error) {
    const RecordingSettings *recording = trigger->recording
                                             ? settings_find_recording(settings, trigger->recording)
                                             : default_recording(settings);

    if (!recording && trigger->recording) {
        Suggestion suggestion = {.typed = trigger->recording};

        for (size_t i = 0; i < settings->n_recordings; i++)
            suggestion_consider(&suggestion, settings->recordings[i].name);
        return suggestion_refuse(&suggestion, "recording", error);
    }
    if (!recording || !recording->enabled || recording->every > 0)
        return error_set(error, -EINVAL,
                         "the lead-up needs a [Recording] that is enabled and has no Every=");

    value_replace(&trigger->recording, recording->name);
    if (trigger->before + trigger->after > recording->keep_for)
        return error_set(error, -EINVAL,
                         "Before= and After= together exceed the KeepFor= of [Recording %s]",
                         recording->name);
    return 0;
}

int trigger_settings_finish(TriggerSettings *trigger, const Settings *settings, Error *error) {
    int r = trigger_check(trigger, error);

    return r >= 0 && trigger->enabled ? trigger_choose_recording(trigger, settings, error) : r;
}

int settings_finish_triggers(Settings *settings, Error *error) {
    for (size_t i = 0; i < settings->n_triggers; i++) {
        TriggerSettings *trigger = &settings->triggers[i];

        int r = trigger_settings_finish(trigger, settings, error);
        if (r < 0) {
            error_prefix(error, "%s: [Trigger %s]", trigger->origin, trigger->name);
            return r;
        }
    }

    if (!settings_find_trigger(settings, TRIGGER_MANUAL)) {
        TriggerSettings *manual = ARRAY_APPEND(settings->triggers, settings->n_triggers);

        /* Two alerts in a row may well be about two things. */
        trigger_settings_init(manual, TRIGGER_MANUAL);
        manual->cooldown = 0;

        /* A short KeepFor= must not rule out a trigger that nobody has configured. */
        const RecordingSettings *recording = default_recording(settings);
        if (recording) {
            manual->recording = xstrdup(recording->name);
            manual->after = MIN(manual->after, recording->keep_for / 2);
            manual->before = MIN(manual->before, recording->keep_for - manual->after);
        }
    }
    return 0;
}

bool trigger_settings_watch_alike(const TriggerSettings *a, const TriggerSettings *b) {
    return a->when.symptom == b->when.symptom && CMP(a->when.threshold, b->when.threshold) == 0 &&
           a->hold == b->hold && sampling_equal(&a->sampling, &b->sampling);
}

void trigger_settings_copy(TriggerSettings *to, const TriggerSettings *from) {
    *to = *from;
    to->name = xstrdup(from->name);
    to->origin = from->origin ? xstrdup(from->origin) : nullptr;
    to->recording = from->recording ? xstrdup(from->recording) : nullptr;
    sampling_copy(&to->sampling, &from->sampling);
}

void trigger_settings_done(TriggerSettings *trigger) {
    free(trigger->name);
    free(trigger->origin);
    free(trigger->recording);
    sampling_done(&trigger->sampling);
}
