#include "common/perfdata/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/perfdata/deferred.h"
#include "common/perfdata/machine.h"
#include "common/perfdata/order.h"
#include "common/perfdata/scratch.h"
#include "common/perfdata/stream.h"
#include "common/perfdata/swap.h"
#include "common/u64map.h"

#define MISC_LOST_TO_FILTER 0x8000

/* The counters of one sample that have yet to be given their share. */
typedef struct Shares {
    Record sample;
    const uint64_t *next;
    size_t left, stride, id_index;
    bool by_thread;
    U64Map previous; /* each counter's value */
} Shares;

struct Reader {
    char *name;
    PerfFile file;
    RecordStream stream;
    bool ended;

    bool sorts;
    OrderQueue queue;

    bool defers;
    Deferred deferred;

    /* With several events, records carry an id: this many words from their start or end. */
    U64Map events; /* id to index, plus one */
    size_t sample_id_word, trailer_id_word;

    Shares shares;
    ReaderTotals totals;
    uint64_t lost_by_rings;
};

void reader_free(Reader *reader) {
    if (!reader)
        return;
    stream_done(&reader->stream);
    order_done(&reader->queue);
    deferred_done(&reader->deferred);
    u64map_done(&reader->events);
    u64map_done(&reader->shares.previous);
    closep(&reader->file.fd);
    perf_file_done(&reader->file);
    free(reader->name);
    free(reader);
}

/* Which word holds the id, counted past those of the `before` fields that are there; 0 if none. */
static size_t attr_id_word(const struct perf_event_attr *attr, uint64_t before) {
    if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        return 1;
    return attr->sample_type & PERF_SAMPLE_ID ? 1 + __builtin_popcountll(attr->sample_type & before)
                                              : 0;
}

static int reader_index_events(Reader *reader, Error *error) {
    const PerfHeader *header = &reader->file.header;

    for (size_t i = 0; i < header->n_events; i++) {
        const PerfEvent *event = &header->events[i];
        size_t in_sample = attr_id_word(&event->attr, PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                          PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
        size_t in_trailer =
            event->attr.sample_id_all
                ? attr_id_word(&event->attr, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)
                : 0;

        if (i > 0 && (in_sample != reader->sample_id_word || in_trailer != reader->trailer_id_word))
            return error_set(error, -EBADMSG,
                             "it is damaged: its events disagree on where a record's id is");
        if (header->n_events > 1) {
            reader->sample_id_word = in_sample;
            reader->trailer_id_word = in_trailer;
        }
        for (size_t j = 0; j < event->n_ids; j++)
            u64map_put(&reader->events, event->ids[j], i + 1);
    }
    return 0;
}

/* Replaces a pipe with a file of all that comes through it. */
static int make_seekable(int *fd, Error *error) {
    struct stat st;

    if (fstat(*fd, &st) < 0)
        return error_set_errno(error, "%m");
    if (S_ISREG(st.st_mode))
        return 0;
    if (S_ISDIR(st.st_mode))
        return error_set(error, -EISDIR, "it is a folder");
    if (!S_ISFIFO(st.st_mode) && !S_ISSOCK(st.st_mode))
        return error_set(error, -EMEDIUMTYPE, "it is a terminal or device, not a file or pipe");

    _cleanup_close_ int scratch = scratch_open(error);
    if (scratch < 0)
        return scratch;

    int r = scratch_copy(*fd, scratch);
    if (r < 0)
        return error_set(error, r, "cannot copy it to a temporary file: %m");

    close(*fd);
    *fd = TAKE_FD(scratch);
    return 0;
}

static int reader_load(Reader *reader, Error *error) {
    PerfFile *file = &reader->file;

    int r = make_seekable(&file->fd, error);
    if (r >= 0)
        r = perf_file_load(file, error);
    if (r >= 0)
        r = reader_index_events(reader, error);
    if (r < 0)
        return r;

    reader->stream.file = file;
    for (size_t i = 0; i < file->header.n_events; i++)
        reader->defers |= deferred_claim_attr(&file->header.events[i].attr);

    /* Without times on all records there is nothing to sort by, and tacho stores them in order. */
    const struct perf_event_attr *first = &file->header.events[0].attr;
    reader->sorts = first->sample_id_all && first->sample_type & PERF_SAMPLE_TIME &&
                    !file->has_footer && file->layout != LAYOUT_JOURNAL;

    if (!file->has_footer)
        return 0;

    reader->stream.checksum = checksum_new();
    r = perf_file_checksum(file,
                           (Extent){PERF_HEADER_SIZE, file->extents[0].offset - PERF_HEADER_SIZE},
                           reader->stream.checksum);
    return r < 0 ? error_set(error, r, "%m") : 0;
}

int reader_open_fd(int fd, const char *name, Reader **ret, Error *error) {
    _cleanup_(reader_freep) Reader *reader = NEW(Reader, 1);

    reader->name = xstrdup(name);
    reader->file.fd = fd;

    int r = reader_load(reader, error);
    if (r < 0) {
        error_prefix(error, "cannot read '%s'", name);
        return r;
    }
    *ret = TAKE_PTR(reader);
    return 0;
}

int reader_open(const char *path, Reader **ret, Error *error) {
    int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_set_errno(error, "cannot read '%s': %m", path);
    return reader_open_fd(fd, path, ret, error);
}

const PerfFile *reader_file(const Reader *reader) {
    return &reader->file;
}

const PerfHeader *reader_header(const Reader *reader) {
    return &reader->file.header;
}

const Buffer *reader_notes(const Reader *reader) {
    return &reader->file.notes;
}

const char *reader_damage(const Reader *reader) {
    return reader->file.damage;
}

bool reader_holds_back(const Reader *reader) {
    return reader->deferred.n_bytes > 0;
}

ReaderTotals reader_totals(const Reader *reader) {
    ReaderTotals totals = reader->totals;

    /* Where perf can read an event's losses, it reports at the end what the rings told already. */
    if (reader->file.header.events[0].attr.read_format & PERF_FORMAT_LOST)
        totals.n_lost = MAX(totals.n_lost, reader->lost_by_rings);
    else
        totals.n_lost += reader->lost_by_rings;
    return totals;
}

/* False for a sample of no known event. Other records fall back on the first, as in perf. */
static inline bool reader_find_event(const Reader *reader, const struct perf_event_header *bytes,
                                     size_t *ret) {
    bool is_sample = bytes->type == PERF_RECORD_SAMPLE;
    size_t word = is_sample ? reader->sample_id_word : reader->trailer_id_word;
    size_t n_words = bytes->size / sizeof(uint64_t);

    *ret = 0;
    if (word == 0 || word >= n_words)
        return true;

    uint64_t id = ((const uint64_t *)bytes)[is_sample ? word : n_words - word];
    uint64_t found = u64map_get(&reader->events, reader->file.swap ? bswap_64(id) : id);
    if (found)
        *ret = found - 1;
    return found || id == 0 || !is_sample;
}

static bool reader_decode(Reader *reader, struct perf_event_header *bytes, Record *ret,
                          size_t *ret_event) {
    PerfFile *file = &reader->file;

    if (!reader_find_event(reader, bytes, ret_event)) {
        perf_file_damaged(file, reader->stream.offset, "a sample is of no event in the file");
        return false;
    }

    const struct perf_event_attr *attr = &file->header.events[*ret_event].attr;
    if (file->swap)
        swap_record(bytes, attr);
    if (record_decode(bytes, attr, ret) >= 0)
        return true;

    /* It may have been a mapping, without which later samples would get wrong names. */
    perf_file_damaged(file, reader->stream.offset, "a record of type %u is malformed", bytes->type);
    reader->stream.ended = true;
    return false;
}

static void reader_end(Reader *reader) {
    PerfFile *file = &reader->file;
    Checksum *checksum = reader->stream.checksum;

    reader->ended = true;
    order_end_file(&reader->queue);
    if (!file->has_footer || file->damage)
        return;

    uint64_t from = file->extents[0].offset + file->extents[0].size;
    uint64_t to = file->size - FOOTER_UNCHECKED;
    if (perf_file_checksum(file, (Extent){from, to - from}, checksum) < 0 ||
        perf_file_checksum(file, (Extent){0, PERF_HEADER_SIZE}, checksum) < 0 ||
        checksum_value(checksum) != file->footer.checksum)
        perf_file_damaged(file, to, "the checksum does not match what comes before it");
}

static void totals_add_sample(ReaderTotals *totals, uint64_t time) {
    totals->n_samples++;
    if (time > 0 && time < PERF_TIME_MADE_UP) {
        totals->first_sample = MIN(totals->first_sample ?: time, time);
        totals->last_sample = MAX(totals->last_sample, time);
    }
}

static void reader_tally(Reader *reader, const Record *record) {
    HostInfo *host = &reader->file.header.host;

    if (record->type == PERF_RECORD_SAMPLE)
        totals_add_sample(&reader->totals, record->time);
    else if (record->type == PERF_RECORD_LOST)
        reader->lost_by_rings += record->lost;
    else if (record->type == PERF_RECORD_LOST_SAMPLES && !(record->misc & MISC_LOST_TO_FILTER))
        reader->totals.n_lost += record->lost;
    else if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
             !host->e_machine && !host->arch)
        host->e_machine = machine_from_path(record->mmap.path);
}

static void reader_apply_tool_record(Reader *reader, const struct perf_event_header *bytes) {
    if (bytes->type == TOOL_RECORD_FINISHED_ROUND)
        order_end_round(&reader->queue);
    else if (bytes->type == TOOL_RECORD_AUXTRACE)
        reader->totals.hardware_trace = true;
}

static inline int reader_next_sorted(Reader *reader, Record *ret, size_t *ret_event,
                                     const struct perf_event_header **ret_bytes, Error *error) {
    for (;;) {
        struct perf_event_header *bytes;

        if (reader->sorts && (*ret_bytes = order_take(&reader->queue, ret_event))) {
            (void)record_decode(*ret_bytes, &reader->file.header.events[*ret_event].attr, ret);
            break;
        }
        if (reader->ended)
            return 0;

        int r = stream_next(&reader->stream, &bytes);
        if (r < 0)
            return error_set(error, r, "cannot read '%s': %m", reader->name);

        if (r == 0)
            reader_end(reader);
        else if (bytes->type >= RECORD_TYPE_TOOL_FIRST)
            reader_apply_tool_record(reader, bytes);
        else if (reader_decode(reader, bytes, ret, ret_event)) {
            *ret_bytes = bytes;
            if (!reader->sorts || ret->time == 0 || ret->time == UINT64_MAX)
                break;
            order_add(&reader->queue, bytes, ret->time, *ret_event);
        }
    }
    return 1;
}

static int reader_next_joined(Reader *reader, Record *ret, size_t *ret_event,
                              const struct perf_event_header **ret_bytes, Error *error) {
    while (!(*ret_bytes = deferred_take(&reader->deferred, ret_event))) {
        int r = reader_next_sorted(reader, ret, ret_event, ret_bytes, error);

        if (r < 0 || (r == 0 && !deferred_end(&reader->deferred)) ||
            (r > 0 && !deferred_add(&reader->deferred, *ret_bytes, ret, *ret_event)))
            return r;
    }
    (void)record_decode(*ret_bytes, &reader->file.header.events[*ret_event].attr, ret);
    return 1;
}

int reader_next_stored(Reader *reader, Record *ret, size_t *ret_event,
                       const struct perf_event_header **ret_bytes, Error *error) {
    int r = reader->defers ? reader_next_joined(reader, ret, ret_event, ret_bytes, error)
                           : reader_next_sorted(reader, ret, ret_event, ret_bytes, error);
    if (r > 0)
        reader_tally(reader, ret);
    return r;
}

static void shares_start(Shares *shares, const Record *sample, const struct perf_event_attr *attr) {
    uint64_t format = attr->read_format;
    bool group = format & PERF_FORMAT_GROUP;
    size_t n_times = __builtin_popcountll(
        format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));

    shares->sample = *sample;
    shares->next = sample->sample.counts + (group ? 1 + n_times : 0);
    shares->left = group ? sample->sample.counts[0] : 1;
    shares->stride = format & PERF_FORMAT_LOST ? 3 : 2;
    shares->id_index = group ? 1 : 1 + n_times;
    shares->by_thread = attr->inherit;
}

/* Takes one counter. False if it has not advanced. */
static bool reader_take_share(Reader *reader, Record *ret, size_t *ret_event) {
    Shares *shares = &reader->shares;
    uint64_t value = shares->next[0], id = shares->next[shares->id_index];
    uint64_t key = shares->by_thread ? id ^ (uint64_t)shares->sample.tid << 40 : id;
    uint64_t previous = u64map_get(&shares->previous, key), event = u64map_get(&reader->events, id);

    shares->next += shares->stride;
    shares->left--;
    if (!event || value == 0 || value == previous)
        return false;

    u64map_put(&shares->previous, key, value);
    *ret = shares->sample;
    ret->id = id;
    ret->sample.period = value > previous ? value - previous : value; /* a thread's id is reused */
    *ret_event = event - 1;
    return true;
}

int reader_next(Reader *reader, Record *ret, size_t *ret_event, Error *error) {
    for (;;) {
        const struct perf_event_header *bytes;

        while (reader->shares.left > 0)
            if (reader_take_share(reader, ret, ret_event))
                return 1;

        int r = reader_next_stored(reader, ret, ret_event, &bytes, error);
        if (r <= 0 || ret->type != PERF_RECORD_SAMPLE || !ret->sample.counts)
            return r;

        const struct perf_event_attr *attr = &reader->file.header.events[*ret_event].attr;
        if (!(attr->read_format & PERF_FORMAT_ID))
            return 1;
        shares_start(&reader->shares, ret, attr);
    }
}
