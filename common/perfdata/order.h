#pragma once

/* perf stores one CPU's records after another's. A FINISHED_ROUND promises that no later record is
 * older than any before the previous one, so two rounds are all that sorting needs to hold. */

#include <linux/perf_event.h>

#include "common/buffer.h"

typedef struct OrderEntry {
    uint64_t time;
    uint32_t offset; /* in its round */
    uint16_t event;
    uint8_t round; /* which of the two */
} OrderEntry;

/* All zeros is an empty queue. */
typedef struct OrderQueue {
    Buffer rounds[2];
    uint8_t current;

    OrderEntry *entries;
    size_t n_entries, n_ready, n_taken;
    uint64_t latest, latest_before;
} OrderQueue;

/* Only when order_take() has nothing. */
void order_add(OrderQueue *queue, const struct perf_event_header *record, uint64_t time,
               size_t event);
void order_end_round(OrderQueue *queue);
void order_end_file(OrderQueue *queue);

/* The next record whose turn has come, or nullptr. It lasts until the next order_add(). */
const struct perf_event_header *order_take(OrderQueue *queue, size_t *ret_event);

void order_done(OrderQueue *queue);
