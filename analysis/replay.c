#include "analysis/replay.h"

#include "analysis/objects.h"
#include "common/alloc.h"

#define CACHE_BITS 13

/* A record's size is 16 bits. The sample's own address may come on top of its chain. */
#define DEPTH_MAX (UINT16_MAX / sizeof(uint64_t) + 1)

typedef struct CachedFrame {
    uint64_t address;
    uint32_t version; /* of the space; 0 in a free entry */
    FunctionId function;
} CachedFrame;

struct Replay {
    Tasks tasks;
    Objects objects;
    Space *kernel;
    uint32_t versions;
    bool has_returns; /* in its chains; tacho stores the byte before each */
    FunctionId stack[DEPTH_MAX];
    CachedFrame cache[1 << CACHE_BITS];
};

/* Where the addresses of one part of a chain belong. */
typedef struct Context {
    const Space *space;
    uint32_t version;
    uint16_t mode; /* PERF_RECORD_MISC_* */
} Context;

Replay *replay_new(Namer *namer, const PerfHeader *header, const Buffer *notes) {
    Replay *replay = NEW(Replay, 1);

    replay->tasks.namer = namer;
    replay->has_returns = !perf_header_is_ours(header);
    objects_init(&replay->objects, namer, header, notes);
    return replay;
}

void replay_free(Replay *replay) {
    if (!replay)
        return;
    tasks_done(&replay->tasks);
    objects_done(&replay->objects);
    space_unref(replay->kernel);
    free(replay);
}

Tasks *replay_tasks(Replay *replay) {
    return &replay->tasks;
}

static uint64_t end_of(uint64_t start, uint64_t size) {
    return start + MIN(size, UINT64_MAX - start);
}

static void replay_map(Replay *replay, const Record *record) {
    uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    bool kernel = mode == PERF_RECORD_MISC_KERNEL;

    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;

    Span span = {record->mmap.start, end_of(record->mmap.start, record->mmap.size),
                 record->mmap.offset, objects_get(&replay->objects, record, kernel)};

    /* A place in the kernel counts from the symbol whose address the record has as its offset. Old
     * files start the mapping at 0. */
    if (((Object *)span.object)->kind == OBJECT_KERNEL)
        span.offset = span.start - span.offset;
    space_map(kernel ? &replay->kernel : &tasks_get(&replay->tasks, record->pid)->space, span,
              &replay->versions);
}

static void replay_ksymbol(Replay *replay, const Record *record) {
    Span span = {.start = record->ksymbol.address,
                 .end = end_of(record->ksymbol.address, record->ksymbol.size)};

    if (!(record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
        span.object = objects_get(&replay->objects, record, true);
    space_map(&replay->kernel, span, &replay->versions);
}

void replay_apply(Replay *replay, const Record *record) {
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
        replay_map(replay, record);
    else if (record->type == PERF_RECORD_KSYMBOL)
        replay_ksymbol(replay, record);
    else
        tasks_apply(&replay->tasks, record);
}

static Context replay_context(Replay *replay, const Record *sample, uint16_t mode) {
    const Space *space = nullptr;

    if (mode == PERF_RECORD_MISC_KERNEL)
        space = replay->kernel;
    else if (mode == PERF_RECORD_MISC_USER)
        space = tasks_get(&replay->tasks, sample->pid)->space;
    return (Context){space, space ? space->version : UINT32_MAX, mode};
}

static uint16_t marker_mode(uint64_t marker) {
    switch (marker) {
    case PERF_CONTEXT_KERNEL:
        return PERF_RECORD_MISC_KERNEL;
    case PERF_CONTEXT_USER:
        return PERF_RECORD_MISC_USER;
    case PERF_CONTEXT_GUEST_KERNEL:
        return PERF_RECORD_MISC_GUEST_KERNEL;
    case PERF_CONTEXT_GUEST_USER:
        return PERF_RECORD_MISC_GUEST_USER;
    default:
        return PERF_RECORD_MISC_CPUMODE_UNKNOWN;
    }
}

static FunctionId replay_look_up(Replay *replay, const Record *sample, Context context,
                                 uint64_t address, CachedFrame *cached) {
    const Span *span = space_find(context.space, address);
    FunctionId function = FUNCTION_UNKNOWN;
    bool lasts = false;

    if (context.mode == PERF_RECORD_MISC_KERNEL)
        function = objects_name_kernel(&replay->objects, span, address, sample, &lasts);
    else if (context.mode == PERF_RECORD_MISC_USER)
        function = objects_name_user(&replay->objects, span, address, sample, &lasts);
    if (lasts)
        *cached = (CachedFrame){address, context.version, function};
    return function;
}

static inline FunctionId replay_name(Replay *replay, const Record *sample, Context context,
                                     uint64_t address) {
    uint64_t hash = (address + context.version) * UINT64_C(0x9e3779b97f4a7c15);
    CachedFrame *cached = &replay->cache[hash >> (64 - CACHE_BITS)];

    if (cached->address == address && cached->version == context.version)
        return cached->function;
    return replay_look_up(replay, sample, context, address, cached);
}

Stack replay_stack(Replay *replay, const Record *sample) {
    const uint64_t *chain = sample->sample.chain, ip = sample->sample.ip;
    uint16_t mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    Context context = replay_context(replay, sample, mode);
    size_t n = sample->sample.n_chain, i = 0;
    FunctionId *next = replay->stack;
    bool returns = false;

    /* The sample's address stands in for the chain's first, which for a precise event is a little
     * late. A chain that starts in another mode, or is empty, lacks it altogether. */
    bool marked = n > 0 && chain[0] >= PERF_CONTEXT_MAX;
    bool same_mode = !marked || marker_mode(chain[0]) == mode;
    bool has_first = n > marked && chain[marked] < PERF_CONTEXT_MAX;
    if (ip && (same_mode || !has_first || chain[marked] != ip)) {
        *next++ = replay_name(replay, sample, context, ip);
        i = same_mode && has_first ? marked + 1 : 0;
        returns = replay->has_returns;
    }

    for (; i < n; i++)
        if (chain[i] >= PERF_CONTEXT_MAX) {
            context = replay_context(replay, sample, marker_mode(chain[i]));
            returns = false;
        } else if (chain[i]) {
            /* A call can be a function's last act, and then returns into the next one. */
            *next++ = replay_name(replay, sample, context, chain[i] - returns);
            returns = replay->has_returns;
        }

    if (next == replay->stack)
        *next++ = FUNCTION_UNKNOWN;
    return (Stack){replay->stack, next - replay->stack};
}
