#include "common/alloc.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>

void *must_allocate(void *pointer) {
    if (!pointer) {
        fputs("tacho: out of memory\n", stderr);
        _exit(EXIT_FAILURE);
    }
    return pointer;
}

void *xcalloc(size_t n, size_t size) {
    return must_allocate(calloc(n ?: 1, size));
}

void *xreallocarray(void *pointer, size_t n, size_t size) {
    return must_allocate(reallocarray(pointer, n ?: 1, size));
}

void *xmemdup(const void *data, size_t size) {
    void *copy = must_allocate(malloc(size ?: 1));

    return size > 0 ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text) {
    return must_allocate(strdup(text));
}

char *xstrndup(const char *text, size_t n) {
    return must_allocate(strndup(text, n));
}

char *xasprintf(const char *format, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int r = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must_allocate(r < 0 ? nullptr : text);
}

void *array_reserve(void *array, size_t n, size_t size) {
    /* The allocator already knows the capacity, which spares every array a field. */
    if (array && malloc_usable_size(array) / size >= n)
        return array;
    return xreallocarray(array, n + n / 2, size);
}
