#pragma once

/* Delivers the records of many rings in time order. */

#include "collectors/sampler/ring.h"

typedef struct Merge Merge;

/* The record lasts until the function returns. */
typedef void (*RingHandler)(void *userdata, const struct perf_event_header *record);

typedef struct MergeSource {
    Ring ring;
    RingHandler handle; /* may call merge_spill() and merge_foresee(), but nothing else here */
    void *userdata;
    uint64_t n_records, n_shed_stacks;
} MergeSource;

int merge_new(Merge **ret);
void merge_free(Merge *merge);
DEFINE_CLEANUP(Merge *, merge_free)

/* Becomes readable when a ring is filling up, until merge_acknowledge(). */
int merge_fd(const Merge *merge);
void merge_acknowledge(Merge *merge);

/* The kernel signals after so many bytes, whether or not they have been taken since. */
bool merge_is_filling(const Merge *merge);

/* Borrows the source. `fd` is the event that owns its ring, or -1 for one that is never polled. */
int merge_add(Merge *merge, MergeSource *source, int fd);
void merge_remove(Merge *merge, MergeSource *source);
uint64_t merge_count_added(const Merge *merge);

/* Delivers what is older than `horizon`, a time read before the call. Whatever led to a sample,
 * such as a mapping, was in its ring before the sample was taken, so none of that comes late. */
void merge_drain(Merge *merge, uint64_t horizon);

/* Empties rings that are filling into bounded queues, for when handling has to wait. Under pressure
 * it sheds stack depth, and then leaves samples to overflow their rings, where the kernel counts
 * them. */
void merge_spill(Merge *merge);

/* Shows, in no order, the task records that are still to be delivered, up to this instant; or
 * just RECORD_RING_FULL if there are too many. */
void merge_foresee(Merge *merge, RingHandler visit, void *userdata);
