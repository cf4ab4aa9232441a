#pragma once

#include <stdint.h>

typedef struct Range {
    uint64_t start, end;
} Range;

static inline bool range_has(Range range, uint64_t address) {
    return address >= range.start && address < range.end;
}
