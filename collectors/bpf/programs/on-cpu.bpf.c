/* Runs on each sample. It sends the stack's addresses in the sample's place, or lets the sample
 * through with its stack copy. */

#include "collectors/bpf/programs/walk.h"

enum {
    SUPPRESS_SAMPLE,
    KEEP_SAMPLE
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
} gate_tags SEC(".maps");

/* The value is when it was seen: a process that started later has only taken over the pid. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
} unwanted SEC(".maps");

static inline bool task_is_unwanted(struct task_struct *task, const GateTag *tag) {
    bool by_pid = tag->filter == FILTER_PID;
    UnwantedKey key = {by_pid ? task_pid(task) : task_cgroup(task), tag->first_outlet};
    const uint64_t *seen = bpf_map_lookup_elem(&unwanted, &key);

    return seen && (!by_pid || task->group_leader->start_time < *seen);
}

/* If so, a message's longer copy does better than the sample's. */
static inline bool stack_outgrows_copy(Scratch *scratch) {
    uint64_t end = scratch->state.registers[REGISTER_SP] + STACK_COPY_SIZE, word;

    return stack_read(&scratch->memory, end, &word);
}

SEC("perf_event")
int tacho_unwind(struct bpf_perf_event_data *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    const GateTag *tag = map_first(&gate_tags);
    Scratch *scratch = cpu_scratch();

    if (!tag || !scratch)
        return KEEP_SAMPLE;
    if (tag->filter != FILTER_NONE && task_is_unwanted(task, tag))
        return SUPPRESS_SAMPLE;
    if (!task_has_user_stack(task) || registers_are_compat(task_registers(task)))
        return KEEP_SAMPLE;
    if (!walk_stack(scratch, task) && !stack_outgrows_copy(scratch))
        return KEEP_SAMPLE;

    scratch->message.kind = MESSAGE_SAMPLE;
    scratch->message.index = tag->event;
    scratch->message.period = context->sample_period;
    return message_send(context, &scratch->message, message_finish(scratch, nullptr, COPY_PAGES),
                        tag->first_outlet + bpf_get_smp_processor_id())
               ? SUPPRESS_SAMPLE
               : KEEP_SAMPLE;
}
