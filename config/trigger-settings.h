#pragma once

/* A [Trigger] section. */

#include "common/clock.h"
#include "config/sampling.h"
#include "config/setting-key.h"

#define SETTINGS_TRIGGERS_MAX 64
#define TRIGGER_PER_DAY_MAX 1000
#define TRIGGER_SPAN_MAX NSEC_PER_HOUR

/* What a client fires if it names no trigger. It is there without a section, too. */
#define TRIGGER_MANUAL "manual"

typedef struct Settings Settings;

typedef enum Symptom {
    SYMPTOM_REQUEST, /* only a client fires the trigger */
    SYMPTOM_CPU_USAGE,
    SYMPTOM_CPU_PRESSURE,
    SYMPTOM_MEMORY_PRESSURE,
    SYMPTOM_IO_PRESSURE,
    SYMPTOM_CPU_THROTTLING,
    SYMPTOM_OOM_KILL,
} Symptom;

typedef struct Condition {
    Symptom symptom;
    double threshold; /* a share; 0 for OOM kills */
} Condition;

typedef struct TriggerSettings {
    char *name;
    char *origin; /* "PATH:LINE" of its last heading */
    bool enabled;

    Condition when;
    uint64_t hold;     /* For= */
    Sampling sampling; /* only the unit or cgroup to watch, and the frequency during After= */

    char *recording; /* nullptr only for the manual trigger, if there is no recording */
    uint64_t before, after;
    uint64_t cooldown, max_per_day;
} TriggerSettings;

extern const SettingKey trigger_keys[];

/* As When= spells it. */
const char *symptom_name(Symptom symptom);

/* With the defaults. */
void trigger_settings_init(TriggerSettings *trigger, const char *name);

/* Checks a trigger and settles its recording; the second does so for all, and adds the manual one.
 */
int trigger_settings_finish(TriggerSettings *trigger, const Settings *settings, Error *error);
int settings_finish_triggers(Settings *settings, Error *error);

/* Whether a watch can carry on when its settings change from `a` to `b`. */
bool trigger_settings_watch_alike(const TriggerSettings *a, const TriggerSettings *b);
void trigger_settings_copy(TriggerSettings *to, const TriggerSettings *from);
void trigger_settings_done(TriggerSettings *trigger);
