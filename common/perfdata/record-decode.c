#include "common/clock.h"
#include "common/cursor.h"
#include "common/perfdata/record.h"

/* Newer than the oldest headers that we build with. */
#define BRANCH_COUNTERS (UINT64_C(1) << 19)

#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static const uint64_t *take_words(Cursor *cursor, uint64_t n) {
    return cursor_take(cursor, MIN(n, UINT16_MAX) * sizeof(uint64_t));
}

static void skip_fields(Cursor *cursor, uint64_t fields) {
    for (; fields; fields &= fields - 1)
        take_words(cursor, 1);
}

static void decode_counts(Cursor *cursor, uint64_t format, RecordSample *sample) {
    const uint8_t *start = cursor->at;
    uint64_t n = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;

    skip_fields(cursor, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    take_words(cursor,
               MIN(n, UINT16_MAX) *
                   (1 + __builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
    sample->counts = (const uint64_t *)start;
    sample->n_counts = (cursor->at - start) / sizeof(uint64_t);
}

static void skip_branches(Cursor *cursor, uint64_t branch_type) {
    uint64_t n = cursor_u64(cursor);

    skip_fields(cursor, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
    take_words(cursor, MIN(n, UINT16_MAX) * (branch_type & BRANCH_COUNTERS ? 4 : 3));
}

static void decode_user_stack(Cursor *cursor, RecordSample *sample) {
    uint64_t room = cursor_u64(cursor);

    if (room > 0) {
        sample->stack = cursor_take(cursor, MIN(room, UINT16_MAX));

        uint64_t filled = cursor_u64(cursor);
        sample->stack_size = MIN(filled, room);
    }
}

/* The fields whose size varies, and those after them. */
static void decode_sample_tail(Cursor *cursor, const struct perf_event_attr *attr,
                               RecordSample *sample) {
    uint64_t type = attr->sample_type;

    if (type & PERF_SAMPLE_READ)
        decode_counts(cursor, attr->read_format, sample);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        uint64_t n = cursor_u64(cursor);

        sample->chain = take_words(cursor, n);
        sample->n_chain = n;
    }
    if (type & PERF_SAMPLE_RAW) {
        sample->raw_size = cursor_u32(cursor);
        sample->raw = cursor_take(cursor, sample->raw_size);
    }
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(cursor, attr->branch_sample_type);
    if (type & PERF_SAMPLE_REGS_USER) {
        sample->regs_abi = cursor_u64(cursor);
        if (sample->regs_abi != PERF_SAMPLE_REGS_ABI_NONE)
            sample->regs = take_words(cursor, __builtin_popcountll(attr->sample_regs_user));
    }
    if (type & PERF_SAMPLE_STACK_USER)
        decode_user_stack(cursor, sample);
    if (!(type & PERF_SAMPLE_CGROUP))
        return;

    skip_fields(cursor,
                type & (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
    if ((type & PERF_SAMPLE_REGS_INTR) && cursor_u64(cursor) != PERF_SAMPLE_REGS_ABI_NONE)
        skip_fields(cursor, attr->sample_regs_intr);
    skip_fields(cursor, type & PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup = cursor_u64(cursor);
}

static void decode_task(Cursor *cursor, Record *record) {
    record->pid = cursor_u32(cursor);
    record->tid = cursor_u32(cursor);
}

static void decode_source(Cursor *cursor, uint64_t type, Record *record) {
    if (type & PERF_SAMPLE_ID)
        record->id = cursor_u64(cursor);
    skip_fields(cursor, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU) {
        record->cpu = cursor_u32(cursor);
        cursor_u32(cursor);
    }
}

/* The kernel turns a clock's frequency into a period once and for all. */
static uint64_t attr_fixed_period(const struct perf_event_attr *attr) {
    if (!attr->freq)
        return attr->sample_period;
    return attr_is_clock(attr) && attr->sample_freq > 0 ? NSEC_PER_SEC / attr->sample_freq : 1;
}

static void decode_sample(Cursor *cursor, const struct perf_event_attr *attr, Record *record) {
    uint64_t type = attr->sample_type;

    if (type & PERF_SAMPLE_IDENTIFIER)
        record->id = cursor_u64(cursor);
    if (type & PERF_SAMPLE_IP)
        record->sample.ip = cursor_u64(cursor);
    if (type & PERF_SAMPLE_TID)
        decode_task(cursor, record);
    if (type & PERF_SAMPLE_TIME)
        record->time = cursor_u64(cursor);
    skip_fields(cursor, type & PERF_SAMPLE_ADDR);
    decode_source(cursor, type, record);
    if (type & PERF_SAMPLE_PERIOD)
        record->sample.period = cursor_u64(cursor);
    else
        record->sample.period = attr_fixed_period(attr);
    decode_sample_tail(cursor, attr, &record->sample);
}

/* Takes the trailer off the end of `body`. */
static void decode_trailer(Cursor *body, uint64_t type, Record *record) {
    size_t size = __builtin_popcountll(type & TRAILER_FIELDS) * sizeof(uint64_t);

    if (size > body->left) {
        body->overrun = true;
        return;
    }
    body->left -= size;

    Cursor cursor = {.at = body->at + body->left, .left = size};
    if (type & PERF_SAMPLE_TID)
        decode_task(&cursor, record);
    if (type & PERF_SAMPLE_TIME)
        record->time = cursor_u64(&cursor);
    decode_source(&cursor, type, record);
    if (type & PERF_SAMPLE_IDENTIFIER)
        record->id = cursor_u64(&cursor);
}

static void decode_mapped_file(Cursor *cursor, uint16_t misc, RecordMmap *mmap) {
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        uint8_t field[4 + BUILD_ID_MAX];

        cursor_copy(cursor, field, sizeof(field));
        mmap->build_id.size = MIN(field[0], BUILD_ID_MAX);
        memcpy(mmap->build_id.bytes, field + 4, mmap->build_id.size);
    } else {
        mmap->major = cursor_u32(cursor);
        mmap->minor = cursor_u32(cursor);
        mmap->inode = cursor_u64(cursor);
        mmap->generation = cursor_u64(cursor);
    }
    mmap->prot = cursor_u32(cursor);
    mmap->flags = cursor_u32(cursor);
}

static void decode_body(Cursor *cursor, Record *record) {
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        decode_task(cursor, record);
        record->mmap.start = cursor_u64(cursor);
        record->mmap.size = cursor_u64(cursor);
        record->mmap.offset = cursor_u64(cursor);
        if (record->type == PERF_RECORD_MMAP2)
            decode_mapped_file(cursor, record->misc, &record->mmap);
        record->mmap.path = cursor_string(cursor);
        break;
    case PERF_RECORD_COMM:
        decode_task(cursor, record);
        record->comm = cursor_string(cursor);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = cursor_u32(cursor);
        record->parent.pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        record->parent.tid = cursor_u32(cursor);
        record->time = record->time ?: cursor_u64(cursor);
        break;
    case PERF_RECORD_LOST:
        record->id = cursor_u64(cursor);
        record->lost = cursor_u64(cursor);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        record->lost = cursor_u64(cursor);
        break;
    case PERF_RECORD_CGROUP:
        record->cgroup.id = cursor_u64(cursor);
        record->cgroup.path = cursor_string(cursor);
        break;
    case PERF_RECORD_KSYMBOL:
        record->ksymbol.address = cursor_u64(cursor);
        record->ksymbol.size = cursor_u32(cursor);
        record->ksymbol.kind = cursor_u16(cursor);
        record->ksymbol.flags = cursor_u16(cursor);
        record->ksymbol.name = cursor_string(cursor);
        break;
    default:
        break;
    }
}

int record_decode(const struct perf_event_header *bytes, const struct perf_event_attr *attr,
                  Record *ret) {
    /* A copy is several times quicker than the string instruction that zeroing compiles to. */
    static const Record blank = {.pid = UINT32_MAX, .tid = UINT32_MAX, .cpu = UINT32_MAX};

    if (bytes->size < sizeof(*bytes))
        return -EBADMSG;

    Cursor cursor = {.at = (const uint8_t *)(bytes + 1), .left = bytes->size - sizeof(*bytes)};
    *ret = blank;
    ret->type = bytes->type;
    ret->misc = bytes->misc;

    if (bytes->type == PERF_RECORD_SAMPLE)
        decode_sample(&cursor, attr, ret);
    else if (bytes->type < RECORD_TYPE_TOOL_FIRST) {
        if (attr->sample_id_all)
            decode_trailer(&cursor, attr->sample_type, ret);
        decode_body(&cursor, ret);
    }
    return cursor.overrun ? -EBADMSG : 0;
}
