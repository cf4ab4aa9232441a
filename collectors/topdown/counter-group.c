#include "collectors/topdown/counter-group.h"

#include <sys/ioctl.h>

#include "collectors/pmu/perf-open.h"

int counter_group_open(const TopdownRecipe *recipe, const TopdownGroup *events,
                       const TopdownTarget *target, CounterOptions options, CounterGroup *ret,
                       Error *error) {
    _cleanup_(counter_group_done) CounterGroup group = {};

    for (size_t i = 0; i < events->n_events; i++) {
        struct perf_event_attr attr = recipe->events[events->events[i]];
        bool leads = i == 0;

        attr.read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        attr.disabled = leads;
        attr.pinned = leads && options.pinned;
        attr.enable_on_exec = leads && options.from_exec;
        attr.inherit = options.inherit;

        /* The kernel refuses an event that is for the kernel alone, which is better than zeros. */
        if (options.user_only && !attr.exclude_user)
            attr.exclude_kernel = attr.exclude_hv = true;

        int fd =
            perf_open(&attr, target->pid, target->cpu, leads ? -1 : group.fds[0], target->flags);
        if (fd < 0)
            return perf_open_explain(fd, topdown_recipe_event_name(recipe, events->events[i]),
                                     &attr, target->flags ? -1 : target->pid, target->cpu, error);
        group.fds[group.n_fds++] = fd;
    }

    int r = options.from_exec ? 0 : counter_group_switch(&group, true);
    if (r < 0)
        return error_set(error, r, "cannot start the counters: %m");

    *ret = TAKE_STRUCT(group);
    return 0;
}

/* The leader goes last, or its members would each become a group and be scheduled anew. */
void counter_group_done(CounterGroup *group) {
    while (group->n_fds > 0)
        close(group->fds[--group->n_fds]);
}

int counter_group_switch(const CounterGroup *group, bool on) {
    int r = ioctl(group->fds[0], on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);

    return r < 0 ? negative_errno() : 0;
}

int counter_group_read(const CounterGroup *group, TopdownCounts *ret) {
    struct {
        uint64_t n_events;
        TopdownCounts totals;
    } answer = {};

    ssize_t size = read(group->fds[0], &answer, sizeof(answer));
    if (size < 0)
        return negative_errno();
    if (size == 0)
        return -ENOSPC;
    if (answer.n_events != group->n_fds)
        return -ENODEV;

    *ret = answer.totals;
    return 0;
}
