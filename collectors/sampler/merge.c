#include "collectors/sampler/merge.h"

#include <sys/epoll.h>

#include "common/alloc.h"

/* Limits on all queues together. Task records go last, since later samples depend on them. */
#define QUEUED_FULL_STACKS_MAX (16 * MIB)
#define QUEUED_SAMPLES_MAX (24 * MIB)
#define QUEUED_MAX (32 * MIB)

/* A backlog is gone through for each process in doubt, which must not keep it growing. */
#define FORESEEN_MAX (2 * MIB)

#define SHED_STACK_SIZE (1 * KIB)

typedef struct Pending {
    uint64_t time;
    MergeSource *source;
} Pending;

struct Merge {
    int epoll_fd;
    MergeSource **sources;
    size_t n_sources;
    uint64_t n_added;
    Pending *heap; /* has room for every source */

    /* A handler works on a copy, so that its ring can be emptied while it waits. */
    uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

int merge_new(Merge **ret) {
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return negative_errno();

    *ret = NEW(Merge, 1);
    (*ret)->epoll_fd = fd;
    return 0;
}

void merge_free(Merge *merge) {
    if (!merge)
        return;

    close(merge->epoll_fd);
    free(merge->sources);
    free(merge->heap);
    free(merge);
}

int merge_fd(const Merge *merge) {
    return merge->epoll_fd;
}

void merge_acknowledge(Merge *merge) {
    struct epoll_event events[64];

    while (epoll_wait(merge->epoll_fd, events, ELEMENTSOF(events), 0) == ELEMENTSOF(events))
        continue;
}

int merge_add(Merge *merge, MergeSource *source, int fd) {
    /* By edge, because the event of a task that has exited stays hung up. */
    struct epoll_event interest = {.events = EPOLLIN | EPOLLET};

    if (fd >= 0 && epoll_ctl(merge->epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0)
        return negative_errno();

    merge->n_added++;
    *ARRAY_APPEND(merge->sources, merge->n_sources) = source;
    merge->heap = array_reserve(merge->heap, merge->n_sources, sizeof(Pending));
    return 0;
}

void merge_remove(Merge *merge, MergeSource *source) {
    for (size_t i = 0; i < merge->n_sources; i++)
        if (merge->sources[i] == source)
            merge->sources[i] = merge->sources[--merge->n_sources];
}

uint64_t merge_count_added(const Merge *merge) {
    return merge->n_added;
}

static size_t merge_queued(const Merge *merge) {
    size_t queued = 0;

    for (size_t i = 0; i < merge->n_sources; i++)
        queued += ring_queued(&merge->sources[i]->ring);
    return queued;
}

bool merge_is_filling(const Merge *merge) {
    for (size_t i = 0; i < merge->n_sources; i++)
        if (ring_is_filling(&merge->sources[i]->ring))
            return true;
    return merge_queued(merge) > 0;
}

void merge_spill(Merge *merge) {
    size_t queued = merge_queued(merge);

    for (size_t i = 0; i < merge->n_sources; i++) {
        MergeSource *source = merge->sources[i];
        Ring *ring = &source->ring;
        size_t before = ring_queued(ring);

        ring_refresh(ring);
        if (ring->marks_full ? queued >= QUEUED_MAX
                             : queued >= QUEUED_SAMPLES_MAX || !ring_is_filling(ring))
            continue;

        source->n_shed_stacks +=
            ring_spill(ring, queued < QUEUED_FULL_STACKS_MAX ? SIZE_MAX : SHED_STACK_SIZE);
        queued += ring_queued(ring) - before;
    }
}

void merge_foresee(Merge *merge, RingHandler visit, void *userdata) {
    static const struct perf_event_header full = {.type = RECORD_RING_FULL, .size = sizeof(full)};
    size_t n_bytes = 0;

    merge_spill(merge);
    for (size_t i = 0; i < merge->n_sources; i++)
        if (merge->sources[i]->ring.marks_full)
            n_bytes += ring_queued(&merge->sources[i]->ring);

    /* What is not shown is as bad as lost. */
    if (n_bytes > FORESEEN_MAX || merge_queued(merge) >= QUEUED_MAX) {
        visit(userdata, &full);
        return;
    }

    for (size_t i = 0; i < merge->n_sources; i++) {
        Ring *ring = &merge->sources[i]->ring;

        if (!ring->marks_full)
            continue;

        for (size_t at = ring->queue_at; at < ring->queue.size;) {
            const struct perf_event_header *record = (const void *)(ring->queue.data + at);

            visit(userdata, record);
            at += record->size;
        }
    }
}

static void heap_sift_down(Pending *heap, size_t n, size_t i) {
    Pending moving = heap[i];

    for (size_t child; (child = 2 * i + 1) < n; i = child) {
        if (child + 1 < n && heap[child + 1].time < heap[child].time)
            child++;
        if (moving.time <= heap[child].time)
            break;
        heap[i] = heap[child];
    }
    heap[i] = moving;
}

static size_t merge_fill_heap(Merge *merge, uint64_t horizon) {
    size_t n = 0;

    for (size_t i = 0; i < merge->n_sources; i++) {
        MergeSource *source = merge->sources[i];

        /* Task records always pass through their queue, which is where an overflow is marked. */
        if (source->ring.marks_full)
            ring_spill(&source->ring, 0);
        else
            ring_refresh(&source->ring);

        uint64_t time = ring_next_time(&source->ring);
        if (time < horizon)
            merge->heap[n++] = (Pending){time, source};
    }
    for (size_t i = n / 2; i-- > 0;)
        heap_sift_down(merge->heap, n, i);
    return n;
}

void merge_drain(Merge *merge, uint64_t horizon) {
    const struct perf_event_header *record = (const void *)merge->record;
    Pending *heap = merge->heap;

    for (size_t n = merge_fill_heap(merge, horizon); n > 0; heap_sift_down(heap, n, 0)) {
        MergeSource *source = heap[0].source;

        ring_pop(&source->ring, merge->record);
        source->n_records++;
        source->handle(source->userdata, record);

        heap[0].time = ring_next_time(&source->ring);
        if (heap[0].time >= horizon)
            heap[0] = heap[--n];
    }
}
