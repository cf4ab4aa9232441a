#pragma once

#include <assert.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(string, first) __attribute__((format(printf, string, first)))

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_TO(value, to) (((value) + (to) - 1) / (to) * (to))
#define CMP(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* These mark the moment ownership leaves a variable that has scope-bound cleanup. */
#define TAKE_VALUE(variable, ...)                                                                  \
    ({                                                                                             \
        auto taken_ = (variable);                                                                  \
        (variable) = __VA_ARGS__;                                                                  \
        taken_;                                                                                    \
    })
#define TAKE_PTR(pointer) TAKE_VALUE(pointer, nullptr)
#define TAKE_FD(fd) TAKE_VALUE(fd, -1)
#define TAKE_STRUCT(object) TAKE_VALUE(object, (typeof(object)){})

/* Defines FUNCTIONp, for use with _cleanup_(). */
#define DEFINE_CLEANUP(type, function)                                                             \
    static inline void function##p(type *pointer) {                                                \
        if (*pointer)                                                                              \
            function(*pointer);                                                                    \
    }

static inline void freep(void *pointer) {
    free(*(void **)pointer);
}

static inline void closep(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)

/* Like -errno, but lets compilers and analysers see that the result is a failure. */
static inline int negative_errno(void) {
    int r = -errno;

    return r < 0 ? r : -EIO;
}

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or nullptr. */
static inline const char *startswith(const char *text, const char *prefix) {
    size_t n = strlen(prefix);

    return strncmp(text, prefix, n) == 0 ? text + n : nullptr;
}

static inline bool endswith(const char *text, const char *suffix) {
    size_t n = strlen(text), m = strlen(suffix);

    return n >= m && streq(text + n - m, suffix);
}
