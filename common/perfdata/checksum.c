#include "common/perfdata/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/alloc.h"

struct Checksum {
    XXH64_state_t state;
};

Checksum *checksum_new(void) {
    Checksum *checksum = NEW(Checksum, 1);

    XXH64_reset(&checksum->state, 0);
    return checksum;
}

void checksum_add(Checksum *checksum, const void *data, size_t size) {
    XXH64_update(&checksum->state, data, size);
}

uint64_t checksum_value(const Checksum *checksum) {
    return XXH64_digest(&checksum->state);
}

uint64_t checksum_of(const void *data, size_t size) {
    return XXH64(data ?: "", size, 0);
}
