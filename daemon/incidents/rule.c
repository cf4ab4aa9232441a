#include "daemon/incidents/rule.h"

#define INTERVALS_PER_HOLD 4
#define INTERVAL_MIN (250 * NSEC_PER_MSEC)
#define INTERVAL_MAX (5 * NSEC_PER_SEC)

static double value_between(Symptom symptom, GaugeReading from, GaugeReading to) {
    /* The kernel's idle and I/O wait totals can step back. */
    double gain = to.amount > from.amount ? (double)(to.amount - from.amount) : 0;

    if (symptom == SYMPTOM_OOM_KILL)
        return gain;
    return to.whole > from.whole ? gain / (double)(to.whole - from.whole) : 0;
}

static void rule_remember(Rule *rule, RuleValue value) {
    if (rule->n_values == RULE_VALUES_MAX)
        memmove(rule->values, rule->values + 1, --rule->n_values * sizeof(RuleValue));
    rule->values[rule->n_values++] = value;
}

bool rule_feed(Rule *rule, const TriggerSettings *trigger, GaugeReading reading) {
    GaugeReading last = TAKE_VALUE(rule->last, reading);

    if (!TAKE_VALUE(rule->has_last, true)) {
        rule->above = false;
        return false;
    }

    double value = value_between(trigger->when.symptom, last, reading);
    rule_remember(rule, (RuleValue){reading.time, value});

    if (!rule->above)
        rule->above_since = last.time;
    rule->above = value > trigger->when.threshold;
    if (!rule->above || reading.time - rule->above_since < trigger->hold)
        return false;

    rule->above = false;
    return true;
}

double rule_value(const Rule *rule) {
    return rule->n_values > 0 ? rule->values[rule->n_values - 1].value : 0;
}

uint64_t rule_interval(const TriggerSettings *trigger) {
    if (trigger->hold == 0)
        return NSEC_PER_SEC;
    return MIN(MAX(trigger->hold / INTERVALS_PER_HOLD, INTERVAL_MIN), INTERVAL_MAX);
}

/* A time further ahead than `span` is from before a step of the clock, and holds nothing up: a
 * trigger must not sleep until the clock has caught up with it. */
static uint64_t span_left(uint64_t since_wall, uint64_t span, uint64_t now_wall) {
    uint64_t distance = since_wall > now_wall ? since_wall - now_wall : now_wall - since_wall;

    return distance < span ? span - distance : 0;
}

RuleDelay rule_delay(const TriggerSettings *trigger, const uint64_t *fired_wall, size_t n_fired,
                     uint64_t now_wall) {
    RuleDelay cooldown = {.setting = "Cooldown"}, daily = {.setting = "MaxPerDay"};

    if (n_fired > 0)
        cooldown.span = span_left(fired_wall[n_fired - 1], trigger->cooldown, now_wall);
    if (n_fired >= trigger->max_per_day)
        daily.span = span_left(fired_wall[n_fired - trigger->max_per_day], NSEC_PER_DAY, now_wall);
    return daily.span > cooldown.span ? daily : cooldown;
}
