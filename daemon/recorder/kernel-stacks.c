#include <sys/ioctl.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/strv.h"
#include "daemon/recorder/recorder-private.h"

/* Loading takes as much CPU time as this many copies cost the host beyond walks in the kernel. To
 * wait until that much has been spent is never worse than twice the best choice. */
#define COPIES_TO_PAY_FOR_LOADING 10000

/* Or until copies have proved too short, for more than a stray stack. */
#define CUT_STACKS_MIN 4
#define CUT_STACKS_SHARE 200

/* Messages are a hundredth of the size of copies, and deep ones a tenth. */
#define RING_SIZE_RATIO 8
#define RING_SIZE_MIN (64 * KIB)

static_assert(RECORDINGS_MAX <= KERNEL_UNWINDER_SLOTS, "each recording has its outlets");

static SampleFilter recording_filter(const Recording *recording) {
    if (recording->sampling.n_pids > 0)
        return FILTER_PID;
    return recording->sampling.unit ? FILTER_CGROUP : FILTER_NONE;
}

/* Tracepoints take programs of another type, and a message would lack their fields. A message's
 * kernel frames are unwound from the sample's registers, and a precise one's outlive their stack.
 */
static bool attr_takes_gate(const struct perf_event_attr *attr) {
    return attr->type != PERF_TYPE_TRACEPOINT && (!attr->precise_ip || attr->exclude_kernel);
}

static bool events_take_a_gate(const EventList *events) {
    for (size_t i = 0; i < events->n_events; i++)
        if (attr_takes_gate(&events->events[i].attr))
            return true;
    return false;
}

static int kernel_stacks_open_gates(Recording *recording, Error *error) {
    const EventList *events = &recording->plan.events;
    int *gates = recording->kernel_stacks.gates = NEW(int, events->n_events);

    memset(gates, -1, events->n_events * sizeof(*gates));
    for (size_t i = 0; i < events->n_events; i++) {
        if (!attr_takes_gate(&events->events[i].attr))
            continue;

        gates[i] = kernel_unwinder_open_gate(recording->recorder->kernel_unwinder, recording->slot,
                                             i, recording_filter(recording), error);
        if (gates[i] < 0)
            return gates[i];
    }
    return 0;
}

/* Returns 1 once messages come in place of copies. */
static int kernel_stacks_connect(Recording *recording, bool wait, Error *error) {
    Recorder *recorder = recording->recorder;

    int r = kernel_unwinder_check(recorder->kernel_unwinder, wait, error);
    if (r <= 0)
        return r;

    size_t copies = sampler_plan_ring_size(&recording->plan, 1, cpuset_count(&recorder->online));
    OutletConfig config = {
        .merge = recorder->merge,
        .ring_size = MAX(copies / RING_SIZE_RATIO, RING_SIZE_MIN),
        .kernel_frames = true,
        .handle = intake_walked_sample,
        .userdata = recording,
    };

    kernel_unwinder_place_outlet(recorder->kernel_unwinder, recording->slot, &config);
    r = outlet_open(&config, &recorder->online, &recording->kernel_stacks.outlet, error);
    return r < 0 ? r : 1;
}

static void kernel_stacks_give_up(Recording *recording, Error *why) {
    kernel_stacks_close(recording);
    error_prefix(why, "unwinding from stack copies");
    strv_append(&recording->plan.fallbacks, why->message);
    if (recording->output.window)
        output_remark(recording, 0, "fallback", why->message, nullptr);
}

int kernel_stacks_open(Recording *recording, Error *error) {
    bool insists = recording->sampling.unwinder == UNWINDER_BPF;
    Error why;

    if (recording->sampling.unwinder == UNWINDER_COPY ||
        !events_take_a_gate(&recording->plan.events) ||
        (!recording->plan.copies_stacks && !insists))
        return 0;

    /* A recording that rolls on is sure to repay the loading. */
    int r = kernel_stacks_open_gates(recording, &why);
    if (r >= 0 && (insists || recording->request.window_time > 0))
        kernel_unwinder_load(recording->recorder->kernel_unwinder);
    if (r >= 0)
        r = kernel_stacks_connect(recording, insists, &why);

    if (r < 0 && insists)
        return error_set(error, r, "cannot unwind in the kernel: %s", why.message);
    if (r < 0)
        kernel_stacks_give_up(recording, &why);
    return 0;
}

void kernel_stacks_close(Recording *recording) {
    KernelStacks *stacks = &recording->kernel_stacks;

    for (size_t i = 0; stacks->gates && i < recording->plan.events.n_events; i++)
        kernel_unwinder_close_gate(stacks->gates[i]);
    free(TAKE_PTR(stacks->gates));

    if (stacks->outlet && recording_filter(recording) != FILTER_NONE)
        kernel_unwinder_forget_drops(recording->recorder->kernel_unwinder);
    outlet_free(TAKE_PTR(stacks->outlet));
}

/* An event that takes no program, as a probe does not, goes on sending copies. */
int kernel_stacks_attach(void *userdata, int cpu, size_t event, int fd, Error *error) {
    const int *gates = ((Recording *)userdata)->kernel_stacks.gates;

    if (gates && gates[event] >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, gates[event]) < 0)
        log_debug("cannot attach BPF to an event on CPU %d: %m", cpu);
    return 0;
}

static bool loading_pays(const Recording *recording) {
    const uint64_t *total = recording->quality.total;
    uint64_t cut = total[COUNTER_STACK_ENDS + UNWIND_COPY_ENDED];

    return recording->kernel_stacks.n_copies >= COPIES_TO_PAY_FOR_LOADING ||
           (cut >= CUT_STACKS_MIN && cut * CUT_STACKS_SHARE >= total[COUNTER_STACKS]);
}

void kernel_stacks_advance(Recording *recording) {
    Error why;

    if (!recording->kernel_stacks.gates || recording->kernel_stacks.outlet)
        return;
    if (loading_pays(recording))
        kernel_unwinder_load(recording->recorder->kernel_unwinder);

    int r = kernel_stacks_connect(recording, false, &why);
    if (r < 0)
        kernel_stacks_give_up(recording, &why);
    else if (r > 0)
        output_put_identity(recording);
}

const UserStack *kernel_stacks_walk(Recording *recording, Process *process, const Record *sample,
                                    const Message *message) {
    Recorder *recorder = recording->recorder;

    if (message) {
        recording->quality.total[COUNTER_BPF_STACKS] += message->n_frames > 0;
        return known_code_finish(recorder->known_code, process, sample->time, message);
    }

    const UserStack *stack = unwinder_walk(recorder->unwinder, process, sample);
    recording->kernel_stacks.n_copies += stack->end != UNWIND_NO_USER;
    if (recording->kernel_stacks.gates && known_code_is_open(recorder->known_code))
        known_code_learn(recorder->known_code, process, stack);
    return stack;
}

void kernel_stacks_reject(Recording *recording, const Record *sample) {
    SampleFilter filter = recording_filter(recording);

    recording->kernel_stacks.n_copies += sample->sample.stack_size > 0;

    /* A cgroup that has no name yet may still turn out to be the unit's. */
    if (recording->kernel_stacks.outlet && sample->pid != 0 &&
        (filter == FILTER_PID || recording->scope.cgroup == sample->sample.cgroup))
        kernel_unwinder_drop(recording->recorder->kernel_unwinder, recording->slot,
                             filter == FILTER_PID ? sample->pid : sample->sample.cgroup,
                             sample->time);
}
