#include "collectors/processes/process-scan.h"
#include "daemon/recorder/recorder-private.h"

#define STORED_FIELDS (STORED_SAMPLE_TYPE | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)

/* The chain to store, built while the window is told of each address in it. */
typedef struct Chain {
    Window *window;
    Process *process;
    uint64_t time;
    const Message *message; /* from the unwinder in the kernel, or nullptr */
    bool has_marks; /* the frames are our unwinder's; in the kernel's, a marker is stray data */
    uint64_t *words;
    size_t n_words;
} Chain;

static bool is_marker(uint64_t word) {
    return word >= (uint64_t)PERF_CONTEXT_MAX;
}

/* What follows `marker` in a chain, up to a marker of another kind. */
static size_t sample_frames(const RecordSample *sample, uint64_t marker, const uint64_t **ret) {
    size_t first = 0;

    while (first < sample->n_chain && sample->chain[first++] != marker)
        continue;

    size_t end = first;
    while (end < sample->n_chain &&
           (!is_marker(sample->chain[end]) || sample->chain[end] == marker))
        end++;

    *ret = end > first ? sample->chain + first : nullptr;

    /* Each kind has half of the room. */
    return MIN(end - first, CHAIN_MAX / 2 - 1);
}

static void chain_add(Chain *chain, uint64_t word) {
    chain->words[chain->n_words++] = word;
}

/* A call can be a function's last act, and perf names an address as it stands. So a caller is
 * stored as the byte before its return address. */
static void chain_add_kernel(Chain *chain, const SignalCode *code, const uint64_t *frames,
                             size_t n) {
    if (n > 0)
        chain_add(chain, PERF_CONTEXT_KERNEL);
    for (size_t i = 0; i < n; i++) {
        uint64_t address = frames[i] - (frames[i] && !signal_code_was_stopped_at(code, frames, i));

        window_need_kernel(chain->window, address);
        chain_add(chain, address);
    }
}

/* Where code keeps no frame pointer the kernel follows data instead. The chain ends at the first
 * word that is not an address of code, so that neither a false frame nor that data is stored. */
static void chain_add_user(Chain *chain, const uint64_t *frames, size_t n) {
    if (n == 0)
        return;

    chain_add(chain, PERF_CONTEXT_USER);
    chain_add(chain, frames[0]);
    if (!chain->process)
        return;

    window_need_user(chain->window, chain->process, frames[0], chain->time);
    for (size_t i = 1; i < n; i++) {
        bool exact = chain->has_marks && is_marker(frames[i]);

        i += exact;
        if (i == n ||
            !window_need_user(chain->window, chain->process, frames[i] - !exact, chain->time))
            return;
        chain_add(chain, frames[i] - !exact);
    }
}

static void intake_count_stack(Recording *recording, UnwindEnd end, uint64_t time) {
    quality_count_stack(&recording->quality, end);

    /* The kernel learns a deep stack's code one copy, and so one drain, at a time. */
    if (end == UNWIND_COPY_ENDED && (recording->kernel_stacks.gates || recording->waiting.off_cpu))
        recording->recorder->pace.stirred = time;
}

static void intake_build_chain(Recording *recording, Chain *chain, const Record *record) {
    const uint64_t *frames;

    size_t n = sample_frames(&record->sample, PERF_CONTEXT_KERNEL, &frames);
    const SignalCode *code = n > 0 ? kernel_code_signals(chain->window->tracker->kernel) : nullptr;
    chain_add_kernel(chain, code, frames, n);

    /* In the middle of exec, the user registers point into a program that is gone. */
    if (chain->process && record->time < chain->process->exec_until)
        return;

    /* A wait, which is no event of the plan's, comes with its chain complete. */
    bool is_wait = record->id > recording->plan.events.n_events;
    chain->has_marks = is_wait || recording->plan.copies_stacks;
    if (recording->plan.copies_stacks && chain->process && !is_wait) {
        const UserStack *stack =
            kernel_stacks_walk(recording, chain->process, record, chain->message);
        bool torn = stack->n_frames > 0 && signal_code_was_running(code, frames, n);

        intake_count_stack(recording, torn ? UNWIND_SIGNAL : stack->end, record->time);
        chain_add_user(chain, stack->chain, torn ? 1 : stack->n_chain);
    } else {
        n = sample_frames(&record->sample, PERF_CONTEXT_USER, &frames);
        chain_add_user(chain, frames, n);
    }
}

static void intake_need_leaf(const Chain *chain, const Record *record) {
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;

    if (mode == PERF_RECORD_MISC_KERNEL)
        window_need_kernel(chain->window, record->sample.ip);
    else if (mode == PERF_RECORD_MISC_USER && chain->process &&
             !window_need_user(chain->window, chain->process, record->sample.ip, record->time))
        process_search_mapping(chain->process, record->sample.ip);
}

static void intake_store(Recording *recording, Record *record, uint64_t fields,
                         const Message *message) {
    Output *output = &recording->output;

    if (spool_is_full(output->spool)) {
        recording->quality.total[COUNTER_LOST]++;
        return;
    }

    Thread *thread = process_table_resolve(&recording->recorder->tracker->processes, record);
    Chain chain = {
        .window = output->window,
        .process = thread ? thread->process : nullptr,
        .time = record->time,
        .message = message,
        .words = recording->recorder->chain,
    };

    window_need_task(output->window, record, thread);
    intake_need_leaf(&chain, record);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        intake_build_chain(recording, &chain, record);

    record->sample.chain = chain.words;
    record->sample.n_chain = chain.n_words;
    window_add(output->window, record, fields);
    output->n_samples++;
    output->n_unpaid++;
    recording->recorder->n_samples++;

    if (output->window->batch.records.size >= BATCH_SIZE)
        output_flush_early(recording);
}

static void intake_sample(Recording *recording, Record *record, const Message *message) {
    const struct perf_event_attr *attr = &recording->plan.events.events[record->id - 1].attr;

    if (!scope_has_sample(&recording->scope, attr, record)) {
        kernel_stacks_reject(recording, record);
        return;
    }
    if (record->time >= recording->output.deadline)
        output_advance(recording, record->time);
    intake_store(recording, record, attr->sample_type & STORED_FIELDS, message);
}

void intake_walked_sample(void *userdata, Record *record, const Message *message) {
    Recording *recording = userdata;

    /* The outlet serves all events, and a `:u` sample can skid into the kernel. */
    if (recording->plan.events.events[message->index].attr.exclude_callchain_kernel)
        record->sample.n_chain = 0;
    record->id = message->index + 1;
    record->sample.period = message->period;
    intake_sample(recording, record, message);
}

/* The program has chosen whose waits these are, and the window is the right one already. */
void intake_wait(void *userdata, Record *record, WaitKind kind, UnwindEnd end) {
    Recording *recording = userdata;

    record->id = recording->plan.events.n_events + 1 + kind;
    if (recording->sampling.stacks != STACKS_NONE)
        intake_count_stack(recording, end, record->time);
    intake_store(recording, record, waiting_fields(recording), nullptr);
}

void intake_handle(void *userdata, Record *record, size_t event) {
    Recording *recording = userdata;

    record->id = event + 1;
    if (record->type == PERF_RECORD_SAMPLE)
        intake_sample(recording, record, nullptr);
    else if (record->type == PERF_RECORD_LOST)
        recording->quality.total[COUNTER_LOST] += record->lost;
    else if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE) {
        recording->quality.total[COUNTER_THROTTLED] += record->type == PERF_RECORD_THROTTLE;
        if (!spool_is_full(recording->output.spool))
            window_add(recording->output.window, record, STORED_SAMPLE_TYPE);
    }
}
