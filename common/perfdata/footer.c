#include "common/perfdata/footer.h"

#include <stdio.h>

#include "common/alloc.h"
#include "common/cursor.h"
#include "common/perfdata/format.h"
#include "common/perfdata/packer.h"

static constexpr char magic[] = {'T', 'A', 'C', 'H', 'O', 'N', 'T', 'S'};

void summary_describe(PerfSummary *summary, const PerfHeader *header) {
    snprintf(summary->boot_id, sizeof(summary->boot_id), "%s", header->host.boot_id ?: "");

    summary->start_wall = summary->end_wall = 0;
    for (size_t i = 0; i < header->n_spans; i++) {
        const PerfSpan *span = &header->spans[i];

        summary->start_wall = i > 0 ? MIN(summary->start_wall, span->since_wall) : span->since_wall;
        summary->end_wall = MAX(summary->end_wall, perf_span_until_wall(span));
    }
    if (header->n_spans == 0 && header->last_sample > 0) {
        summary->start_wall = perf_header_wall(header, header->first_sample);
        summary->end_wall = perf_header_wall(header, header->last_sample);
    }
}

void footer_put_checked(Buffer *out, const PerfSummary *summary, uint64_t notes_offset) {
    buffer_put_u64(out, htole64(notes_offset));
    buffer_put_u64(out, htole64(summary->start_wall));
    buffer_put_u64(out, htole64(summary->end_wall));
    buffer_put_u64(out, htole64(summary->n_samples));
    buffer_put_u64(out, htole64(summary->n_lost));
    strncpy(buffer_extend(out, BOOT_ID_SIZE), summary->boot_id, BOOT_ID_SIZE);
    buffer_put_u64(out, htole64(NOTES_VERSION));
}

void footer_put_checksum(Buffer *out, uint64_t checksum) {
    buffer_put_u64(out, htole64(checksum));
    buffer_put(out, magic, sizeof(magic));
}

int footer_decode(const uint8_t bytes[static FOOTER_SIZE], Footer *ret) {
    Cursor in = {.at = bytes, .left = FOOTER_SIZE, .swap = HOST_IS_BIG_ENDIAN};

    if (memcmp(bytes + FOOTER_SIZE - sizeof(magic), magic, sizeof(magic)) != 0)
        return -EMEDIUMTYPE;

    *ret = (Footer){.notes_offset = cursor_u64(&in)};
    ret->summary.start_wall = cursor_u64(&in);
    ret->summary.end_wall = cursor_u64(&in);
    ret->summary.n_samples = cursor_u64(&in);
    ret->summary.n_lost = cursor_u64(&in);
    cursor_copy(&in, ret->summary.boot_id, BOOT_ID_SIZE);
    ret->summary.boot_id[BOOT_ID_SIZE - 1] = '\0';
    ret->version = cursor_u64(&in);
    ret->checksum = cursor_u64(&in);
    return 0;
}

void notes_compress(const Buffer *notes, Buffer *out) {
    _cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *packer = packer_new();
    size_t room = ZSTD_compressBound(notes->size);

    /* Unlike records, notes are mostly text. */
    ZSTD_CCtx_setParameter(packer, ZSTD_c_targetLength, 0);

    /* Damaged symbols would be wrong names, and the file's checksum is known only at its end. */
    ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);

    size_t n = ZSTD_compress2(packer, buffer_reserve(out, room), room, notes->data, notes->size);
    out->data = must_allocate(ZSTD_isError(n) ? nullptr : out->data);
    out->size += n;
}

int notes_expand(const Buffer *compressed, Buffer *notes) {
    _cleanup_(ZSTD_freeDCtxp) ZSTD_DCtx *unpacker = must_allocate(ZSTD_createDCtx());
    ZSTD_inBuffer from = {compressed->data, compressed->size, 0};
    size_t unfinished;

    do {
        ZSTD_outBuffer to = {buffer_reserve(notes, 64 * KIB), 64 * KIB, 0};

        unfinished = ZSTD_decompressStream(unpacker, &to, &from);
        if (ZSTD_isError(unfinished) || (unfinished && from.pos == from.size && to.pos < to.size))
            return -EBADMSG;

        notes->size += to.pos;
        if (notes->size > NOTES_SIZE_MAX)
            return -EFBIG;
    } while (unfinished || from.pos < from.size);
    return 0;
}
