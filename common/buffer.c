#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/alloc.h"

void buffer_done(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){};
}

void buffer_grow(Buffer *buffer, size_t extra) {
    buffer->capacity = MAX(buffer->size + extra, MAX(buffer->capacity * 2, 64));
    buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    for (size_t room = 128;;) {
        va_list arguments;

        va_start(arguments, format);
        int n = vsnprintf(buffer_reserve(buffer, room), room, format, arguments);
        va_end(arguments);

        assert(n >= 0);
        if ((size_t)n < room) {
            buffer->size += n;
            return;
        }
        room = (size_t)n + 1;
    }
}

char *buffer_take_string(Buffer *buffer) {
    buffer_put_u8(buffer, 0);
    return (char *)TAKE_STRUCT(*buffer).data;
}
