#include "daemon/status.h"

#include "common/buffer.h"
#include "common/memory.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/timespan.h"
#include "daemon/control/control.h"
#include "daemon/incidents/triggers.h"
#include "daemon/metrics.h"
#include "daemon/schedule.h"

json_t *wall_to_json(uint64_t wall) {
    char text[TIME_TEXT_MAX];

    return wall > 0 ? json_string(timestamp_format(wall, text)) : json_null();
}

static json_t *error_to_json(const Error *error) {
    return text_to_json(*error->message ? error->message : nullptr);
}

static void put_count(json_t *object, const char *key, uint64_t count) {
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *cost_to_json(Manager *manager) {
    const Governor *governor = &manager->governor;
    json_t *cost = json_pack("{s:f, s:f, s:f, s:f}", "cpu_seconds",
                             (double)recorder_cpu_time(manager->context.recorder) / NSEC_PER_SEC,
                             "cpu_share", governor->since > 0 ? governor->used : 0.0, "cpu_budget",
                             governor->budget, "rate_factor", manager->context.rate_factor);

    put_count(cost, "memory", memory_resident());
    return cost;
}

/* Adds up the shelves of that name, or all of them. */
static void put_holdings(json_t *object, const StoreSummary *summary, const char *name) {
    ShelfSummary sum = {};

    for (size_t i = 0; i < summary->n_shelves; i++) {
        const ShelfSummary *shelf = &summary->shelves[i];

        if (name && !streq(name, shelf->name))
            continue;
        sum.use += shelf->use;
        /* An old incident would pass for history that `dump` cannot reach. */
        if (streq(shelf->name, INCIDENTS_NAME))
            continue;
        sum.n_finished += shelf->n_finished;
        sum.newest_wall = MAX(sum.newest_wall, shelf->newest_wall);
        if (shelf->oldest_wall > 0)
            sum.oldest_wall = MIN(sum.oldest_wall ?: UINT64_MAX, shelf->oldest_wall);
    }

    put_count(object, "windows", sum.n_finished);
    put_count(object, "size", sum.use);
    json_object_set_new(object, "oldest", wall_to_json(sum.oldest_wall));
    json_object_set_new(object, "newest", wall_to_json(sum.newest_wall));
}

static json_t *store_to_json(const Store *store) {
    const StoreSummary *summary = store_summary(store);
    json_t *object = json_pack("{s:o, s:o}", "directory", text_to_json(store_root(store)), "error",
                               error_to_json(&summary->error));

    put_holdings(object, summary, nullptr);
    put_count(object, "max_use", summary->max_use);
    put_count(object, "free", summary->free);
    return object;
}

/* 0 unless it is waiting for its turn, or for another try. */
static uint64_t rolling_next_start(const Rolling *rolling) {
    uint64_t now = clock_now(), wall = clock_wall();

    if (!rolling_is_enabled(rolling) || rolling_is_sampling(rolling) ||
        rolling->retry_at == UINT64_MAX)
        return 0;

    wall += MAX(rolling->retry_at, now) - now;
    ScheduleSlot slot = schedule_at(&rolling->settings, rolling->context->host, wall);
    return slot.active ? wall : wall + slot.changes_in;
}

static json_t *rolling_to_json(const Rolling *rolling) {
    json_t *fallbacks = json_array();
    RecordingStatus status;

    rolling_status(rolling, &status);
    STRV_FOREACH(line, status.fallbacks)
        json_array_append_new(fallbacks, text_to_json(*line));

    json_t *object = json_pack("{s:s, s:s}", "name", rolling->settings.name, "state",
                               rolling_state_name(rolling));
    json_object_set_new(object, "next_start", wall_to_json(rolling_next_start(rolling)));
    json_object_set_new(object, "last_error", error_to_json(&rolling->last_error));
    json_object_set_new(object, "last_error_time", wall_to_json(rolling->last_error_wall));
    json_object_set_new(object, "event", text_to_json(status.event));
    json_object_set_new(object, "unwinder", text_to_json(status.unwinder));
    json_object_set_new(object, "fallbacks", fallbacks);
    put_count(object, "frequency", status.frequency);
    put_count(object, "samples", status.samples);
    put_count(object, "lost", status.lost);
    put_count(object, "throttled", status.throttled);
    put_count(object, "stacks", status.stacks);
    put_count(object, "whole_stacks", status.whole_stacks);
    put_holdings(object, store_summary(rolling->context->store), rolling->settings.name);
    return object;
}

static json_t *warnings_to_json(const Manager *manager) {
    const Error *errors[] = {&manager->control->group_error, metrics_error(manager->metrics)};
    json_t *list = json_array();

    for (size_t i = 0; i < ELEMENTSOF(errors); i++)
        if (*errors[i]->message)
            json_array_append_new(list, error_to_json(errors[i]));
    return list;
}

json_t *status_to_json(Manager *manager) {
    bool healthy = !*store_summary(manager->context.store)->error.message;
    json_t *recordings = json_array();

    for (size_t i = 0; i < manager->settings.n_recordings; i++) {
        const Rolling *rolling =
            rolling_find(&manager->context, manager->settings.recordings[i].name);

        if (rolling) {
            healthy &= !rolling_is_failing(rolling);
            json_array_append_new(recordings, rolling_to_json(rolling));
        }
    }

    json_t *triggers = triggers_to_json(manager->triggers, &healthy);
    json_t *status = json_pack("{s:b, s:s, s:i, s:o}", "healthy", healthy, "version", TACHO_VERSION,
                               "pid", getpid(), "started", wall_to_json(manager->started_wall));
    json_object_set_new(status, "warnings", warnings_to_json(manager));
    json_object_set_new(status, "cost", cost_to_json(manager));
    json_object_set_new(status, "store", store_to_json(manager->context.store));
    json_object_set_new(status, "recordings", recordings);
    json_object_set_new(status, "triggers", triggers);
    put_count(status, "captures", manager->control->n_captures);
    put_count(status, "dumps", manager->control->n_dumps);
    return status;
}

char *status_line(const Manager *manager) {
    Buffer line = {};

    ROLLING_FOREACH(rolling, &manager->context)
        buffer_printf(&line, "%s%s: %s", line.size > 0 ? ", " : "", rolling->settings.name,
                      rolling_state_name(rolling));
    if (line.size == 0)
        buffer_printf(&line, "no recordings");
    return buffer_take_string(&line);
}
