/* Sources feed one event of the merged file if they sampled the same thing at different times. */

#include "common/alloc.h"
#include "common/perfdata/format.h"
#include "common/perfdata/merge-plan.h"

/* Which source last fed each event of the new file, and with which of its own events. */
typedef struct EventUse {
    const Source *source;
    const PerfEvent *event;
} EventUse;

/* Samples carry their periods, so the rate may differ. */
static bool event_is_same(const PerfEvent *a, const PerfEvent *b) {
    return streq(a->name, b->name) && a->group_size == b->group_size &&
           a->attr.type == b->attr.type && a->attr.config == b->attr.config &&
           a->attr.sample_type == b->attr.sample_type &&
           a->attr.exclude_user == b->attr.exclude_user &&
           a->attr.exclude_kernel == b->attr.exclude_kernel;
}

static bool source_has_samples(const Source *source) {
    return source->last_sample > 0 && source->last_sample >= source->first_sample;
}

/* Whether `n` events of the source can go on where those of `uses` have left off. */
static bool events_can_continue(const EventUse *uses, const Source *source, const PerfEvent *events,
                                size_t n) {
    for (size_t i = 0; i < n; i++)
        if (!event_is_same(uses[i].event, &events[i]) || uses[i].source == source ||
            (uses[i].source->last_sample > source->first_sample && source_has_samples(source)))
            return false;
    return true;
}

static bool plan_has_event_name(const Plan *plan, const char *name) {
    for (size_t i = 0; i < plan->header.n_events; i++)
        if (streq(plan->header.events[i].name, name))
            return true;
    return false;
}

/* Reports add up events of one name, so each gets its own. */
static void plan_add_event(Plan *plan, const Source *source, PerfEvent event) {
    _cleanup_free_ char *name = xstrdup(event.name);
    uint64_t id = plan->header.n_events + 1;

    if (plan_has_event_name(plan, name) && *source->recording)
        free(TAKE_VALUE(name, xasprintf("%s@%s", event.name, source->recording)));
    if (plan_has_event_name(plan, name))
        free(TAKE_VALUE(name, xasprintf("%s@%u", event.name, (unsigned)id)));

    event.name = name;
    event.ids = &id;
    event.n_ids = 1;
    perf_header_add_event(&plan->header, &event);
}

/* Finds the place of a group, or of an event on its own. Its own recording's is the best. */
static size_t plan_place_events(const Plan *plan, const EventUse *uses, const Source *source,
                                const PerfEvent *events, size_t n) {
    size_t place = plan->header.n_events;

    for (size_t at = 0; at + n <= plan->header.n_events; at++)
        if (events_can_continue(uses + at, source, events, n)) {
            if (streq(uses[at].source->recording, source->recording))
                return at;
            place = MIN(place, at);
        }
    return place;
}

int plan_join_events(Plan *plan, Error *error) {
    _cleanup_free_ EventUse *uses = nullptr;

    for (Source *source = plan->sources; source < plan->sources + plan->n_sources; source++) {
        source->first_id = plan->n_ids;

        for (size_t i = 0, n; i < source->n_events; i += n) {
            n = MAX(source->events[i].group_size, 1);
            uses = array_reserve(uses, plan->header.n_events + n, sizeof(EventUse));
            size_t at = plan_place_events(plan, uses, source, source->events + i, n);
            if (at + n > EVENTS_MAX)
                return error_set(error, -E2BIG, "cannot merge more than %d events", EVENTS_MAX);

            for (size_t j = 0; j < n; j++) {
                bool is_new = at + j == plan->header.n_events;

                if (is_new)
                    plan_add_event(plan, source, source->events[i + j]);
                if (is_new || source->last_sample >= uses[at + j].source->last_sample)
                    uses[at + j] = (EventUse){source, &source->events[i + j]};
                *ARRAY_APPEND(plan->ids, plan->n_ids) = at + j + 1;
            }
        }
    }
    return 0;
}
