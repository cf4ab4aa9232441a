#include "daemon/recorder/quality.h"

#include "collectors/unwind/unwinder.h"
#include "common/alloc.h"
#include "common/perfdata/notes.h"
#include "common/text.h"

static const char *const counter_names[COUNTER_COUNT] = {
    [COUNTER_LOST] = "lost",
    [COUNTER_DROPPED] = "dropped_by_kernel",
    [COUNTER_THROTTLED] = "throttled",
    [COUNTER_LOST_TASK_RECORDS] = "lost_task_records",
    [COUNTER_SHED_STACKS] = "shed_stacks",
    [COUNTER_STACKS] = "stacks",
    [COUNTER_BPF_STACKS] = "stacks_bpf",
    [COUNTER_RING_BYTES] = "ring_bytes",
    [COUNTER_CPU_NS] = "cpu_ns",
    [COUNTER_STACK_ENDS + UNWIND_WHOLE] = "stacks_whole",
};

void quality_put(Quality *quality, uint64_t time, Buffer *notes) {
    _cleanup_json_ json_t *gains = json_object();

    for (Counter i = 0; i < COUNTER_COUNT; i++) {
        _cleanup_free_ char *cut = nullptr;

        if (quality->total[i] <= quality->noted[i])
            continue;
        if (!counter_names[i])
            cut = xasprintf("stacks_cut.%s", unwind_end_name((UnwindEnd)(i - COUNTER_STACK_ENDS)));

        json_object_set_new(gains, counter_names[i] ?: cut,
                            json_integer((json_int_t)(quality->total[i] - quality->noted[i])));
        quality->noted[i] = quality->total[i];
    }
    note_put_json(notes, NOTE_COUNTERS, time, gains);
}
