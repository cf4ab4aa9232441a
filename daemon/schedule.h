#pragma once

/* When rolling recordings run, and how fast. This touches no clock. */

#include "config/settings.h"

/* The slowest that the CPU budget makes a recording, as a share of its rate. */
#define BUDGET_FACTOR_MIN (1.0 / 32)

typedef struct ScheduleSlot {
    bool active;
    uint64_t changes_in; /* UINT64_MAX: never */
} ScheduleSlot;

/* Turns start at the multiples of Every= in UTC, delayed by a part of Jitter= that depends only on
 * `host`, any text that tells hosts apart, and the recording's name. */
ScheduleSlot schedule_at(const RecordingSettings *recording, const char *host, uint64_t now_wall);

/* The wait after that many failures in a row. */
uint64_t schedule_back_off(unsigned n_failures);

/* What the daemon has taken beyond its budget, as the time in which the budget would make up for
 * it. Rates are lowered only at the limit, because starting and meeting new programs come in
 * bursts. */
#define BUDGET_DEBT_MAX NSEC_PER_MINUTE
uint64_t budget_next_debt(uint64_t debt, uint64_t elapsed, double used, double budget);

/* The share of their rates to give recordings next, after they cost `used` at `factor`. */
double budget_next_factor(double factor, double used, double budget);
