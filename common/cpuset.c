#include "common/cpuset.h"

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/number.h"
#include "common/text.h"

int cpuset_next(const CpuSet *set, int from) {
    for (int cpu = from; cpu < CPUS_MAX; cpu = (cpu / 64 + 1) * 64) {
        uint64_t rest = set->words[cpu / 64] >> (cpu % 64);

        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}

unsigned cpuset_count(const CpuSet *set) {
    unsigned n = 0;

    for (size_t i = 0; i < ELEMENTSOF(set->words); i++)
        n += __builtin_popcountll(set->words[i]);
    return n;
}

void cpuset_intersect(CpuSet *set, const CpuSet *other) {
    for (size_t i = 0; i < ELEMENTSOF(set->words); i++)
        set->words[i] &= other->words[i];
}

static int cpuset_add_range(CpuSet *set, char *range) {
    uint64_t first, last;

    const char *from = text_strip(strsep(&range, "-"));
    if (number_parse_u64(from, 10, &first) < 0 ||
        number_parse_u64(range ? text_strip(range) : from, 10, &last) < 0 || last < first)
        return -EINVAL;
    if (last >= CPUS_MAX)
        return -ERANGE;

    for (uint64_t cpu = first; cpu <= last; cpu++)
        cpuset_add(set, (int)cpu);
    return 0;
}

int cpuset_parse(const char *text, CpuSet *ret) {
    _cleanup_free_ char *copy = xstrdup(text);
    CpuSet set = {};

    for (char *rest = text_strip(copy); rest && *rest;) {
        int r = cpuset_add_range(&set, strsep(&rest, ","));
        if (r < 0)
            return r;
    }
    *ret = set;
    return 0;
}

char *cpuset_format(const CpuSet *set) {
    Buffer text = {};

    CPUSET_FOREACH(cpu, set) {
        if (!cpuset_has(set, cpu - 1))
            buffer_printf(&text, "%s%d", text.size > 0 ? "," : "", cpu);
        else if (!cpuset_has(set, cpu + 1))
            buffer_printf(&text, "-%d", cpu);
    }
    return buffer_take_string(&text);
}
