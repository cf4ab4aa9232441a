#include "common/perfdata/deferred.h"

#include "common/alloc.h"
#include "common/cursor.h"
#include "common/perfdata/format.h"

#define WORD sizeof(uint64_t)

/* Newer than the headers that we build with. */
#define RECORD_CALLCHAIN_DEFERRED 22
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define ATTR_FLAGS_AT 40
#define FLAG_DEFER_CALLCHAIN 38
#define FLAG_DEFER_OUTPUT 39

#define HELD_MAX (64 * MIB)

/* Comes before each sample that is held or ready. */
typedef struct Ticket {
    uint64_t cookie;
    uint16_t event;
    uint16_t count_at, cookie_at; /* offsets in the sample */
} Ticket;

static uint64_t attr_flag(unsigned number) {
    return UINT64_C(1) << (HOST_IS_BIG_ENDIAN ? 63 - number : number);
}

bool deferred_claim_attr(struct perf_event_attr *attr) {
    uint64_t flags, ours = attr_flag(FLAG_DEFER_CALLCHAIN) | attr_flag(FLAG_DEFER_OUTPUT);

    memcpy(&flags, (char *)attr + ATTR_FLAGS_AT, WORD);
    memcpy((char *)attr + ATTR_FLAGS_AT, &(uint64_t){flags & ~ours}, WORD);
    return flags & ours;
}

static void deferred_release(Deferred *deferred, Buffer *held) {
    buffer_put(&deferred->ready, held->data, held->size);
    buffer_done(held);
    free(held);
}

static void deferred_release_thread(Deferred *deferred, uint32_t tid) {
    Buffer *held = u64map_get_pointer(&deferred->held, tid);

    u64map_remove(&deferred->held, tid);
    if (held)
        deferred_release(deferred, held);
}

bool deferred_end(Deferred *deferred) {
    U64MAP_FOREACH(entry, &deferred->held)
        deferred_release(deferred, entry->pointer);
    u64map_done(&deferred->held);
    return deferred->ready.size > 0;
}

static bool deferred_hold(Deferred *deferred, const struct perf_event_header *bytes,
                          const Record *record, size_t event) {
    const uint64_t *chain = record->sample.chain;
    size_t n = record->sample.n_chain;

    if (n < 2 || chain[n - 2] != CONTEXT_USER_DEFERRED)
        return false;

    Buffer *held = u64map_get_pointer(&deferred->held, record->tid) ?: NEW(Buffer, 1);
    size_t before = held->size, chain_at = (const char *)chain - (const char *)bytes;

    u64map_put_pointer(&deferred->held, record->tid, held);
    buffer_put(held, &(Ticket){chain[n - 1], event, chain_at - WORD, chain_at + (n - 1) * WORD},
               sizeof(Ticket));
    buffer_put(held, bytes, bytes->size);
    buffer_put_zeros(held, -held->size % WORD);

    deferred->n_bytes += held->size - before;
    if (deferred->n_bytes > HELD_MAX)
        deferred_end(deferred);
    return true;
}

static void deferred_read_frames(Deferred *deferred, const struct perf_event_header *bytes) {
    Cursor in = {.at = (const uint8_t *)(bytes + 1), .left = bytes->size - sizeof(*bytes)};

    deferred->cookie = cursor_u64(&in);
    uint64_t n = cursor_u64(&in);
    if (n <= in.left / WORD)
        buffer_put(&deferred->frames, in.at, n * WORD);
}

bool deferred_add(Deferred *deferred, const struct perf_event_header *bytes, const Record *record,
                  size_t event) {
    bool has_frames = record->type == RECORD_CALLCHAIN_DEFERRED;

    if (record->type == PERF_RECORD_SAMPLE)
        return deferred_hold(deferred, bytes, record, event);
    if (has_frames)
        deferred_read_frames(deferred, bytes);
    if (has_frames || record->type == PERF_RECORD_EXIT)
        deferred_release_thread(deferred, record->tid);
    return has_frames;
}

static void deferred_join(Deferred *deferred, const Ticket *ticket,
                          const struct perf_event_header *sample) {
    size_t n = deferred->cookie == ticket->cookie ? deferred->frames.size / WORD : 0;
    size_t after = ticket->cookie_at + WORD;
    Buffer *out = &deferred->joined;

    n = MIN(n, (UINT16_MAX - sample->size) / WORD);
    out->size = 0;
    buffer_put(out, sample, ticket->cookie_at - WORD);
    if (n > 0)
        buffer_put_u64(out, PERF_CONTEXT_USER);
    buffer_put(out, deferred->frames.data, n * WORD);
    buffer_put(out, (const char *)sample + after, sample->size - after);

    ((struct perf_event_header *)out->data)->size = out->size;
    *(uint64_t *)(out->data + ticket->count_at) += n + (n > 0) - 2;
}

const struct perf_event_header *deferred_take(Deferred *deferred, size_t *ret_event) {
    if (deferred->ready_at == deferred->ready.size) {
        deferred->ready_at = deferred->ready.size = deferred->frames.size = 0;
        return nullptr;
    }

    const Ticket *ticket = (const void *)(deferred->ready.data + deferred->ready_at);
    const struct perf_event_header *sample = (const void *)(ticket + 1);
    size_t size = sizeof(*ticket) + ALIGN_TO((size_t)sample->size, WORD);

    deferred->ready_at += size;
    deferred->n_bytes -= size;
    deferred_join(deferred, ticket, sample);
    *ret_event = ticket->event;
    return (const void *)deferred->joined.data;
}

void deferred_done(Deferred *deferred) {
    deferred_end(deferred);
    buffer_done(&deferred->ready);
    buffer_done(&deferred->frames);
    buffer_done(&deferred->joined);
}
