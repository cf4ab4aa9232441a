#pragma once

#include "common/macro.h"

/* Bytes that grow at the end. All zeros is an empty buffer. */
typedef struct Buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
} Buffer;

void buffer_done(Buffer *buffer);
void buffer_grow(Buffer *buffer, size_t extra);
void buffer_printf(Buffer *buffer, const char *format, ...) _printf_(2, 3);

/* Hands over the bytes with a NUL after them, and leaves the buffer empty. */
char *buffer_take_string(Buffer *buffer);

/* Makes room for `n` more bytes without counting them, and returns where they go. */
static inline void *buffer_reserve(Buffer *buffer, size_t n) {
    if (!buffer->data || buffer->capacity - buffer->size < n)
        buffer_grow(buffer, n);
    return buffer->data + buffer->size;
}

/* Adds `n` bytes for the caller to fill in. */
static inline void *buffer_extend(Buffer *buffer, size_t n) {
    void *added = buffer_reserve(buffer, n);

    buffer->size += n;
    return added;
}

static inline void buffer_put(Buffer *buffer, const void *data, size_t n) {
    if (n > 0)
        memcpy(buffer_extend(buffer, n), data, n);
}

static inline void buffer_put_zeros(Buffer *buffer, size_t n) {
    memset(buffer_extend(buffer, n), 0, n);
}

/* Integers go in the host's byte order. */
static inline void buffer_put_u8(Buffer *buffer, uint8_t value) {
    buffer_put(buffer, &value, sizeof(value));
}

static inline void buffer_put_u16(Buffer *buffer, uint16_t value) {
    buffer_put(buffer, &value, sizeof(value));
}

static inline void buffer_put_u32(Buffer *buffer, uint32_t value) {
    buffer_put(buffer, &value, sizeof(value));
}

static inline void buffer_put_u64(Buffer *buffer, uint64_t value) {
    buffer_put(buffer, &value, sizeof(value));
}

/* Unsigned LEB128. */
static inline void buffer_put_varint(Buffer *buffer, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_put_u8(buffer, value | 0x80);
    buffer_put_u8(buffer, value);
}

/* The text and its NUL. */
static inline void buffer_put_string(Buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text) + 1);
}
