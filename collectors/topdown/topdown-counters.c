#include "collectors/topdown/topdown-counters.h"

#include "collectors/topdown/counter-group.h"
#include "common/alloc.h"
#include "common/clock.h"

/* The kernel gives the next group its turn every few milliseconds. */
#define TURN_MAX (50 * NSEC_PER_MSEC)

typedef struct OpenGroup {
    CounterGroup counters;
    TopdownCounts before;
} OpenGroup;

typedef struct Station {
    HostCpu place;
    OpenGroup *groups;
} Station;

/* How one group has fared since the last reading, over all stations. */
typedef struct Turns {
    uint64_t longest_enabled;
    bool ran;
} Turns;

struct TopdownCounters {
    const TopdownChoice *choice;
    Station *stations;
    size_t n_stations;
    uint64_t last_read;
    uint64_t rested; /* since then */
};

static void station_done(Station *station, const TopdownPlan *plan) {
    for (size_t g = 0; g < plan->n_groups; g++)
        counter_group_done(&station->groups[g].counters);
    free(station->groups);
}

static int add_station(TopdownCounters *counters, const TopdownTarget *target, Error *error) {
    const TopdownChoice *choice = counters->choice;
    const TopdownPlan *plan = choice->plan;
    Station station = {target->place, NEW(OpenGroup, plan->n_groups)};
    CounterOptions options = {
        .user_only = choice->user_only,
        .inherit = topdown_scope_is_tasks(choice->scope),
        .from_exec = choice->scope->before_exec,
    };
    int r = 0;

    for (size_t g = 0; g < plan->n_groups && r >= 0; g++)
        r = counter_group_open(&choice->candidates[choice->chosen].recipe, &plan->groups[g], target,
                               options, &station.groups[g].counters, error);
    if (r >= 0) {
        *ARRAY_APPEND(counters->stations, counters->n_stations) = station;
        return 0;
    }

    /* The thread, the CPU or the cgroup may have gone since it was listed. */
    station_done(&station, plan);
    return r == -ESRCH || r == -ENODEV || (r == -ENOENT && target->flags) ? 0 : r;
}

int topdown_counters_open(const TopdownChoice *choice, TopdownCounters **ret, Error *error) {
    _cleanup_(topdown_counters_freep) TopdownCounters *counters = NEW(TopdownCounters, 1);
    size_t n;
    _cleanup_free_ TopdownTarget *targets = topdown_scope_targets(choice->scope, choice->pmu, &n);

    counters->choice = choice;
    counters->last_read = clock_now();
    for (size_t i = 0; i < n; i++) {
        int r = add_station(counters, &targets[i], error);
        if (r < 0)
            return r;
    }

    *ret = TAKE_PTR(counters);
    return 0;
}

void topdown_counters_free(TopdownCounters *counters) {
    for (size_t i = 0; i < counters->n_stations; i++)
        station_done(&counters->stations[i], counters->choice->plan);
    free(counters->stations);
    free(counters);
}

static void switch_all(TopdownCounters *counters, bool on) {
    for (size_t i = 0; i < counters->n_stations; i++)
        for (size_t g = 0; g < counters->choice->plan->n_groups; g++)
            counter_group_switch(&counters->stations[i].groups[g].counters, on);
}

static uint64_t gain(uint64_t now, uint64_t before) {
    return now > before ? now - before : 0;
}

void topdown_counters_rest(TopdownCounters *counters) {
    switch_all(counters, false);
}

void topdown_counters_resume(TopdownCounters *counters) {
    switch_all(counters, true);
    counters->rested = gain(clock_now(), counters->last_read);
}

/* A read that fails, as it may while a task forks, leaves the gain to the next. */
static int take_gain(OpenGroup *group, TopdownCounts *ret) {
    TopdownCounts now;

    *ret = (TopdownCounts){};
    int r = counter_group_read(&group->counters, &now);
    if (r < 0)
        return r;

    ret->enabled = gain(now.enabled, group->before.enabled);
    ret->running = gain(now.running, group->before.running);
    for (size_t i = 0; i < group->counters.n_fds; i++)
        ret->counts[i] = gain(now.counts[i], group->before.counts[i]);
    group->before = now;
    return 0;
}

/* A task's group is enabled on CPUs that it is not for too, and scaling by that would inflate its
 * counts. The time on the right CPUs is that of the groups that take turns there; Intel's metrics
 * register takes none. */
static void discount_other_cpus(const TopdownChoice *choice, TopdownCounts *gains) {
    size_t first = choice->candidates[choice->chosen].recipe.slots_group.n_events > 0;
    uint64_t present = 0;

    if (!topdown_scope_is_tasks(choice->scope) ||
        (!choice->hybrid && cpuset_count(&choice->scope->sampling->cpus) == 0))
        return;

    for (size_t g = first; g < choice->plan->n_groups; g++)
        present += gains[g].running;
    for (size_t g = 0; g < choice->plan->n_groups; g++)
        gains[g].enabled = MIN(gains[g].enabled, MAX(present, gains[0].running));
}

/* Adds the station's gains to `row`. */
static void read_station(const TopdownChoice *choice, Station *station, TopdownCounts *row,
                         Turns *turns, TopdownHealth *health) {
    const TopdownPlan *plan = choice->plan;
    _cleanup_free_ TopdownCounts *gains = NEW(TopdownCounts, plan->n_groups);
    bool always_on =
        !topdown_scope_is_tasks(choice->scope) && !topdown_scope_is_cgroup(choice->scope);

    for (size_t g = 0; g < plan->n_groups; g++)
        health->broken |= take_gain(&station->groups[g], &gains[g]) == -ENODEV ||
                          (always_on && gains[g].enabled == 0);
    discount_other_cpus(choice, gains);

    for (size_t g = 0; g < plan->n_groups; g++) {
        health->multiplexed |= gains[g].running < gains[g].enabled / 10 * 9;
        turns[g].longest_enabled = MAX(turns[g].longest_enabled, gains[g].enabled);
        turns[g].ran |= gains[g].running > 0;

        row[g].enabled += gains[g].enabled;
        row[g].running += gains[g].running;
        for (size_t i = 0; i < plan->groups[g].n_events; i++)
            row[g].counts[i] += gains[g].counts[i];
    }
}

static size_t find_starved(const TopdownPlan *plan, const Turns *turns) {
    size_t size = 0;

    for (size_t g = 0; g < plan->n_groups; g++)
        if (!turns[g].ran && turns[g].longest_enabled > (plan->n_groups + 4) * TURN_MAX &&
            plan->groups[g].n_events > 1)
            size = MIN(size ?: SIZE_MAX, plan->groups[g].n_events);
    return size;
}

static void put_row(Buffer *into, const TopdownPlan *plan, HostCpu place, TopdownCounts *row,
                    double stretch) {
    bool any = false;

    for (size_t g = 0; g < plan->n_groups; g++) {
        row[g].enabled += (uint64_t)((double)row[g].enabled * stretch);
        any |= row[g].enabled > 0;
    }
    if (any)
        topdown_reading_put_row(into, plan, place, row);
    memset(row, 0, plan->n_groups * sizeof(*row));
}

TopdownHealth topdown_counters_read(TopdownCounters *counters, Buffer *into) {
    const TopdownPlan *plan = counters->choice->plan;
    _cleanup_free_ TopdownCounts *row = NEW(TopdownCounts, plan->n_groups);
    _cleanup_free_ Turns *turns = NEW(Turns, plan->n_groups);
    uint64_t now = clock_now(), duration = gain(now, TAKE_VALUE(counters->last_read, now));
    uint64_t rested = TAKE_VALUE(counters->rested, 0);
    double stretch = duration > rested ? (double)rested / (double)(duration - rested) : 0;
    TopdownHealth health = {};

    topdown_reading_put_head(into, plan, duration);
    for (size_t i = 0; i < counters->n_stations; i++) {
        Station *station = &counters->stations[i];

        read_station(counters->choice, station, row, turns, &health);
        if (i + 1 == counters->n_stations ||
            topdown_place_compare(&station->place, &station[1].place) != 0)
            put_row(into, plan, station->place, row, stretch);
    }

    health.starved_size = find_starved(plan, turns);
    return health;
}
