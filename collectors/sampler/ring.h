#pragma once

/* The reading end of one of the kernel's ring buffers, with a queue on the heap that takes its
 * records when they cannot be handled at once. Its events have STORED_SAMPLE_TYPE at least. */

#include <linux/perf_event.h>

#include "common/buffer.h"

/* Not a type of the kernel's: from this record's time on, records may be missing. The kernel's own
 * LOST comes only with the next record that fits, which is too late to stop a wrong name. */
#define RECORD_RING_FULL 63

typedef struct Ring {
    struct perf_event_mmap_page *page;
    const uint8_t *data;
    size_t size;
    uint64_t head, tail, refreshed_tail;

    uint32_t stack_size; /* the events' sample_stack_user */
    bool marks_full;     /* ring_spill() adds RECORD_RING_FULL */
    bool was_full;       /* perhaps, before it was last seen to have grown */

    Buffer queue; /* older than all that is in the ring */
    size_t queue_at;
} Ring;

/* `mapping` is the control page, followed by `size` bytes. */
void ring_attach(Ring *ring, void *mapping, size_t size);
void ring_done(Ring *ring);

/* Takes note of what the kernel has written since the last call. */
void ring_refresh(Ring *ring);

/* The time of the oldest record; UINT64_MAX if there is none. */
uint64_t ring_next_time(const Ring *ring);

/* The sum of the LOST records that are still to be popped. */
uint64_t ring_pending_losses(const Ring *ring);

/* Moves the oldest record into 64 kB of aligned room, less the unused part of its stack copy. */
void ring_pop(Ring *ring, void *into);

/* Moves all records to the queue, with at most `stack_max` bytes of each stack copy. Returns how
 * many copies that cut short. */
unsigned ring_spill(Ring *ring, size_t stack_max);

/* Since the last refresh. */
static inline bool ring_has_grown(const Ring *ring) {
    return __atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) != ring->head;
}

/* At this instant. One that is not has room for all that comes until the kernel next signals. */
static inline bool ring_is_filling(const Ring *ring) {
    return __atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) - ring->tail >= ring->size / 8;
}

/* As of the last refresh. */
static inline size_t ring_filled(const Ring *ring) {
    return ring->head - ring->tail;
}

static inline size_t ring_queued(const Ring *ring) {
    return ring->queue.size - ring->queue_at;
}
