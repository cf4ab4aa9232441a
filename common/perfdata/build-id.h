#pragma once

#include "common/macro.h"

/* perf.data has room for no more. */
#define BUILD_ID_MAX 20

/* Bytes past `size` are zero, so that ids compare and hash as memory. */
typedef struct BuildId {
    uint8_t size;
    uint8_t bytes[BUILD_ID_MAX];
} BuildId;

/* An id of our own is two digests and one of these. */
#define BUILD_ID_DERIVED "\xd1\x6e\x57\xed"
#define BUILD_ID_UNKNOWN "\0\0\0"

static inline bool build_id_is_derived(const BuildId *id) {
    return id->size == BUILD_ID_MAX && memcmp(id->bytes + id->size - 4, BUILD_ID_DERIVED, 4) == 0;
}

static inline bool build_id_equal(const BuildId *a, const BuildId *b) {
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Lower-case hex. Returns `buffer`. */
const char *build_id_format(const BuildId *id, char buffer[static 2 * BUILD_ID_MAX + 1]);
