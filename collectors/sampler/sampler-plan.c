#include "collectors/sampler/sampler-plan.h"

#include <inttypes.h>

#include "collectors/pmu/perf-open.h"
#include "collectors/sampler/tap.h"
#include "collectors/unwind/unwinder.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/strv.h"
#include "common/sysroot.h"

/* A ring holds about a second of samples, within these bounds. A smaller one would wake the
 * recorder more often than its timer does. */
#define SAMPLE_SIZE_TYPICAL 256
#define RING_SIZE_MIN (128 * KIB)
#define RING_SIZE_MAX (8 * MIB)
#define RINGS_SIZE_MAX (128 * MIB)

/* With a period that is no span of time, the rate is anyone's guess. */
#define RATE_UNKNOWN 8000

/* The kernel's clocks tick no faster. */
#define CLOCK_PERIOD_MIN (10 * NSEC_PER_USEC)

static bool attr_is_cycles(const struct perf_event_attr *attr) {
    return attr->type == PERF_TYPE_HARDWARE &&
           (attr->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

/* These add a time at each hit. The kernel would cut that into periods, and throttle most away. */
static bool event_counts_time(const Event *event) {
    return event->tracepoint && startswith(event->tracepoint, "sched/sched_stat_");
}

static bool attr_needs_counter(const struct perf_event_attr *attr) {
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
           attr->type != PERF_TYPE_BREAKPOINT;
}

static bool dummy_is_allowed(pid_t pid, int cpu, bool with_kernel) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
        .exclude_kernel = !with_kernel,
    };
    _cleanup_close_ int fd = perf_open(&attr, pid, cpu, -1, 0);

    return fd != -EACCES && fd != -EPERM;
}

bool sampler_may_sample_host(void) {
    return dummy_is_allowed(-1, 0, false);
}

/* Some hypervisors accept the event and never count it, so opening it proves too little. */
static bool cycles_can_be_sampled(void) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .config = PERF_COUNT_HW_CPU_CYCLES,
        .sample_period = UINT32_MAX / 2,
        .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_kernel = 1,
    };
    struct {
        uint64_t count, time_running;
    } reading = {};

    /* Any other failure will come up again, and be explained, when the event is opened. */
    _cleanup_close_ int fd = perf_open(&attr, 0, -1, -1, 0);
    if (fd < 0)
        return fd != -ENOENT && fd != -EOPNOTSUPP && fd != -ENODEV && fd != -ENXIO;

    /* Nothing is learnt if it never ran: on a hybrid host we may be on the other kind of core. */
    return read(fd, &reading, sizeof(reading)) < 0 || reading.count > 0 ||
           reading.time_running == 0;
}

static void plan_note_fallback(SamplerPlan *plan, const char *line) {
    if (!strv_contains(plan->fallbacks, line))
        strv_append(&plan->fallbacks, line);
}

static void plan_replace_cycles(SamplerPlan *plan, Event *event) {
    const char *levels = event->attr.exclude_kernel ? ":u" : event->attr.exclude_user ? ":k" : "";

    event->attr.type = PERF_TYPE_SOFTWARE;
    event->attr.config = PERF_COUNT_SW_CPU_CLOCK;
    event->attr.precise_ip = 0;
    if (!event->has_label)
        event_rename(event, xasprintf("cpu-clock%s", levels));
    plan_note_fallback(plan, "sampling cpu-clock in place of cycles: this host has no working PMU");
}

static void plan_leave_out_kernel(SamplerPlan *plan, Event *event) {
    event->attr.exclude_kernel = event->attr.exclude_hv = 1;
    event_rename(event, xasprintf("%s%su", event->name, strpbrk(event->name, ":/") ? "" : ":"));
    plan_note_fallback(plan, "sampling user code only: the kernel's needs root, CAP_PERFMON or "
                             "kernel.perf_event_paranoid=1");
}

static uint64_t frequency_max(void) {
    uint64_t rate = UINT64_MAX;

    sysroot_read_u64(&rate, "/proc/sys/kernel/perf_event_max_sample_rate");
    return rate;
}

/* The kernel lowers its limit by itself when interrupts are slow, so this is no user's mistake. */
static void plan_limit_frequency(SamplerPlan *plan, struct perf_event_attr *attr) {
    uint64_t wanted = attr->sample_freq, limit = frequency_max();

    if (wanted <= limit)
        return;

    _cleanup_free_ char *line = xasprintf("sampling at %" PRIu64 " Hz in place of %" PRIu64
                                          ": kernel.perf_event_max_sample_rate allows no more",
                                          limit, wanted);
    plan_note_fallback(plan, line);
    attr->sample_freq = limit;
}

static void plan_replace_rate(SamplerPlan *plan, Event *event, uint64_t period, const char *how) {
    _cleanup_free_ char *line = xasprintf("sampling %s %s", event->name, how);

    plan_note_fallback(plan, line);
    event->attr.freq = 0;
    event->attr.sample_period = period;
}

static void plan_set_rate(SamplerPlan *plan, const Sampling *sampling, Event *event) {
    struct perf_event_attr *attr = &event->attr;

    /* As in perf, every hit of a tracepoint is a sample unless a rate is given. */
    if (attr->sample_period == 0) {
        attr->freq = sampling->period == 0 &&
                     (attr->type != PERF_TYPE_TRACEPOINT || sampling->frequency > 0);
        attr->sample_period = attr->freq ? sampling->frequency ?: SAMPLING_FREQUENCY_DEFAULT
                                         : sampling->period ?: 1;
    }

    if (event_counts_time(event) && attr->sample_period > 1)
        plan_replace_rate(plan, event, 1, "at every hit, since each weighs its own nanoseconds");
    else if (attr->freq)
        plan_limit_frequency(plan, attr);
    else if (attr_is_clock(attr) && attr->sample_period < CLOCK_PERIOD_MIN)
        plan_replace_rate(plan, event, CLOCK_PERIOD_MIN, "every 10000 ns, the kernel's least");
}

static void plan_set_fields(SamplerPlan *plan, const Sampling *sampling,
                            struct perf_event_attr *attr) {
    tap_prepare_attr(attr);
    if (attr->type == PERF_TYPE_TRACEPOINT)
        attr->sample_type |= PERF_SAMPLE_RAW;
    if (sampling->stacks != STACKS_NONE)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (sampling->stacks == STACKS_AUTO)
        plan->copies_stacks = unwinder_prepare_attr(attr);

    /* Newer kernels refuse an ordinary user a chain that might have kernel frames. */
    attr->exclude_callchain_kernel = attr->exclude_kernel;

    /* x86 PMUs ignore this flag and arm64's refuse it: there the recorder drops idle samples. */
    if (attr->type != PERF_TYPE_TRACEPOINT)
        attr->exclude_idle = attr_is_clock(attr);
}

/* The first event on each PMU keeps its counter whatever else wants one, topdown included. Pinning
 * more could ask for more counters than there are. */
static void plan_pin(SamplerPlan *plan) {
    CpuSet served = {};

    for (size_t i = 0; i < plan->events.n_events; i += plan->events.events[i].group_size ?: 1) {
        Event *event = &plan->events.events[i];
        int first = MAX(cpuset_next(&event->cpus, 0), 0);

        if (attr_needs_counter(&event->attr) && !cpuset_has(&served, first)) {
            event->attr.pinned = 1;
            cpuset_add(&served, first);
        }
    }
}

int sampler_plan_make(const Sampling *sampling, SamplerPlan *ret, Error *error) {
    /* Waits are times, and add up to wall time only with a clock. */
    char *const defaults[] = {(char *)(sampling->off_cpu ? "cpu-clock" : "cycles"), nullptr};
    _cleanup_(sampler_plan_done) SamplerPlan plan = {};
    char *const *texts = strv_length(sampling->events) > 0 ? sampling->events : defaults;

    STRV_FOREACH(text, texts) {
        int r = event_list_parse(&plan.events, *text, sampling->metric_tables, error);
        if (r < 0)
            return r;
    }

    bool kernel_is_allowed = dummy_is_allowed(0, -1, true);

    for (size_t i = 0; i < plan.events.n_events; i++) {
        Event *event = &plan.events.events[i];

        if (attr_is_cycles(&event->attr) && !cycles_can_be_sampled())
            plan_replace_cycles(&plan, event);
        if (!kernel_is_allowed && !event->has_privilege && event->attr.type != PERF_TYPE_TRACEPOINT)
            plan_leave_out_kernel(&plan, event);
        plan_set_rate(&plan, sampling, event);
        plan_set_fields(&plan, sampling, &event->attr);
    }
    plan_pin(&plan);

    *ret = TAKE_STRUCT(plan);
    return 0;
}

void sampler_plan_done(SamplerPlan *plan) {
    event_list_done(&plan->events);
    strv_free(TAKE_PTR(plan->fallbacks));
}

static uint64_t round_positive(double value) {
    return value < 1 ? 1 : value >= INT64_MAX ? INT64_MAX : (uint64_t)(value + 0.5);
}

static void attr_scale(struct perf_event_attr *attr, double factor, uint64_t limit) {
    if (attr->freq)
        attr->sample_freq = MIN(round_positive((double)attr->sample_freq * factor), limit);
    else
        attr->sample_period = round_positive((double)attr->sample_period / factor);

    /* Otherwise samples would claim a shorter period than they stand for. */
    if (!attr->freq && attr_is_clock(attr))
        attr->sample_period = MAX(attr->sample_period, CLOCK_PERIOD_MIN);
}

void sampler_plan_scale(const SamplerPlan *plan, double factor, EventList *ret) {
    uint64_t limit = frequency_max();

    *ret = (EventList){};
    for (size_t i = 0; i < plan->events.n_events; i++) {
        Event *event = event_list_add_copy(ret, &plan->events.events[i]);

        if (!event_counts_time(event))
            attr_scale(&event->attr, factor, limit);
    }
}

static double attr_rate(const struct perf_event_attr *attr) {
    if (attr->freq)
        return (double)attr->sample_freq;
    return attr_is_clock(attr) ? (double)NSEC_PER_SEC / (double)attr->sample_period : RATE_UNKNOWN;
}

double sampler_plan_byte_rate(const SamplerPlan *plan, double factor) {
    double rate = 0;

    for (size_t i = 0; i < plan->events.n_events; i++) {
        const struct perf_event_attr *attr = &plan->events.events[i].attr;

        rate += attr_rate(attr) * factor * (SAMPLE_SIZE_TYPICAL + attr->sample_stack_user);
    }
    return rate;
}

size_t sampler_plan_ring_size(const SamplerPlan *plan, double factor, unsigned n_cpus) {
    size_t size = RING_SIZE_MIN, limit = MIN(RING_SIZE_MAX, RINGS_SIZE_MAX / MAX(n_cpus, 1));
    double wanted = sampler_plan_byte_rate(plan, factor);

    while ((double)size < wanted && size * 2 <= limit)
        size *= 2;
    return size;
}

int sampler_plan_describe(const SamplerPlan *plan, PerfHeader *header, Error *error) {
    for (size_t i = 0; i < plan->events.n_events; i++) {
        const Event *event = &plan->events.events[i];
        PerfEvent *stored = ARRAY_APPEND(header->events, header->n_events);
        uint64_t id = i + 1;

        *stored = (PerfEvent){
            .attr = event->attr,
            .name = xstrdup(event->name),
            .ids = xmemdup(&id, sizeof(id)),
            .n_ids = 1,
            .group_size = event->group_size,
        };
        stored->attr.sample_type &= STORED_SAMPLE_TYPE | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
        stored->attr.sample_regs_user = stored->attr.sample_stack_user = 0;
        stored->attr.mmap = stored->attr.mmap2 = stored->attr.comm = stored->attr.task = i == 0;
        stored->attr.cgroup = stored->attr.ksymbol = i == 0;
    }
    return event_list_tracing_data(&plan->events, &header->tracing_data, error);
}
