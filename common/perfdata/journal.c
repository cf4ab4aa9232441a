/* After its magic a journal is a row of frames, in the writer's byte order: a head, then records
 * just as a finished file holds them, notes, and features. The first frame describes the host. */

#include "common/perfdata/journal.h"

#include <sys/uio.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/perf-file.h"

#define JOURNAL_MAGIC UINT64_C(0x314e4a4f48434154) /* "TACHOJN1" from a little-endian writer */

/* All words, so that the other byte order is one loop away. */
typedef struct FrameHead {
    uint64_t records_size, notes_size, features_size;
    uint64_t n_samples, n_lost, first_sample, last_sample, until;
    uint64_t body_checksum, head_checksum;
} FrameHead;

struct Journal {
    int fd;
    uint64_t size;
    ZSTD_CCtx *packer; /* nullptr if not compressing */
    int failure;       /* Nothing after a torn frame could be read. */
};

void journal_batch_done(JournalBatch *batch) {
    buffer_done(&batch->records);
    buffer_done(&batch->notes);
    for (size_t i = 0; i < batch->n_binaries; i++)
        free(batch->binaries[i].path);
    free(batch->binaries);
    *batch = (JournalBatch){};
}

static uint64_t head_checksum(const FrameHead *head) {
    return checksum_of(head, offsetof(FrameHead, head_checksum));
}

static void frame_put_feature(Buffer *out, unsigned bit, const PerfHeader *header) {
    _cleanup_(buffer_done) Buffer body = {};

    if (feature_encode(bit, header, &body)) {
        buffer_put_u32(out, bit);
        buffer_put_u32(out, body.size);
        buffer_put(out, body.data, body.size);
    }
}

static struct iovec buffer_part(const Buffer *buffer) {
    return (struct iovec){buffer->data, buffer->size};
}

/* The first part is the head, which this completes. */
static int journal_write(Journal *journal, const struct iovec *parts, int n_parts) {
    _cleanup_free_ Checksum *checksum = checksum_new();
    FrameHead *head = parts[0].iov_base;

    for (int i = 1; i < n_parts; i++)
        checksum_add(checksum, parts[i].iov_base, parts[i].iov_len);
    head->body_checksum = checksum_value(checksum);
    head->head_checksum = head_checksum(head);

    ssize_t written = TEMP_FAILURE_RETRY(writev(journal->fd, parts, n_parts));
    if (written < 0)
        return negative_errno();

    /* Writing what is left of a short write either succeeds or tells the reason. */
    for (int i = 0; i < n_parts; i++) {
        size_t done = MIN((size_t)written, parts[i].iov_len);

        if (done < parts[i].iov_len) {
            int r = io_write_all(journal->fd, (uint8_t *)parts[i].iov_base + done,
                                 parts[i].iov_len - done);
            if (r < 0)
                return r;
        }
        written -= (ssize_t)done;
        journal->size += parts[i].iov_len;
    }
    return 0;
}

int journal_create(int fd, const PerfHeader *header, ZSTD_CCtx *packer, Journal **ret) {
    _cleanup_(journal_freep) Journal *journal = NEW(Journal, 1);
    _cleanup_(buffer_done) Buffer notes = {}, features = {};
    const uint64_t magic = JOURNAL_MAGIC;
    char version[] = "tacho " TACHO_VERSION;
    PerfHeader stored = *header;

    stored.version = version;
    stored.compressed = packer;
    stored.first_sample = stored.last_sample = stored.n_spans = 0;
    header_note_put(&notes, &stored);
    for (unsigned bit = 0; bit < FEATURE_END; bit++)
        frame_put_feature(&features, bit, &stored);

    if (packer)
        ZSTD_CCtx_reset(packer, ZSTD_reset_session_only);
    *journal = (Journal){.fd = fd, .size = sizeof(magic), .packer = packer};
    FrameHead head = {.notes_size = notes.size, .features_size = features.size};
    struct iovec parts[] = {{&head, sizeof(head)}, buffer_part(&notes), buffer_part(&features)};

    int r = io_write_all(fd, &magic, sizeof(magic));
    if (r >= 0)
        r = journal_write(journal, parts, ELEMENTSOF(parts));
    if (r < 0)
        return r;

    *ret = TAKE_PTR(journal);
    return 0;
}

static uint64_t records_count_lost(const Buffer *records) {
    uint64_t n = 0;

    for (size_t at = 0; at < records->size;) {
        const struct perf_event_header *record = (const void *)(records->data + at);

        if (record->type == PERF_RECORD_LOST_SAMPLES)
            n += *(const uint64_t *)(record + 1);
        at += record->size;
    }
    return n;
}

int journal_append(Journal *journal, const JournalBatch *batch) {
    _cleanup_(buffer_done) Buffer made = {}, features = {};
    struct iovec plain = {};

    if (journal->failure < 0)
        return journal->failure;

    if (journal->packer)
        packer_put(journal->packer, &batch->records, &made);
    else
        plain = buffer_part(&batch->records);
    if (batch->records.size > 0)
        records_put_round(&made);

    frame_put_feature(&features, FEATURE_BUILD_ID,
                      &(PerfHeader){.binaries = batch->binaries, .n_binaries = batch->n_binaries});

    FrameHead head = {
        .records_size = plain.iov_len + made.size,
        .notes_size = batch->notes.size,
        .features_size = features.size,
        .n_samples = batch->n_samples,
        .n_lost = records_count_lost(&batch->records),
        .first_sample = batch->first_sample,
        .last_sample = batch->last_sample,
        .until = batch->until,
    };
    struct iovec parts[] = {{&head, sizeof(head)},
                            plain,
                            buffer_part(&made),
                            buffer_part(&batch->notes),
                            buffer_part(&features)};

    journal->failure = journal_write(journal, parts, ELEMENTSOF(parts));
    return journal->failure;
}

uint64_t journal_size(const Journal *journal) {
    return journal->size;
}

void journal_free(Journal *journal) {
    free(journal);
}

/* These return -ENODATA for a frame that the file's end cuts off, -EBADMSG for a damaged one. */

static int frame_read_head(const PerfFile *file, uint64_t offset, FrameHead *ret) {
    int r = perf_file_read(file, offset, ret, sizeof(*ret));
    if (r < 0)
        return r;

    uint64_t checksum = head_checksum(ret);
    for (uint64_t *word = (uint64_t *)ret; file->swap && word < (uint64_t *)(ret + 1); word++)
        *word = bswap_64(*word);
    if (ret->head_checksum != checksum)
        return -EBADMSG;

    uint64_t left = file->size - offset - sizeof(*ret);
    if (MAX(ret->records_size, MAX(ret->notes_size, ret->features_size)) > left ||
        ret->records_size + ret->notes_size + ret->features_size > left)
        return -ENODATA;
    return 0;
}

static int frame_load_body(PerfFile *file, const FrameHead *head, uint64_t offset) {
    _cleanup_(buffer_done) Buffer storage = {};
    Extent records = {offset, head->records_size};
    Extent rest = {offset + records.size, head->notes_size + head->features_size};
    _cleanup_free_ Checksum *checksum = checksum_new();
    Cursor in;

    int r = perf_file_checksum(file, records, checksum);
    if (r >= 0)
        r = perf_file_view(file, rest, &storage, &in);
    if (r < 0)
        return r;

    checksum_add(checksum, in.at, in.left);
    if (checksum_value(checksum) != head->body_checksum)
        return -EBADMSG;

    if (records.size > 0)
        *ARRAY_APPEND(file->extents, file->n_extents) = records;
    buffer_put(&file->notes, cursor_take(&in, head->notes_size), head->notes_size);

    while (in.left > 0) {
        uint32_t bit = cursor_u32(&in), size = cursor_u32(&in);
        Cursor body = {.at = cursor_take(&in, size), .left = size, .swap = file->swap};

        if (body.at)
            perf_file_add_feature(file, bit, body, rest.offset);
    }
    return 0;
}

static void frame_count(PerfFile *file, const FrameHead *head, PerfSpan *span) {
    PerfSummary *summary = &file->footer.summary;

    if (head->n_samples > 0) {
        if (summary->n_samples == 0)
            file->header.first_sample = head->first_sample;
        file->header.last_sample = head->last_sample;
    }
    summary->n_samples += head->n_samples;
    summary->n_lost += head->n_lost;
    span->until = MAX(span->until, head->until);
}

int journal_load(PerfFile *file, bool whole) {
    PerfHeader *header = &file->header;
    PerfSpan span = {};
    uint64_t magic = JOURNAL_MAGIC; /* so that a torn one is still recognised */

    int r = perf_file_read(file, 0, &magic, MIN(sizeof(magic), file->size));
    if (r < 0)
        return r;
    if (magic != JOURNAL_MAGIC && magic != bswap_64(JOURNAL_MAGIC))
        return -EMEDIUMTYPE;

    file->layout = LAYOUT_JOURNAL;
    file->swap = magic != JOURNAL_MAGIC;

    for (uint64_t offset = sizeof(magic); offset < file->size;) {
        FrameHead head;

        r = frame_read_head(file, offset, &head);
        if (r >= 0 && (whole || offset == sizeof(magic)))
            r = frame_load_body(file, &head, offset + sizeof(head));
        if (r == -EBADMSG)
            perf_file_damaged(file, offset, "a batch does not match its checksum");
        if (r == -EBADMSG || r == -ENODATA)
            break;
        if (r < 0)
            return r;

        frame_count(file, &head, &span);
        offset += sizeof(head) + head.records_size + head.notes_size + head.features_size;
    }
    if (header->n_events == 0)
        return -ENODATA;

    header_note_apply(&file->notes, header);
    span.since = header->reference_time;
    span.until = MAX(span.until, span.since);
    span.since_wall = header->reference_wall;
    *ARRAY_APPEND(header->spans, header->n_spans) = span;

    file->footer.summary.journal = true;
    summary_describe(&file->footer.summary, header);
    return 0;
}
