#include "common/alloc.h"
#include "tests/fuzz/finish.h"

/* The words of a frame's head, as docs/file-format.md has them. */
enum {
    RECORDS_SIZE,
    NOTES_SIZE,
    FEATURES_SIZE,
    BODY_CHECKSUM = 8,
    HEAD_CHECKSUM,
    HEAD_WORDS,
};

/* Otherwise next to no mutation would get past the checksums. */
static void repair_checksums(uint8_t *data, size_t size) {
    uint64_t head[HEAD_WORDS];

    for (size_t at = sizeof(uint64_t); at + sizeof(head) <= size;) {
        memcpy(head, data + at, sizeof(head));

        uint64_t body = head[RECORDS_SIZE] + head[NOTES_SIZE] + head[FEATURES_SIZE];
        if (body > size - at - sizeof(head))
            return;

        head[BODY_CHECKSUM] = checksum_of(data + at + sizeof(head), body);
        head[HEAD_CHECKSUM] = checksum_of(head, HEAD_CHECKSUM * sizeof(uint64_t));
        memcpy(data + at, head, sizeof(head));
        at += sizeof(head) + body;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ uint8_t *repaired = xmemdup(data, size);
    PerfSummary summary;
    FinishResult result;

    repair_checksums(repaired, size);
    _cleanup_close_ int fd = file_of(repaired, size);
    _cleanup_close_ int copied = file_of(nullptr, 0), merged = file_of(nullptr, 0);

    (void)perf_summary_read(fd, &summary);

    /* Copying trusts what the checksums vouch for. A bound makes the finisher look at each record.
     */
    if (finish_journal(fd, &(FinishOptions){.compress = true}, copied, nullptr, nullptr) >= 0)
        reader_free(read_through(copied));
    if (finish_journal(fd, &(FinishOptions){.since_wall = 1}, merged, &result, nullptr) >= 0)
        check_finished(merged, &result);
    return 0;
}
