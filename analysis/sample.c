#include "analysis/sample.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/timespan.h"

static Identity identity_of(Source *source, const json_t *members) {
    const char *name = json_string_value(json_object_get(members, "recording"));
    TextId recording = namer_add_text(source->namer, name);

    u64map_put(&source->recordings, recording, true);
    return (Identity){.members = members, .recording = recording};
}

void source_init(Source *source, const char *path, const PerfHeader *header, const Buffer *notes,
                 Namer *namer) {
    const char *host = header->host.hostname;
    Origins origins = origins_load(notes, header->n_events);

    *source = (Source){
        .path = path,
        .header = header,
        .notes = notes,
        .namer = namer,
        .host = host ? namer_add_text(namer, host) : TEXT_UNKNOWN,
        .origins = origins,
        .identities = NEW(Identity, 1 + origins.n_later),
        .current = NEW(Identity *, header->n_events),
    };

    source->identities[0] = identity_of(source, origins.first);
    for (size_t i = 0; i < origins.n_later; i++)
        source->identities[1 + i] = identity_of(source, origins.later[i].identity);
    for (size_t i = 0; i < header->n_events; i++)
        source->current[i] = source->identities;
    source_advance(source, 0);
}

void source_done(Source *source) {
    replay_free(source->replay);
    u64map_done(&source->numbers);
    u64map_done(&source->times);
    for (size_t i = 0; i <= source->origins.n_later; i++)
        u64map_done(&source->identities[i].labels);
    free(source->identities);
    free(source->current);
    u64map_done(&source->recordings);
    origins_done(&source->origins);
}

bool source_advance(Source *source, uint64_t recorded) {
    const Origins *origins = &source->origins;
    size_t i = source->n_origins_passed;

    for (; i < origins->n_later && origins->later[i].time <= recorded; i++)
        source->current[origins->later[i].event] = &source->identities[1 + i];
    return TAKE_VALUE(source->n_origins_passed, i) != i;
}

static TextId identity_label(Identity *identity, Namer *namer, const Key *key) {
    TextId value = u64map_get(&identity->labels, (uintptr_t)key);

    if (!value) {
        json_t *label = json_object_get(json_object_get(identity->members, "labels"), key->label);

        value = namer_add_text(namer, json_string_value(label)) ?: TEXT_NONE;
        u64map_put(&identity->labels, (uintptr_t)key, value);
    }
    return value;
}

TextId source_value(Source *source, Identity *identity, const Key *key) {
    if (key->kind == KEY_LABEL)
        return identity_label(identity, source->namer, key);
    return key->kind == KEY_HOST ? source->host : identity->recording;
}

static TextId source_number(Source *source, int number) {
    if (number < 0)
        return TEXT_UNKNOWN;

    TextId value = u64map_get(&source->numbers, number);
    if (!value) {
        char text[16];

        snprintf(text, sizeof(text), "%d", number);
        value = namer_add_text(source->namer, text);
        u64map_put(&source->numbers, number, value);
    }
    return value;
}

/* Without a wall clock, this is seconds of the recorded clock, as perf shows them. */
static TextId source_instant(Source *source, uint64_t time) {
    TextId value = u64map_get(&source->times, time);

    if (!value) {
        char text[TIME_TEXT_MAX];

        if (source_has_wall_clock(source))
            timestamp_format(time, text);
        else
            snprintf(text, sizeof(text), "%.3f", (double)time / NSEC_PER_SEC);
        value = namer_add_text(source->namer, text);
        u64map_put(&source->times, time, value);
    }
    return value;
}

Stack sample_stack(Sample *sample) {
    if (sample->stack.functions)
        return sample->stack;

    Stack stack = sample->stack = replay_stack(sample->source->replay, sample->record);

    /* Every wait ends in the scheduler. What tells them apart is the call into the kernel. */
    sample->self = 0;
    for (size_t i = 0; sample->state != STATE_RUNNING && i < stack.depth; i++)
        if (namer_function(sample->source->namer, stack.functions[i])->kind != FUNCTION_KERNEL) {
            sample->self = i;
            break;
        }
    return stack;
}

static int sample_socket(const Sample *sample) {
    const HostInfo *host = &sample->source->header->host;
    uint32_t cpu = sample->record->cpu;

    return host->cpus && cpu < host->cpus_available ? host->cpus[cpu].socket_id : -1;
}

TextId sample_value(const Sample *sample, const Key *key) {
    const Record *record = sample->record;
    Source *source = sample->source;
    Tasks *tasks = replay_tasks(source->replay);

    switch (key->kind) {
    case KEY_UNIT:
        return tasks_cgroup(tasks, record->sample.cgroup)->unit;
    case KEY_CONTAINER:
        return tasks_cgroup(tasks, record->sample.cgroup)->container;
    case KEY_CGROUP:
        return tasks_cgroup(tasks, record->sample.cgroup)->path;
    case KEY_PROCESS:
        return tasks_get(tasks, record->pid)->name ?: tasks_get(tasks, record->tid)->name;
    case KEY_PID:
        return tasks_numbered_name(tasks, record->pid);
    case KEY_THREAD:
        return tasks_get(tasks, record->tid)->name;
    case KEY_TID:
        return tasks_numbered_name(tasks, record->tid);
    case KEY_CPU:
        return source_number(source, (int)record->cpu);
    case KEY_SOCKET:
        return source_number(source, sample_socket(sample));
    case KEY_STATE:
        return sample_state_text(sample->state);
    case KEY_TIME:
        return source_instant(source, sample->time - sample->time % key->interval);
    default:
        return source_value(source, sample->identity, key);
    }
}
