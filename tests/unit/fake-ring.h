#pragma once

/* A ring that its user writes as the kernel would. */

#include "collectors/sampler/merge.h"
#include "common/alloc.h"

typedef struct FakeRing {
    MergeSource source;
    struct perf_event_mmap_page *page;
    uint8_t *data;
    size_t size;
} FakeRing;

static inline void fake_ring_init(FakeRing *ring, size_t size, RingHandler handle, void *userdata) {
    *ring = (FakeRing){.source = {.handle = handle, .userdata = userdata}, .size = size};
    ring->page = xcalloc(1, sysconf(_SC_PAGESIZE) + size);
    ring->data = (uint8_t *)ring->page + sysconf(_SC_PAGESIZE);
    ring_attach(&ring->source.ring, ring->page, size);
}

static inline void fake_ring_done(FakeRing *ring) {
    ring_done(&ring->source.ring);
    free(ring->page);
}

/* The first word is room for the header. */
static inline bool fake_ring_write(FakeRing *ring, uint32_t type, uint64_t *words, size_t n_words) {
    struct perf_event_header header = {.type = type, .size = n_words * sizeof(*words)};

    if (ring->page->data_head - ring->page->data_tail + header.size >= ring->size)
        return false;

    memcpy(words, &header, sizeof(header));
    for (size_t i = 0; i < n_words; i++, ring->page->data_head += sizeof(*words))
        memcpy(ring->data + ring->page->data_head % ring->size, &words[i], sizeof(*words));
    return true;
}
