#pragma once

/* Running out of memory ends the program: the journal keeps what was recorded and systemd restarts
 * the daemon. A size that comes from outside must therefore be checked before it gets here. */

#include "common/macro.h"

#define _allocates_ __attribute__((returns_nonnull, warn_unused_result))

_allocates_ void *xcalloc(size_t n, size_t size);
_allocates_ void *xreallocarray(void *pointer, size_t n, size_t size);
_allocates_ void *xmemdup(const void *data, size_t size);
_allocates_ char *xstrdup(const char *text);
_allocates_ char *xstrndup(const char *text, size_t n);
_allocates_ char *xasprintf(const char *format, ...) _printf_(1, 2);

/* For the results of other libraries' allocators. */
_allocates_ void *must_allocate(void *pointer);

#define NEW(type, n) ((type *)xcalloc((n), sizeof(type)))

_allocates_ void *array_reserve(void *array, size_t n, size_t size);

/* Adds a zeroed element to an array of `n`, counts it, and yields its address. */
#define ARRAY_APPEND(array, n)                                                                     \
    ({                                                                                             \
        (array) = array_reserve((array), (n) + 1, sizeof(typeof(*(array))));                       \
        memset(&(array)[n], 0, sizeof(typeof(*(array))));                                          \
        &(array)[(n)++];                                                                           \
    })
