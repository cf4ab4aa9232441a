#pragma once

#include <byteswap.h>

#include "common/macro.h"

/* Reads untrusted, unaligned bytes of either order. Reading past the end yields zeros and sets
 * `overrun`, so a decoder checks once, when it has finished. */
typedef struct Cursor {
    const uint8_t *at;
    size_t left;
    bool swap;
    bool overrun;
} Cursor;

/* nullptr on overrun. */
static inline const void *cursor_take(Cursor *cursor, size_t n) {
    const uint8_t *taken = cursor->at;

    if (n > cursor->left) {
        cursor->left = 0;
        cursor->overrun = true;
        return nullptr;
    }
    cursor->at += n;
    cursor->left -= n;
    return taken;
}

static inline void cursor_copy(Cursor *cursor, void *to, size_t n) {
    const void *from = cursor_take(cursor, n);

    if (from)
        memcpy(to, from, n);
    else
        memset(to, 0, n);
}

static inline uint8_t cursor_u8(Cursor *cursor) {
    uint8_t value;

    cursor_copy(cursor, &value, sizeof(value));
    return value;
}

#define DEFINE_CURSOR_INTEGER(bits)                                                                \
    static inline uint##bits##_t cursor_u##bits(Cursor *cursor) {                                  \
        uint##bits##_t value;                                                                      \
        cursor_copy(cursor, &value, sizeof(value));                                                \
        return cursor->swap ? bswap_##bits(value) : value;                                         \
    }

DEFINE_CURSOR_INTEGER(16)
DEFINE_CURSOR_INTEGER(32)
DEFINE_CURSOR_INTEGER(64)

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(Cursor *cursor) {
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->overrun = true;
    return 0;
}

/* Text up to and including a NUL; "" on overrun. */
static inline const char *cursor_string(Cursor *cursor) {
    size_t n = cursor->left > 0 ? strnlen((const char *)cursor->at, cursor->left) : 0;

    return cursor_take(cursor, n + 1) ?: "";
}
