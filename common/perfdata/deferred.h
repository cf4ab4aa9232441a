#pragma once

/* With `perf record --call-graph fp,defer`, a sample taken in the kernel ends in a cookie, and its
 * user frames follow in a record of their own when the thread leaves the kernel. This holds such
 * samples back, and gives them out as ordinary ones. */

#include "common/perfdata/record.h"
#include "common/u64map.h"

/* All zeros holds nothing. */
typedef struct Deferred {
    U64Map held; /* a Buffer for each tid */
    Buffer ready;
    size_t ready_at;
    size_t n_bytes; /* of both */

    /* The user frames for those that are ready and have this cookie. */
    Buffer frames;
    uint64_t cookie;

    Buffer joined;
} Deferred;

/* Returns whether the event deferred its chains, and makes it say that it did not. */
bool deferred_claim_attr(struct perf_event_attr *attr);

/* Takes every record, decoded from `bytes`, while deferred_take() has nothing. Returns whether it
 * keeps this one. */
bool deferred_add(Deferred *deferred, const struct perf_event_header *bytes, const Record *record,
                  size_t event);

/* Gives up on the frames of all that is held. Returns whether there was anything. */
bool deferred_end(Deferred *deferred);

/* The next finished sample, or nullptr. It lasts until the next call. */
const struct perf_event_header *deferred_take(Deferred *deferred, size_t *ret_event);

void deferred_done(Deferred *deferred);
