#pragma once

/* cmocka wants these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/prctl.h>

/* User-mode emulators refuse seccomp, and make up parts of /proc. */
#define skip_if_emulated()                                                                         \
    do {                                                                                           \
        if (prctl(PR_GET_SECCOMP) < 0) {                                                           \
            print_message("this needs a real kernel, not a user-mode emulator\n");                 \
            skip();                                                                                \
        }                                                                                          \
    } while (0)

/* A seeded generator, so that a property test fails the same way twice. */
static inline uint64_t random_next(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state ^ *state >> 33;
}
