#include "daemon/governor.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "daemon/schedule.h"

#define PERIOD_MIN NSEC_PER_SEC
#define PERIOD_MAX (5 * NSEC_PER_SEC)

/* The tick that ends a period may come this much early. */
#define PERIOD_SLACK (100 * NSEC_PER_MSEC)

/* At least once a window. 0 if nothing samples. */
static uint64_t governor_period(const Governor *governor) {
    uint64_t period = 0;

    ROLLING_FOREACH(rolling, governor->context)
        if (rolling_is_sampling(rolling))
            period = MIN(period ?: PERIOD_MAX, MAX(rolling->settings.window_time, PERIOD_MIN));
    return period;
}

static void governor_set_factor(Governor *governor, double factor) {
    static const char *const fields[] = {"TACHO_EVENT=budget", nullptr};
    RollingContext *context = governor->context;
    _cleanup_free_ char *message =
        xasprintf("tacho took %.3g%% of the CPUs against a CPUBudget of %g%%, so recordings now "
                  "sample at %.0f%% of their rate",
                  100 * governor->used, 100 * governor->budget, 100 * factor);

    log_full(factor == 1 || context->rate_factor == 1 ? LOG_NOTICE : LOG_DEBUG, fields, "%s",
             message);
    context->rate_factor = factor;

    ROLLING_FOREACH(rolling, context)
        if (rolling_is_sampling(rolling)) {
            rolling_apply_rate(rolling);
            recording_remark(rolling->recording, "budget", message, nullptr);
        }
}

/* The debt is that from before this period, so that a single one is forgiven however dear. */
static void governor_judge(Governor *governor, uint64_t elapsed) {
    double factor = governor->context->rate_factor;
    double next = budget_next_factor(factor, governor->used, governor->budget);
    uint64_t debt = governor->debt;

    governor->debt = budget_next_debt(debt, elapsed, governor->used, governor->budget);
    if (next > factor || (next < factor && debt == BUDGET_DEBT_MAX))
        governor_set_factor(governor, next);
}

static void governor_begin_period(Governor *governor, uint64_t now) {
    uint64_t period = governor_period(governor);

    governor->since = period > 0 ? clock_now() : 0;
    governor->until = now + period;
    governor->cpu_time = recorder_cpu_time(governor->context->recorder);
    governor->disturbed = governor->n_guests > 0;
}

static void on_tick(void *userdata, uint64_t now) {
    Governor *governor = userdata;

    ROLLING_FOREACH(rolling, governor->context)
        rolling_tend(rolling, now);

    if (governor->since == 0 || now + PERIOD_SLACK < governor->until)
        return;

    uint64_t cpu_time = recorder_cpu_time(governor->context->recorder);
    uint64_t elapsed = clock_now() - governor->since;

    governor->used = (double)(cpu_time - MIN(governor->cpu_time, cpu_time)) / (double)elapsed /
                     recorder_count_cpus(governor->context->recorder);
    if (!governor->disturbed)
        governor_judge(governor, elapsed);
    governor_begin_period(governor, now);
}

void governor_wake(Governor *governor) {
    if (governor->since == 0)
        governor_begin_period(governor, clock_now());
}

void governor_init(Governor *governor, RollingContext *context) {
    *governor = (Governor){.context = context};
    recorder_set_tick(context->recorder, on_tick, governor);
}

void governor_guest_begin(Governor *governor) {
    governor->n_guests++;
    governor->disturbed = true;
}

void governor_guest_end(Governor *governor) {
    governor->n_guests--;
}
