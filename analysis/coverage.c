#include "analysis/coverage.h"

#include "analysis/space.h"

void coverage_done(Coverage *coverage) {
    U64MAP_FOREACH(entry, &coverage->times)
        space_unref(entry->pointer);
    u64map_done(&coverage->times);
}

uint64_t coverage_add(Coverage *coverage, uint64_t key, uint64_t start, uint64_t end) {
    Space *times = u64map_get_pointer(&coverage->times, key);
    uint32_t versions = 0;

    if (start >= end)
        return 0;

    uint64_t known = space_count_mapped(times, start, end);
    space_map(&times, (Span){start, end, .object = coverage}, &versions);
    u64map_put_pointer(&coverage->times, key, times);
    return end - start - known;
}
