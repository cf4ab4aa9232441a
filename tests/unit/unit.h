#pragma once

/* cmocka wants these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A seeded generator, so that a property test fails the same way twice. */
static inline uint64_t random_next(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state ^ *state >> 33;
}
