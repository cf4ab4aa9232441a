#include "daemon/governor.h"

#include "common/alloc.h"
#include "common/log.h"
#include "daemon/schedule.h"
#include "daemon/timer.h"

#define PERIOD_MIN NSEC_PER_SEC
#define PERIOD_MAX (5 * NSEC_PER_SEC)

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
        xasprintf("tacho took %.2g%% of the CPUs against a CPUBudget of %.2g%%, so recordings now "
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

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    Governor *governor = userdata;
    uint64_t cpu_time = recorder_cpu_time(governor->context->recorder);
    uint64_t elapsed = clock_now() - TAKE_VALUE(governor->since, 0);

    governor->used = (double)(cpu_time - MIN(governor->cpu_time, cpu_time)) / (double)elapsed /
                     recorder_count_cpus(governor->context->recorder);
    if (!governor->disturbed)
        governor_judge(governor, elapsed);
    governor_wake(governor);
    return 0;
}

void governor_wake(Governor *governor) {
    uint64_t period = governor_period(governor);

    if (governor->since > 0 || period == 0)
        return;

    governor->since = clock_now();
    governor->cpu_time = recorder_cpu_time(governor->context->recorder);
    governor->disturbed = governor->n_guests > 0;
    timer_set(governor->timer, period);
}

void governor_init(Governor *governor, RollingContext *context) {
    *governor = (Governor){
        .context = context,
        .timer = timer_new(context->loop, NSEC_PER_SEC, on_timer, governor),
    };
}

void governor_done(Governor *governor) {
    sd_event_source_disable_unref(governor->timer);
}

void governor_guest_begin(Governor *governor) {
    governor->n_guests++;
    governor->disturbed = true;
}

void governor_guest_end(Governor *governor) {
    governor->n_guests--;
}
