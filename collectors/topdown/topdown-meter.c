#include "collectors/topdown/topdown-meter.h"

#include <math.h>

#include "collectors/host/architecture.h"
#include "collectors/host/cpu-id.h"
#include "collectors/host/host.h"
#include "collectors/topdown/topdown-counters.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/perfdata/checksum.h"
#include "common/perfdata/notes.h"
#include "common/perfdata/topdown-tally.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/thread.h"
#include "common/u64map.h"

/* A reading interrupts every CPU and takes room. So the time between two grows with the meter's
 * age: a capture gets every second, a recording that runs all day every tenth. */
#define INTERVAL_MAX (10 * NSEC_PER_SEC)
#define INTERVALS_PER_AGE 10

/* How often the meter is called. A cut makes a call early. */
#define TICK NSEC_PER_SEC

/* The measuring of one core PMU. */
typedef struct Gauge {
    TopdownChoice choice;
    TopdownCounters *counters; /* nullptr if there is nothing to count */
    Buffer reading;            /* the latest of these counters */
    int failure;               /* to open counters that the host has */
    bool confirmed;
    bool plan_is_noted;

    uint64_t next_reading;
    uint64_t earliest_reading; /* a rest must be followed by enough counting to stand for it */
    bool resting;
} Gauge;

struct TopdownMeter {
    Sampling sampling;
    TopdownScope scope;
    CpuSet online;

    PmuList pmus;
    Gauge *gauges;
    size_t n_gauges;
    char **complaints;

    /* While `starting`, the thread alone may touch the scope and the gauges. */
    pthread_t thread;
    bool starting;

    bool new_window; /* which has none of the plans yet */
    bool may_rest;
    uint64_t born;
};

static void gauge_stop(Gauge *gauge) {
    topdown_counters_freep(&gauge->counters);
    gauge->counters = nullptr;
    buffer_done(&gauge->reading);
    gauge->resting = false;
    gauge->next_reading = gauge->earliest_reading = 0;
}

static void gauge_start(Gauge *gauge) {
    Error error;

    if (!gauge->confirmed) {
        gauge->failure = topdown_choice_confirm(&gauge->choice);
        gauge->confirmed = true;
        gauge->plan_is_noted = false;
    }
    if (gauge->counters || gauge->choice.plan->n_groups == 0)
        return;

    gauge->failure = topdown_counters_open(&gauge->choice, &gauge->counters, &error);
    if (gauge->failure < 0) {
        topdown_choice_give_up(&gauge->choice, error.message);
        gauge->plan_is_noted = false;
    }
}

static void *start_gauges(void *userdata) {
    TopdownMeter *meter = userdata;

    for (size_t i = 0; i < meter->n_gauges; i++)
        gauge_start(&meter->gauges[i]);
    return nullptr;
}

static bool has_events(const TopdownMeter *meter) {
    for (size_t i = 0; i < meter->n_gauges; i++) {
        const TopdownChoice *choice = &meter->gauges[i].choice;

        if (choice->plan ? choice->plan->n_groups > 0 : choice->candidates[0].recipe.n_events > 0)
            return true;
    }
    return false;
}

static void meter_start(TopdownMeter *meter) {
    if (has_events(meter) && !meter->scope.before_exec)
        meter->starting = thread_start(&meter->thread, "tacho-topdown", start_gauges, meter) == 0;
    if (!meter->starting) {
        start_gauges(meter);
        meter->scope.before_exec = false;
    }
}

static bool meter_is_ready(TopdownMeter *meter, bool wait) {
    if (meter->starting)
        meter->starting = (wait ? pthread_join : pthread_tryjoin_np)(meter->thread, nullptr) != 0;
    return !meter->starting;
}

static void meter_forget_host(TopdownMeter *meter) {
    for (size_t i = 0; i < meter->n_gauges; i++) {
        gauge_stop(&meter->gauges[i]);
        topdown_choice_done(&meter->gauges[i].choice);
    }
    free(TAKE_PTR(meter->gauges));
    meter->n_gauges = 0;
    pmu_list_done(&meter->pmus);
}

/* Without a core PMU, an operator's own table can still work from software events. */
static const Pmu *make_stand_in(TopdownMeter *meter) {
    Pmu *software = (Pmu *)pmu_list_find(&meter->pmus, "software");

    if (!meter->sampling.metric_tables || !software)
        return nullptr;
    software->cpus = meter->online;
    software->cpuid = cpu_id_read(architecture_detect().e_machine, &meter->online, CPU_ID_TABLES);
    return software;
}

static int meter_learn_host(TopdownMeter *meter, Error *error) {
    int r = host_online_cpus(&meter->online);
    if (r < 0)
        return error_set(error, r, "cannot list the CPUs that are online: %m");

    r = pmu_list_load(&meter->pmus, error);
    if (r < 0)
        return r;

    meter->gauges = NEW(Gauge, MAX(meter->pmus.n_cores, 1));
    do {
        size_t i = meter->n_gauges++;
        const Pmu *pmu = meter->pmus.n_cores > 0 ? &meter->pmus.pmus[i] : make_stand_in(meter);

        r = topdown_choice_init(&meter->gauges[i].choice, &meter->scope, &meter->pmus, pmu, error);
    } while (r >= 0 && meter->n_gauges < meter->pmus.n_cores);
    return r;
}

static TopdownMeter *meter_make(const Sampling *sampling, pid_t command) {
    TopdownMeter *meter = NEW(TopdownMeter, 1);

    sampling_copy(&meter->sampling, sampling);
    topdown_scope_init(&meter->scope, &meter->sampling, command);
    meter->born = clock_now();
    return meter;
}

int topdown_meter_check(const Sampling *sampling, uint64_t *ret_digest, Error *error) {
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = meter_make(sampling, 0);

    int r = meter_learn_host(meter, error);
    if (r < 0)
        return r;

    *ret_digest = 0;
    for (size_t i = 0; i < meter->n_gauges; i++) {
        const TopdownRecipe *recipe = &meter->gauges[i].choice.candidates[0].recipe;
        _cleanup_free_ char *text = must_allocate(json_dumps(recipe->json, JSON_COMPACT));

        *ret_digest = u64_hash(*ret_digest) ^ checksum_of(text, strlen(text)) ^
                      checksum_of(recipe->events, recipe->n_events * sizeof(*recipe->events));
    }
    return 0;
}

/* Only of metrics that were asked for by name: a group always has some that cannot work. */
static void meter_complain(TopdownMeter *meter, const TopdownRecipe *recipe) {
    json_t *metric;
    size_t i;

    json_array_foreach(json_object_get(recipe->json, "metrics"), i, metric) {
        const char *name = json_string_value(json_object_get(metric, "name"));
        const char *failure = json_string_value(json_object_get(metric, "failure"));

        if (failure && strv_contains(meter->sampling.metrics, name)) {
            _cleanup_free_ char *line = xasprintf("not measuring %s: %s", name, failure);

            strv_append(&meter->complaints, line);
        }
    }
}

char *const *topdown_meter_complaints(const TopdownMeter *meter) {
    return meter->complaints;
}

int topdown_meter_new(const Sampling *sampling, const char *recording, pid_t command,
                      TopdownMeter **ret, Error *error) {
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = meter_make(sampling, command);

    meter->scope.recording = recording;
    int r = meter_learn_host(meter, error);
    if (r < 0)
        return r;
    meter_complain(meter, &meter->gauges[0].choice.candidates[0].recipe);
    if (has_events(meter))
        topdown_scope_follow(&meter->scope);
    meter_start(meter);

    *ret = TAKE_PTR(meter);
    return 0;
}

void topdown_meter_free(TopdownMeter *meter) {
    meter_is_ready(meter, true);
    meter_forget_host(meter);
    topdown_scope_done(&meter->scope);
    sampling_done(&meter->sampling);
    strv_free(meter->complaints);
    free(meter);
}

void topdown_meter_allow_rests(TopdownMeter *meter) {
    meter->may_rest = true;
}

int topdown_meter_wait(TopdownMeter *meter, Error *error) {
    meter_is_ready(meter, true);
    for (size_t i = 0; i < meter->n_gauges; i++) {
        const Gauge *gauge = &meter->gauges[i];

        if (gauge->failure < 0)
            return error_set(error, gauge->failure, "%s", gauge->choice.plan->reason);
    }
    return has_events(meter);
}

static void put_new_plans(TopdownMeter *meter, Buffer *notes) {
    for (size_t i = 0; i < meter->n_gauges; i++) {
        const char *text = meter->gauges[i].choice.plan_text;

        if (meter->new_window || !meter->gauges[i].plan_is_noted)
            note_put(notes, NOTE_TOPDOWN_PLAN, 0, text, strlen(text));
        meter->gauges[i].plan_is_noted = true;
    }
    meter->new_window = false;
}

void topdown_meter_put_plan(TopdownMeter *meter, Buffer *notes) {
    meter->new_window = true;
    if (meter_is_ready(meter, false))
        put_new_plans(meter, notes);
}

/* Returns whether a CPU has lost its counters. A group that never got its turn is split. */
static bool gauge_read(const TopdownMeter *meter, Gauge *gauge, uint64_t time, Buffer *notes) {
    uint64_t age = time > meter->born ? time - meter->born : 0;
    uint64_t interval = MAX(TICK, MIN(age / INTERVALS_PER_AGE, INTERVAL_MAX));

    gauge->reading.size = 0;
    TopdownHealth health = topdown_counters_read(gauge->counters, &gauge->reading);
    note_put(notes, NOTE_TOPDOWN_READING, time, gauge->reading.data, gauge->reading.size);
    gauge->next_reading = time + interval;

    if (health.starved_size > 0 && health.starved_size <= gauge->choice.group_max) {
        gauge_stop(gauge);
        gauge->choice.group_max = health.starved_size - 1;
        gauge->confirmed = false;
    } else if (meter->may_rest && health.multiplexed && interval >= 4 * TICK) {
        /* Rests of one length would always or never meet a job that runs each minute. */
        topdown_counters_rest(gauge->counters);
        gauge->resting = true;
        gauge->next_reading = time + interval / 2 + u64_hash(time) % interval;
    }
    return health.broken;
}

/* Ends a rest one call before the reading that follows it. */
static bool gauge_is_due(Gauge *gauge, uint64_t time, bool wanted) {
    if (!gauge->resting)
        return time >= gauge->earliest_reading &&
               (wanted || time + TICK / 2 >= gauge->next_reading);

    if (time + TICK + TICK / 2 >= gauge->next_reading) {
        topdown_counters_resume(gauge->counters);
        gauge->resting = false;
        gauge->earliest_reading = time + TICK / 2;
    }
    return false;
}

/* Counters that follow tasks outlive any CPU, and new ones would miss the tasks' children. */
static bool cpus_have_changed(const TopdownMeter *meter) {
    CpuSet online;

    return !topdown_scope_is_tasks(&meter->scope) && host_online_cpus(&online) >= 0 &&
           !cpuset_equal(&online, &meter->online);
}

/* The PMUs' CPUs, and with SMT even their events, depend on which CPUs are online. */
static void meter_relearn_host(TopdownMeter *meter) {
    Error error;

    meter_forget_host(meter);
    if (meter_learn_host(meter, &error) < 0) {
        log_warning("topdown has stopped: %s", error.message);
        meter_forget_host(meter);
    }
}

void topdown_meter_put_reading(TopdownMeter *meter, uint64_t time, bool last, Buffer *notes) {
    if (!meter_is_ready(meter, last))
        return;
    put_new_plans(meter, notes);
    if (!has_events(meter))
        return;

    bool new_cpus = cpus_have_changed(meter), new_cgroup = topdown_scope_follow(&meter->scope);
    bool stopped = false;

    for (size_t i = 0; i < meter->n_gauges; i++) {
        Gauge *gauge = &meter->gauges[i];

        if (!gauge->counters)
            continue;
        if (gauge_is_due(gauge, time, last || new_cpus || new_cgroup))
            new_cpus |= gauge_read(meter, gauge, time, notes);
        if (new_cgroup)
            gauge_stop(gauge);
        stopped |= !gauge->counters;
    }

    if (new_cpus)
        meter_relearn_host(meter);
    if (new_cpus || stopped)
        meter_start(meter);
}

static json_t *gauge_shares(const Gauge *gauge) {
    const TopdownPlan *plan = gauge->choice.plan;
    _cleanup_(topdown_tally_freep) TopdownTally *tally = topdown_tally_new(plan);
    _cleanup_free_ TopdownCounts *row = NEW(TopdownCounts, plan->n_groups);
    TopdownReading reading;
    HostCpu place;

    if (topdown_reading_open(gauge->reading.data, gauge->reading.size, &reading) < 0)
        return nullptr;
    while (topdown_reading_next(&reading, plan, &place, row) > 0)
        topdown_tally_add(tally, row);

    _cleanup_free_ double *values = topdown_tally_evaluate(tally, reading.duration);
    json_t *shares = json_object();

    topdown_plan_settle(plan, values);
    for (size_t i = 0; i < plan->n_metrics; i++)
        if (plan->metrics[i].level == 1 && !isnan(values[i]))
            json_object_set_new(shares, plan->metrics[i].name, json_real(values[i]));
    return shares;
}

json_t *topdown_meter_shares(TopdownMeter *meter) {
    json_t *by_pmu = json_object();

    for (size_t i = 0; meter_is_ready(meter, false) && i < meter->n_gauges; i++) {
        _cleanup_json_ json_t *shares = gauge_shares(&meter->gauges[i]);

        if (json_object_size(shares) > 0)
            json_object_set(by_pmu, meter->gauges[i].choice.plan->pmu, shares);
    }
    return by_pmu;
}
