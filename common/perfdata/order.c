#include "common/perfdata/order.h"

#include "common/alloc.h"

/* Old files have no rounds at all. One is ended for them when it gets this large. */
#define ROUND_SIZE_MAX (256 * MIB)

void order_done(OrderQueue *queue) {
    buffer_done(&queue->rounds[0]);
    buffer_done(&queue->rounds[1]);
    free(queue->entries);
}

static void order_drop_taken(OrderQueue *queue) {
    if (queue->n_taken == 0)
        return;

    queue->n_entries -= queue->n_taken;
    memmove(queue->entries, queue->entries + queue->n_taken, queue->n_entries * sizeof(OrderEntry));
    queue->n_ready = queue->n_taken = 0;
}

void order_add(OrderQueue *queue, const struct perf_event_header *record, uint64_t time,
               size_t event) {
    Buffer *round = &queue->rounds[queue->current];

    order_drop_taken(queue);
    *ARRAY_APPEND(queue->entries, queue->n_entries) =
        (OrderEntry){.time = time, .offset = round->size, .event = event, .round = queue->current};
    memcpy(buffer_extend(round, ALIGN_TO((size_t)record->size, 8)), record, record->size);
    queue->latest = MAX(queue->latest, time);

    if (round->size > ROUND_SIZE_MAX)
        order_end_round(queue);
}

/* Records of one time keep the order they came in. */
static int entry_compare(const void *left, const void *right, void *current) {
    const OrderEntry *a = left, *b = right;

    if (a->time != b->time)
        return CMP(a->time, b->time);
    if (a->round != b->round)
        return a->round == *(const uint8_t *)current ? 1 : -1;
    return CMP(a->offset, b->offset);
}

void order_end_round(OrderQueue *queue) {
    order_drop_taken(queue);
    if (queue->n_entries > 0)
        qsort_r(queue->entries, queue->n_entries, sizeof(OrderEntry), entry_compare,
                &queue->current);
    while (queue->n_ready < queue->n_entries &&
           queue->entries[queue->n_ready].time <= queue->latest_before)
        queue->n_ready++;

    /* All of the older round is ready, and will have been taken before its bytes are overwritten.
     */
    queue->latest_before = queue->latest;
    queue->current = !queue->current;
    queue->rounds[queue->current].size = 0;
}

void order_end_file(OrderQueue *queue) {
    queue->latest_before = UINT64_MAX;
    order_end_round(queue);
}

const struct perf_event_header *order_take(OrderQueue *queue, size_t *ret_event) {
    if (queue->n_taken == queue->n_ready)
        return nullptr;

    const OrderEntry *entry = &queue->entries[queue->n_taken++];
    *ret_event = entry->event;
    return (const void *)(queue->rounds[entry->round].data + entry->offset);
}
