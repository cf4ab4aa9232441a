#include "collectors/sampler/tap.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "collectors/host/cgroup.h"
#include "collectors/pmu/perf-open.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/u64map.h"

/* Room for a record of any size. */
#define RING_SIZE_MIN (64 * KIB)

typedef struct TapEvent {
    int fd;
    uint64_t id;
} TapEvent;

typedef struct TapCpu {
    Tap *tap;
    int cpu;
    MergeSource source;
    TapEvent *events; /* the first owns the ring */
    size_t n_events;

    uint64_t n_lost; /* that have been accounted for */
    uint64_t bytes_taken;
    uint64_t checked_records;
} TapCpu;

struct Tap {
    Merge *merge;
    TapConfig config;
    struct perf_event_attr *attrs;
    int cgroup_fd;
    bool enabled, missed_thread;
    bool pinned; /* an event of it needs a counter, and stops when it loses that */
    uint64_t n_dropped;
    CpuSet unready; /* listed as online, which a CPU is before it takes events */
    U64Map cpus;    /* number → TapCpu */
    U64Map indexes; /* the kernel's id → 1 + index of the event; unused for a single event */
};

/* What read() gives. Kernels before 6.0 do not count the losses. */
typedef struct TapReading {
    uint64_t count, time_enabled, lost;
} TapReading;

void tap_prepare_attr(struct perf_event_attr *attr) {
    attr->size = sizeof(*attr);
    attr->sample_type |= STORED_SAMPLE_TYPE;
    attr->sample_id_all = 1;
    attr->use_clockid = 1;
    attr->clockid = CLOCK_MONOTONIC;
}

static void tap_cpu_handle(void *userdata, const struct perf_event_header *bytes) {
    TapCpu *cpu = userdata;
    Tap *tap = cpu->tap;
    size_t event = 0;
    Record record;

    if (tap->indexes.count > 0) {
        const uint64_t *words = (const uint64_t *)bytes;
        size_t at = bytes->type == PERF_RECORD_SAMPLE ? 1 : bytes->size / sizeof(*words) - 1;

        event = (u64map_get(&tap->indexes, words[at]) ?: 1) - 1;
    }

    /* We never ask for build ids, but the kernel leaks the flag from sessions that do. */
    if (bytes->type == PERF_RECORD_MMAP2)
        ((struct perf_event_header *)bytes)->misc &= ~PERF_RECORD_MISC_MMAP_BUILD_ID;

    if (record_decode(bytes, &tap->attrs[event], &record) < 0)
        return;
    if (record.type == PERF_RECORD_LOST)
        cpu->n_lost += record.lost;
    tap->config.handle(tap->config.userdata, &record, event);
}

static void tap_cpu_free(TapCpu *cpu) {
    Ring *ring = &cpu->source.ring;

    merge_remove(cpu->tap->merge, &cpu->source);
    if (ring->page)
        munmap(ring->page, ring->size + sysconf(_SC_PAGESIZE));
    ring_done(ring);
    for (size_t i = 0; i < cpu->n_events; i++) {
        u64map_remove(&cpu->tap->indexes, cpu->events[i].id);
        close(cpu->events[i].fd);
    }
    free(cpu->events);
    free(cpu);
}

DEFINE_CLEANUP(TapCpu *, tap_cpu_free)

static void tap_cpu_control(const TapCpu *cpu, unsigned long request) {
    for (size_t i = 0; i < cpu->n_events; i++)
        ioctl(cpu->events[i].fd, request, 0);
}

/* Returns -ENOBUFS if a smaller ring might do. */
static int tap_cpu_map(TapCpu *cpu, int fd, Error *error) {
    const TapConfig *config = &cpu->tap->config;
    size_t size = MAX(config->ring_size, (size_t)sysconf(_SC_PAGESIZE));

    void *mapping =
        mmap(nullptr, size + sysconf(_SC_PAGESIZE), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED && (errno == EPERM || errno == ENOMEM))
        return error_set(error, -ENOBUFS,
                         "too little locked memory for the sample buffers; raise 'ulimit -l' "
                         "(LimitMEMLOCK=) or kernel.perf_event_mlock_kb");
    if (mapping == MAP_FAILED)
        return error_set_errno(error, "cannot map the sample buffer of CPU %d: %m", cpu->cpu);

    ring_attach(&cpu->source.ring, mapping, size);
    cpu->source.ring.marks_full = config->task_records;
    cpu->source.ring.stack_size = cpu->tap->attrs[0].sample_stack_user;

    int r = merge_add(cpu->tap->merge, &cpu->source, fd);
    return r < 0 ? error_set(error, r, "cannot watch the sample buffer: %m") : 0;
}

static uint32_t tap_watermark(const TapConfig *config) {
    if (config->wake == TAP_WAKE_AT_ONCE)
        return 1;

    /* Up to an eighth more can be left from the previous signal: see ring_is_filling(). */
    return config->ring_size / 8 * (config->wake == TAP_WAKE_LATE ? 5 : 2);
}

/* Returns the descriptor, which the CPU keeps. */
static int tap_cpu_open_event(TapCpu *cpu, size_t index, pid_t tid, int group_fd, Error *error) {
    Tap *tap = cpu->tap;
    struct perf_event_attr *attr = &tap->attrs[index];
    pid_t target = tap->cgroup_fd >= 0 ? tap->cgroup_fd : tid;
    unsigned long flags = tap->cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0;

    attr->wakeup_watermark = tap_watermark(&tap->config);
    attr->disabled = group_fd < 0;

    int fd = perf_open(attr, target, cpu->cpu, group_fd, flags);
    if (fd == -EINVAL && (attr->read_format & PERF_FORMAT_LOST)) {
        attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
        fd = perf_open(attr, target, cpu->cpu, group_fd, flags);
    }
    if (fd < 0)
        return perf_open_explain(fd, tap->config.events->events[index].name, attr, tid, cpu->cpu,
                                 error);

    TapEvent *event = ARRAY_APPEND(cpu->events, cpu->n_events);
    event->fd = fd;
    if (tap->config.events->n_events > 1 && ioctl(fd, PERF_EVENT_IOC_ID, &event->id) == 0)
        u64map_put(&tap->indexes, event->id, index + 1);

    if (cpu->n_events == 1) {
        int r = tap_cpu_map(cpu, fd, error);
        return r < 0 ? r : fd;
    }
    if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->events[0].fd) < 0)
        return error_set_errno(error, "cannot share the sample buffer of CPU %d: %m", cpu->cpu);
    return fd;
}

static bool cpus_allow(const CpuSet *cpus, int cpu) {
    return !cpus || cpuset_has(cpus, cpu) || cpuset_next(cpus, 0) < 0;
}

static int tap_cpu_open_events(TapCpu *cpu, pid_t tid, Error *error) {
    const TapConfig *config = &cpu->tap->config;
    const EventList *list = config->events;
    size_t group_end = 0;
    int leader = -1;

    for (size_t i = 0; i < list->n_events; i++) {
        if (!cpus_allow(&list->events[i].cpus, cpu->cpu))
            continue;

        int fd = tap_cpu_open_event(cpu, i, tid, i < group_end ? leader : -1, error);
        if (fd < 0)
            return fd;

        int r = config->opened ? config->opened(config->userdata, cpu->cpu, i, fd, error) : 0;
        if (r < 0)
            return r;
        if (list->events[i].group_size > 0) {
            leader = fd;
            group_end = i + list->events[i].group_size;
        }
    }
    return 0;
}

static int tap_add_cpu(Tap *tap, int number, Error *error) {
    _cleanup_(tap_cpu_freep) TapCpu *cpu = NEW(TapCpu, 1);
    const TapTarget *target = &tap->config.target;

    *cpu =
        (TapCpu){.tap = tap, .cpu = number, .source = {.handle = tap_cpu_handle, .userdata = cpu}};

    for (size_t i = 0; i < MAX(target->n_tids, 1); i++) {
        int r = tap_cpu_open_events(cpu, target->n_tids > 0 ? target->tids[i] : -1, error);

        /* The thread has exited since it was listed. */
        tap->missed_thread |= r == -ESRCH;
        if (r == -ESRCH)
            continue;
        if (r == -ENODEV && tap->enabled) {
            cpuset_add(&tap->unready, number);
            return 0;
        }
        if (r < 0)
            return r;
    }
    if (cpu->n_events == 0)
        return 0;

    if (tap->enabled)
        tap_cpu_control(cpu, PERF_EVENT_IOC_ENABLE);
    u64map_put_pointer(&tap->cpus, number, TAKE_PTR(cpu));
    return 1;
}

static void tap_remove_cpus(Tap *tap) {
    U64MAP_FOREACH(entry, &tap->cpus)
        tap_cpu_free(entry->pointer);
    u64map_done(&tap->cpus);
}

static int tap_add_cpus(Tap *tap, const CpuSet *online, Error *error) {
    int added = 0;

    /* Without their cgroup, new events would sample everyone. */
    if (tap->config.target.cgroup && tap->cgroup_fd < 0)
        return 0;

    CPUSET_FOREACH(cpu, online) {
        if (!cpus_allow(tap->config.target.cpus, cpu) || u64map_get(&tap->cpus, cpu))
            continue;

        int r = tap_add_cpu(tap, cpu, error);
        if (r < 0)
            return r;
        added |= r;
    }
    return added;
}

static void tap_prepare_attrs(Tap *tap) {
    const TapConfig *config = &tap->config;

    tap->attrs = NEW(struct perf_event_attr, config->events->n_events);
    for (size_t i = 0; i < config->events->n_events; i++) {
        struct perf_event_attr *attr = &tap->attrs[i];

        *attr = config->events->events[i].attr;
        tap_prepare_attr(attr);
        attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST;
        tap->pinned |= attr->pinned && attr->type != PERF_TYPE_SOFTWARE;
        attr->watermark = 1;

        /* Asked for the period, the kernel samples every hit of a software event or tracepoint. */
        if (!attr->freq && attr->sample_period > 1)
            attr->sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;

        attr->inherit = config->target.n_tids > 0;
        attr->enable_on_exec = config->target.on_exec;
    }
}

int tap_open(Merge *merge, const TapConfig *config, const CpuSet *online, Tap **ret, Error *error) {
    _cleanup_(tap_freep) Tap *tap = NEW(Tap, 1);
    const char *cgroup = config->target.cgroup;
    int r;

    *tap = (Tap){.merge = merge, .config = *config, .cgroup_fd = cgroup ? cgroup_open(cgroup) : -1};
    if (cgroup && tap->cgroup_fd < 0)
        return error_set(error, tap->cgroup_fd,
                         "cannot open cgroup '%s': %m; give its path as /proc/PID/cgroup shows it",
                         cgroup);
    tap_prepare_attrs(tap);

    while ((r = tap_add_cpus(tap, online, error)) == -ENOBUFS &&
           tap->config.ring_size > RING_SIZE_MIN) {
        tap_remove_cpus(tap);
        tap->config.ring_size /= 2;
        tap->config.wake = TAP_WAKE_EARLY;
    }
    if (r < 0)
        return r;
    if (r == 0 && tap->missed_thread)
        return error_set(error, -ESRCH, "process %d has exited; choose one that runs",
                         config->target.tids[0]);
    if (r == 0)
        return error_set(error, -ENODEV,
                         "none of the chosen CPUs is online and has the event; see 'tacho host'");

    *ret = TAKE_PTR(tap);
    return 0;
}

void tap_free(Tap *tap) {
    if (!tap)
        return;

    tap_remove_cpus(tap);
    u64map_done(&tap->indexes);
    closep(&tap->cgroup_fd);
    free(tap->attrs);
    free(tap);
}

void tap_enable(Tap *tap) {
    tap->enabled = true;
    if (!tap->config.target.on_exec)
        U64MAP_FOREACH(entry, &tap->cpus)
            tap_cpu_control(entry->pointer, PERF_EVENT_IOC_ENABLE);
}

void tap_disable(Tap *tap) {
    tap->enabled = false;
    U64MAP_FOREACH(entry, &tap->cpus)
        tap_cpu_control(entry->pointer, PERF_EVENT_IOC_DISABLE);
}

/* An event in the error state reads as end of file. */
static bool tap_event_read(const TapEvent *event, TapReading *ret) {
    *ret = (TapReading){};
    return read(event->fd, ret, sizeof(*ret)) > 0;
}

/* Unless this is the `last` time, a ring that is full has its LOST record still to come. */
static void tap_cpu_settle(TapCpu *cpu, bool last) {
    const TapConfig *config = &cpu->tap->config;
    Ring *ring = &cpu->source.ring;
    uint64_t lost = 0;
    TapReading reading;

    for (size_t i = 0; i < cpu->n_events; i++)
        if (tap_event_read(&cpu->events[i], &reading))
            lost += reading.lost;
    if (lost <= cpu->n_lost)
        return;

    ring_refresh(ring);
    uint64_t told = cpu->n_lost + (last ? 0 : ring_pending_losses(ring));
    if (lost <= told || (ring->was_full && !last))
        return;

    Record record = {.type = PERF_RECORD_LOST, .cpu = cpu->cpu, .lost = lost - told};
    cpu->n_lost += record.lost;
    if (ring->was_full)
        config->handle(config->userdata, &record, 0);
    else
        cpu->tap->n_dropped += record.lost;
}

void tap_settle(Tap *tap) {
    U64MAP_FOREACH(entry, &tap->cpus)
        tap_cpu_settle(entry->pointer, !tap->enabled);
}

static void tap_remove_cpu(Tap *tap, int number) {
    TapCpu *cpu = u64map_get_pointer(&tap->cpus, number);

    tap_cpu_settle(cpu, true);
    tap_cpu_free(cpu);
    u64map_remove(&tap->cpus, number);
}

int tap_follow_cpus(Tap *tap, const CpuSet *online, Error *error) {
    /* The events of a task outlast their CPU's absence, and its children have inherited them. */
    if (tap->config.target.n_tids > 0)
        return 0;

    tap->unready = (CpuSet){};
    for (int cpu = 0; cpu < CPUS_MAX; cpu++)
        if (!cpuset_has(online, cpu) && u64map_get(&tap->cpus, cpu))
            tap_remove_cpu(tap, cpu);
    return tap_add_cpus(tap, online, error);
}

int tap_follow_cgroup(Tap *tap, const CpuSet *online, Error *error) {
    const char *path = tap->config.target.cgroup;

    if (!path || !cgroup_follow(&tap->cgroup_fd, nullptr, path) || tap->cgroup_fd < 0)
        return 0;

    /* The old events stay with the old cgroup. */
    tap_follow_cpus(tap, &(CpuSet){}, error);
    int r = tap_add_cpus(tap, online, error);
    if (r != -ENOENT)
        return r;

    /* It has gone again already. */
    closep(&tap->cgroup_fd);
    return 0;
}

void tap_add_heard_cpus(const Tap *tap, CpuSet *cpus) {
    if (tap->config.target.n_tids > 0)
        return;

    U64MAP_FOREACH(entry, &tap->cpus) {
        const TapCpu *cpu = entry->pointer;

        if (ring_has_grown(&cpu->source.ring))
            cpuset_add(cpus, cpu->cpu);
    }
}

void tap_add_steady_cpus(const Tap *tap, CpuSet *cpus) {
    TapReading first, second;

    U64MAP_FOREACH(entry, &tap->cpus) {
        const TapCpu *cpu = entry->pointer;

        if (!cpuset_has(cpus, cpu->cpu) && tap_event_read(cpu->events, &first) &&
            tap_event_read(cpu->events, &second) && second.time_enabled > first.time_enabled)
            cpuset_add(cpus, cpu->cpu);
    }
}

/* Asking costs an interrupt, so only silent CPUs are asked. */
static bool tap_cpu_stopped(TapCpu *cpu) {
    uint64_t n_records = cpu->source.n_records;

    return cpu->tap->pinned && TAKE_VALUE(cpu->checked_records, n_records) == n_records &&
           !tap_event_read(cpu->events, &(TapReading){});
}

int tap_revive(Tap *tap, Error *error) {
    CpuSet stopped = {}, wanted = TAKE_STRUCT(tap->unready);

    U64MAP_FOREACH(entry, &tap->cpus)
        if (tap_cpu_stopped(entry->pointer))
            cpuset_add(&stopped, (int)entry->key);

    CPUSET_FOREACH(cpu, &stopped)
        if (tap->config.target.n_tids > 0)
            tap_cpu_control(u64map_get_pointer(&tap->cpus, cpu), PERF_EVENT_IOC_ENABLE);
        else {
            tap_remove_cpu(tap, cpu);
            cpuset_add(&wanted, cpu);
        }

    int r = tap_add_cpus(tap, &wanted, error);
    return r ?: cpuset_next(&stopped, 0) >= 0;
}

void tap_take_totals(Tap *tap, TapTotals *totals) {
    totals->dropped += TAKE_VALUE(tap->n_dropped, 0);
    U64MAP_FOREACH(entry, &tap->cpus) {
        TapCpu *cpu = entry->pointer;
        uint64_t bytes = cpu->source.ring.tail;

        totals->ring_bytes += bytes - TAKE_VALUE(cpu->bytes_taken, bytes);
        totals->shed_stacks += TAKE_VALUE(cpu->source.n_shed_stacks, 0);
    }
}
