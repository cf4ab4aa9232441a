#include <limits.h>

#include "common/perfdata/record.h"

/* All of a record but its chain, raw data and text. */
#define FIXED_SIZE_MAX 128

/* Samples are the bulk of all that tacho writes, so room is made once and filled unchecked. */
static uint8_t *put(uint8_t *at, const void *data, size_t size) {
    return size > 0 ? mempcpy(at, data, size) : at;
}

static uint8_t *put_u64(uint8_t *at, uint64_t value) {
    return put(at, &value, sizeof(value));
}

static uint8_t *put_pair(uint8_t *at, uint32_t first, uint32_t second) {
    return put(put(at, &first, sizeof(first)), &second, sizeof(second));
}

static uint8_t *put_zeros(uint8_t *at, size_t n) {
    return (uint8_t *)memset(at, 0, n) + n;
}

static uint8_t *put_text(uint8_t *at, const char *text) {
    size_t n = strnlen(text, PATH_MAX - 1);

    return put_zeros(put(at, text, n), 8 - n % 8);
}

static uint8_t *put_sample(uint8_t *at, const Record *record, uint64_t type) {
    const RecordSample *sample = &record->sample;

    at = put_u64(at, record->id);
    at = put_u64(at, sample->ip);
    at = put_pair(at, record->pid, record->tid);
    at = put_u64(at, record->time);
    at = put_pair(at, record->cpu, 0);
    at = put_u64(at, sample->period);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        at = put_u64(at, sample->n_chain);
        at = put(at, sample->chain, sample->n_chain * sizeof(uint64_t));
    }
    if (type & PERF_SAMPLE_RAW) {
        uint32_t size = ALIGN_TO(sample->raw_size + sizeof(size), 8) - sizeof(size);

        at = put(at, &size, sizeof(size));
        at = put_zeros(put(at, sample->raw, sample->raw_size), size - sample->raw_size);
    }
    return put_u64(at, sample->cgroup);
}

static uint8_t *put_mapped_file(uint8_t *at, const RecordMmap *mmap) {
    if (mmap->build_id.size > 0) {
        at = put_zeros(put(at, &mmap->build_id.size, 1), 3);
        at = put(at, mmap->build_id.bytes, BUILD_ID_MAX);
    } else {
        at = put_pair(at, mmap->major, mmap->minor);
        at = put_u64(at, mmap->inode);
        at = put_u64(at, mmap->generation);
    }
    return put_pair(at, mmap->prot, mmap->flags);
}

static uint8_t *put_body(uint8_t *at, const Record *record) {
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        at = put_pair(at, record->pid, record->tid);
        at = put_u64(at, record->mmap.start);
        at = put_u64(at, record->mmap.size);
        at = put_u64(at, record->mmap.offset);
        if (record->type == PERF_RECORD_MMAP2)
            at = put_mapped_file(at, &record->mmap);
        return put_text(at, record->mmap.path);
    case PERF_RECORD_COMM:
        return put_text(put_pair(at, record->pid, record->tid), record->comm);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        at = put_pair(at, record->pid, record->parent.pid);
        at = put_pair(at, record->tid, record->parent.tid);
        return put_u64(at, record->time);
    case PERF_RECORD_LOST:
        return put_u64(put_u64(at, record->id), record->lost);
    case PERF_RECORD_LOST_SAMPLES:
        return put_u64(at, record->lost);
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        return put_u64(put_u64(put_u64(at, record->time), record->id), record->id);
    case PERF_RECORD_CGROUP:
        return put_text(put_u64(at, record->cgroup.id), record->cgroup.path);
    case PERF_RECORD_KSYMBOL:
        at = put_u64(at, record->ksymbol.address);
        at = put(at, &record->ksymbol.size, sizeof(record->ksymbol.size));
        at = put(at, &record->ksymbol.kind, sizeof(record->ksymbol.kind));
        at = put(at, &record->ksymbol.flags, sizeof(record->ksymbol.flags));
        return put_text(at, record->ksymbol.name);
    default:
        return nullptr;
    }
}

static uint8_t *put_trailer(uint8_t *at, const Record *record) {
    at = put_pair(at, record->pid, record->tid);
    at = put_u64(at, record->time);
    at = put_pair(at, record->cpu, 0);
    return put_u64(at, record->id);
}

void record_encode(Buffer *records, const Record *record, uint64_t sample_type) {
    struct perf_event_header header = {.type = record->type, .misc = record->misc};
    uint8_t *start, *end;

    if (record->type == PERF_RECORD_SAMPLE) {
        size_t varying = record->sample.n_chain * sizeof(uint64_t) + record->sample.raw_size;

        start = buffer_reserve(records, FIXED_SIZE_MAX + varying);
        end = put_sample(start + sizeof(header), record, sample_type);
    } else {
        start = buffer_reserve(records, FIXED_SIZE_MAX + PATH_MAX);
        end = put_body(start + sizeof(header), record);
        if (!end)
            return;
        end = put_trailer(end, record);

        if (record->type == PERF_RECORD_MMAP2 && record->mmap.build_id.size > 0)
            header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    }

    assert(end - start <= UINT16_MAX);
    header.size = end - start;
    put(start, &header, sizeof(header));
    records->size += header.size;
}
