#include "collectors/sampler/ring.h"

#include <limits.h>

#define WORD sizeof(uint64_t)

/* A sample starts with its header, id, address and task; a trailer ends with a CPU and an id. */
#define SAMPLE_TIME_AT (4 * WORD)
#define TRAILER_TIME_BEFORE_END (3 * WORD)

/* A stack copy is followed by how much of it is filled, and the cgroup. */
#define STACK_END_BEFORE_END (2 * WORD)

#define TRAILER_SIZE (4 * WORD)
#define LOST_COUNT_AT (2 * WORD)
#define KSYMBOL_NAME_AT (3 * WORD)

#define TASK_RECORD_MAX (PATH_MAX + 128)

/* A queue keeps this much memory for the next time. */
#define QUEUE_KEPT (16 * KIB)

void ring_attach(Ring *ring, void *mapping, size_t size) {
    ring->page = mapping;
    ring->data = (const uint8_t *)mapping + sysconf(_SC_PAGESIZE);
    ring->size = size;
    ring->head = ring->tail = ring->refreshed_tail = ring->page->data_tail;
}

void ring_done(Ring *ring) {
    buffer_done(&ring->queue);
}

void ring_refresh(Ring *ring) {
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);

    if (head != ring->head)
        ring->was_full =
            head - ring->refreshed_tail + ring->stack_size + TASK_RECORD_MAX >= ring->size;
    ring->head = head;
    ring->refreshed_tail = ring->tail;
}

static void ring_release(Ring *ring) {
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
}

/* Records wrap around the ring's end, but their words do not. */
static const void *ring_at(const Ring *ring, size_t offset) {
    return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

static uint64_t ring_word(const Ring *ring, size_t offset) {
    return *(const uint64_t *)ring_at(ring, offset);
}

static void ring_copy(const Ring *ring, size_t offset, size_t n, void *into) {
    const uint8_t *from = ring_at(ring, offset);
    size_t before_end = ring->data + ring->size - from;

    memcpy(into, from, MIN(n, before_end));
    if (n > before_end)
        memcpy((uint8_t *)into + before_end, ring->data, n - before_end);
}

static size_t record_time_offset(const struct perf_event_header *header) {
    return header->type == PERF_RECORD_SAMPLE ? SAMPLE_TIME_AT
                                              : header->size - TRAILER_TIME_BEFORE_END;
}

uint64_t ring_next_time(const Ring *ring) {
    if (ring_queued(ring) > 0) {
        const uint8_t *record = ring->queue.data + ring->queue_at;

        return *(const uint64_t *)(record + record_time_offset((const void *)record));
    }
    if (ring->tail == ring->head)
        return UINT64_MAX;
    return ring_word(ring, record_time_offset(ring_at(ring, 0)));
}

uint64_t ring_pending_losses(const Ring *ring) {
    uint64_t n = 0;

    for (size_t at = ring->queue_at; at < ring->queue.size;) {
        const struct perf_event_header *header = (const void *)(ring->queue.data + at);

        if (header->type == PERF_RECORD_LOST)
            n += *(const uint64_t *)(ring->queue.data + at + LOST_COUNT_AT);
        at += header->size;
    }
    for (size_t at = 0; at < ring_filled(ring);) {
        const struct perf_event_header *header = ring_at(ring, at);

        if (header->type == PERF_RECORD_LOST)
            n += ring_word(ring, at + LOST_COUNT_AT);
        at += header->size;
    }
    return n;
}

/* Where the oldest record's stack copy starts, or 0 if it has none of the full size. */
static size_t ring_stack_offset(const Ring *ring) {
    const struct perf_event_header *header = ring_at(ring, 0);

    if (ring->stack_size == 0 || header->type != PERF_RECORD_SAMPLE ||
        header->size < SAMPLE_TIME_AT + ring->stack_size + STACK_END_BEFORE_END)
        return 0;

    size_t offset = header->size - STACK_END_BEFORE_END - ring->stack_size;
    return ring_word(ring, offset - WORD) == ring->stack_size ? offset : 0;
}

/* The kernel adds to this record's size the trailer of each other session that it has told already,
 * and leaves those bytes as they were. Taken for a time, they would hold the ring up for ever. */
static void ksymbol_correct_size(struct perf_event_header *record) {
    const char *name = (const char *)record + KSYMBOL_NAME_AT;

    record->size = KSYMBOL_NAME_AT + ALIGN_TO(strlen(name) + 1, WORD) + TRAILER_SIZE;
}

/* Returns whether a stack copy was cut short. */
static bool ring_take(Ring *ring, size_t stack_max, void *into) {
    size_t size = ((const struct perf_event_header *)ring_at(ring, 0))->size;
    size_t stack_at = ring_stack_offset(ring);

    if (stack_at == 0) {
        ring_copy(ring, 0, size, into);
        if (((struct perf_event_header *)into)->type == PERF_RECORD_KSYMBOL)
            ksymbol_correct_size(into);
        ring->tail += size;
        return false;
    }

    uint64_t filled = ring_word(ring, size - STACK_END_BEFORE_END), kept = MIN(filled, stack_max);
    size_t room = MAX(ALIGN_TO(kept, WORD), WORD);
    uint64_t *stack = (uint64_t *)into + stack_at / WORD;

    ring_copy(ring, 0, stack_at + room, into);
    stack[-1] = room;
    stack[room / WORD] = kept;
    stack[room / WORD + 1] = ring_word(ring, size - WORD);
    ((struct perf_event_header *)into)->size = stack_at + room + STACK_END_BEFORE_END;
    ring->tail += size;
    return kept < filled;
}

void ring_pop(Ring *ring, void *into) {
    if (ring_queued(ring) == 0) {
        ring_take(ring, SIZE_MAX, into);
        ring_release(ring);
        return;
    }

    const struct perf_event_header *header = (const void *)(ring->queue.data + ring->queue_at);
    memcpy(into, header, header->size);
    ring->queue_at += header->size;

    if (ring_queued(ring) == 0) {
        ring->queue_at = ring->queue.size = 0;
        if (ring->queue.capacity > QUEUE_KEPT)
            buffer_done(&ring->queue);
    }
}

static void ring_mark_full(Ring *ring, uint64_t time) {
    struct {
        struct perf_event_header header;
        uint64_t task, time, cpu, id;
    } mark = {.header = {.type = RECORD_RING_FULL, .size = sizeof(mark)}, .time = time};

    buffer_put(&ring->queue, &mark, sizeof(mark));
}

/* A queue that is never quite emptied must not creep through memory. */
static void ring_compact_queue(Ring *ring) {
    size_t queued = ring_queued(ring);

    if (ring->queue_at > queued) {
        memcpy(ring->queue.data, ring->queue.data + ring->queue_at, queued);
        ring->queue.size = queued;
        ring->queue_at = 0;
    }
}

unsigned ring_spill(Ring *ring, size_t stack_max) {
    uint64_t start = ring->tail, last_time = 0;
    unsigned n_cut = 0;

    ring_refresh(ring);
    if (ring->tail == ring->head)
        return 0;

    ring_compact_queue(ring);
    while (ring->tail != ring->head) {
        const struct perf_event_header *header = ring_at(ring, 0);
        struct perf_event_header *copy = buffer_reserve(&ring->queue, header->size);

        n_cut += ring_take(ring, stack_max, copy);
        last_time = *(const uint64_t *)((const uint8_t *)copy + record_time_offset(copy));
        ring->queue.size += copy->size;
    }
    ring_release(ring);

    /* The ring can have filled up at any moment before it was released. */
    if (ring->marks_full &&
        __atomic_load_n(&ring->page->data_head, __ATOMIC_SEQ_CST) - start + TASK_RECORD_MAX >=
            ring->size)
        ring_mark_full(ring, last_time);
    return n_cut;
}
