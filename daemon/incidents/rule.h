#pragma once

/* When a trigger's condition holds, and when it may fire. This touches no clock. */

#include "collectors/host/gauge.h"

#define RULE_VALUES_MAX 16

/* A share, or a number of kills, over the interval that ended at `time`. */
typedef struct RuleValue {
    uint64_t time;
    double value;
} RuleValue;

/* All zeros is a rule that has seen nothing. */
typedef struct Rule {
    GaugeReading last;
    bool has_last, above;
    uint64_t above_since;
    RuleValue values[RULE_VALUES_MAX]; /* the latest, oldest first */
    size_t n_values;
} Rule;

/* Returns true once every interval for a span of For= was above the threshold. That span then has
 * to pass anew. */
bool rule_feed(Rule *rule, const TriggerSettings *trigger, GaugeReading reading);

/* The latest value; 0 if there is none. */
double rule_value(const Rule *rule);

/* How often to read the gauge. */
uint64_t rule_interval(const TriggerSettings *trigger);

typedef struct RuleDelay {
    uint64_t span;       /* 0: it may fire now */
    const char *setting; /* the one that says so */
} RuleDelay;

/* `fired_wall` are the times at which the trigger fired, oldest first. */
RuleDelay rule_delay(const TriggerSettings *trigger, const uint64_t *fired_wall, size_t n_fired,
                     uint64_t now_wall);
