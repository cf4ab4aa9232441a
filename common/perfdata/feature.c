#include "common/perfdata/feature.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/perfdata/packer.h"
#include "common/strv.h"

/* perf finds the optional parts of CPU_TOPOLOGY only if strings are padded so. */
#define STRING_ALIGNMENT 64

void feature_put_string(Buffer *out, const char *text) {
    size_t length = text ? strlen(text) : 0, size = ALIGN_TO(length + 1, STRING_ALIGNMENT);

    buffer_put_u32(out, size);
    buffer_put(out, text, length);
    buffer_put_zeros(out, size - length);
}

char *feature_take_string(Cursor *in) {
    uint32_t size = cursor_u32(in);
    const char *text = cursor_take(in, size);

    return text ? xstrndup(text, size) : xstrdup("");
}

void feature_put_strings(Buffer *out, char *const *list) {
    buffer_put_u32(out, strv_length(list));
    STRV_FOREACH(item, list)
        feature_put_string(out, *item);
}

char **feature_take_strings(Cursor *in, size_t n) {
    char **list = NEW(char *, n + 1);

    for (size_t i = 0; i < n; i++)
        list[i] = feature_take_string(in);
    return list;
}

uint32_t feature_take_count(Cursor *in, size_t size) {
    uint32_t n = cursor_u32(in);

    if (n > in->left / size)
        in->overrun = true;
    return in->overrun ? 0 : n;
}

static bool tracing_data_encode(const PerfHeader *header, Buffer *out) {
    buffer_put(out, header->tracing_data.data, header->tracing_data.size);
    return header->tracing_data.size > 0;
}

static void tracing_data_decode(Cursor *in, PerfHeader *header) {
    buffer_put(&header->tracing_data, in->at, in->left);
}

static bool nrcpus_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, header->host.cpus_available);
    buffer_put_u32(out, MIN(header->host.cpus_online, header->host.cpus_available));
    return header->host.cpus_available > 0;
}

static void nrcpus_decode(Cursor *in, PerfHeader *header) {
    uint32_t available = cursor_u32(in), online = cursor_u32(in);

    if (available > CPUS_MAX || online > CPUS_MAX) {
        in->overrun = true;
        return;
    }

    /* Old versions of perf wrote them the other way round. */
    header->host.cpus_available = MAX(available, online);
    header->host.cpus_online = MIN(available, online);
}

static bool total_mem_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u64(out, header->host.memory_kb);
    return header->host.memory_kb > 0;
}

static void total_mem_decode(Cursor *in, PerfHeader *header) {
    header->host.memory_kb = cursor_u64(in);
}

static bool cmdline_encode(const PerfHeader *header, Buffer *out) {
    feature_put_strings(out, header->command_line);
    return strv_length(header->command_line) > 0;
}

static void cmdline_decode(Cursor *in, PerfHeader *header) {
    header->command_line = feature_take_strings(in, feature_take_count(in, sizeof(uint32_t)));
}

static bool branch_stack_encode(const PerfHeader *header, Buffer *out) {
    for (size_t i = 0; i < header->n_events; i++)
        if (header->events[i].attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
            return true;
    return false;
}

static bool sample_time_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u64(out, header->first_sample);
    buffer_put_u64(out, header->last_sample);
    return header->last_sample > 0;
}

static void sample_time_decode(Cursor *in, PerfHeader *header) {
    header->first_sample = cursor_u64(in);
    header->last_sample = cursor_u64(in);
}

static bool clockid_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u64(out, 1); /* Despite the name, the clock's resolution. */
    return header->reference_wall > 0;
}

static bool compressed_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, 0); /* version */
    buffer_put_u32(out, 1); /* zstd */
    buffer_put_u32(out, PACKER_LEVEL);
    buffer_put_u32(out, 0); /* the ratio, which is only displayed */
    buffer_put_u32(out, PACKER_EXPANDED_MAX);
    return header->compressed;
}

static void compressed_decode(Cursor *in, PerfHeader *header) {
    header->compressed = true;
}

static bool clock_data_encode(const PerfHeader *header, Buffer *out) {
    bool chosen = header->n_events > 0 && header->events[0].attr.use_clockid;

    buffer_put_u32(out, 1); /* version */
    buffer_put_u32(out, chosen ? header->events[0].attr.clockid : CLOCK_MONOTONIC);
    buffer_put_u64(out, header->reference_wall);
    buffer_put_u64(out, header->reference_time);
    return header->reference_wall > 0;
}

static void clock_data_decode(Cursor *in, PerfHeader *header) {
    if (cursor_u32(in) != 1)
        return;
    cursor_u32(in);
    header->reference_wall = cursor_u64(in);
    header->reference_time = cursor_u64(in);
}

static bool e_machine_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, header->host.e_machine);
    buffer_put_u32(out, header->host.e_flags);
    return header->host.e_machine != 0;
}

static void e_machine_decode(Cursor *in, PerfHeader *header) {
    header->host.e_machine = cursor_u32(in);
    header->host.e_flags = cursor_u32(in);
}

typedef struct Feature {
    bool (*encode)(const PerfHeader *header, Buffer *out);
    void (*decode)(Cursor *in, PerfHeader *header);

    /* Or it is one string, at this offset in the header. */
    bool is_string;
    size_t offset;
} Feature;

#define CODEC(name) {.encode = name##_encode, .decode = name##_decode}
#define STRING(member) {.is_string = true, .offset = offsetof(PerfHeader, member)}

static const Feature features[FEATURE_END] = {
    [FEATURE_TRACING_DATA] = CODEC(tracing_data),
    [FEATURE_BUILD_ID] = CODEC(build_ids),
    [FEATURE_HOSTNAME] = STRING(host.hostname),
    [FEATURE_OSRELEASE] = STRING(host.release),
    [FEATURE_VERSION] = STRING(version),
    [FEATURE_ARCH] = STRING(host.arch),
    [FEATURE_NRCPUS] = CODEC(nrcpus),
    [FEATURE_CPUDESC] = STRING(host.cpu_description),
    [FEATURE_CPUID] = STRING(host.cpuid),
    [FEATURE_TOTAL_MEM] = CODEC(total_mem),
    [FEATURE_CMDLINE] = CODEC(cmdline),
    [FEATURE_EVENT_DESC] = CODEC(event_desc),
    [FEATURE_CPU_TOPOLOGY] = CODEC(cpu_topology),
    [FEATURE_NUMA_TOPOLOGY] = CODEC(numa_topology),
    [FEATURE_BRANCH_STACK] = {.encode = branch_stack_encode},
    [FEATURE_PMU_MAPPINGS] = CODEC(pmu_mappings),
    [FEATURE_GROUP_DESC] = CODEC(group_desc),
    [FEATURE_CACHE] = CODEC(caches),
    [FEATURE_SAMPLE_TIME] = CODEC(sample_time),
    [FEATURE_CLOCKID] = {.encode = clockid_encode},
    [FEATURE_COMPRESSED] = CODEC(compressed),
    [FEATURE_CPU_PMU_CAPS] = CODEC(cpu_pmu_caps),
    [FEATURE_CLOCK_DATA] = CODEC(clock_data),
    [FEATURE_HYBRID_TOPOLOGY] = CODEC(hybrid_topology),
    [FEATURE_PMU_CAPS] = CODEC(pmu_caps),
    [FEATURE_E_MACHINE] = CODEC(e_machine),
};

bool feature_encode(unsigned bit, const PerfHeader *header, Buffer *out) {
    const Feature *feature = &features[bit];
    size_t start = out->size;
    bool present = false;

    if (feature->is_string) {
        const char *text = *(char *const *)((const char *)header + feature->offset);

        /* A reader of the other byte order tells the bitmap's word size by HOSTNAME. */
        present = text || bit == FEATURE_HOSTNAME;
        feature_put_string(out, text);
    } else if (feature->encode)
        present = feature->encode(header, out);

    if (!present)
        out->size = start;
    return present;
}

bool feature_is_known(uint64_t bit) {
    return bit < FEATURE_END && (features[bit].is_string || features[bit].decode);
}

int feature_decode(unsigned bit, Cursor in, PerfHeader *header) {
    assert(feature_is_known(bit));

    /* perf leaves a feature empty when it cannot find out what to put in it. */
    if (in.left == 0)
        return 0;

    if (features[bit].is_string) {
        _cleanup_free_ char *text = feature_take_string(&in);

        if (*text)
            *(char **)((char *)header + features[bit].offset) = TAKE_PTR(text);
    } else
        features[bit].decode(&in, header);
    return in.overrun ? -EBADMSG : 0;
}
