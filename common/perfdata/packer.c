#include "common/perfdata/packer.h"

#include "common/alloc.h"
#include "common/perfdata/format.h"

/* Fits one record even if it does not shrink at all. */
#define CHUNK_SIZE (63 * KIB)

static_assert(sizeof(struct perf_event_header) + ZSTD_COMPRESSBOUND(CHUNK_SIZE) <= UINT16_MAX,
              "a chunk must fit a record");

ZSTD_CCtx *packer_new(void) {
    ZSTD_CCtx *packer = must_allocate(ZSTD_createCCtx());

    ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, PACKER_LEVEL);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_windowLog, 17);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_hashLog, 12);

    /* This stores unmatched bytes as they are. Mostly they are times, which no coding shrinks. */
    ZSTD_CCtx_setParameter(packer, ZSTD_c_targetLength, 1);
    return packer;
}

void packer_put(ZSTD_CCtx *packer, const Buffer *records, Buffer *out) {
    for (size_t done = 0; done < records->size; done += CHUNK_SIZE) {
        struct perf_event_header header = {.type = TOOL_RECORD_COMPRESSED};
        ZSTD_inBuffer from = {records->data + done, MIN(records->size - done, CHUNK_SIZE), 0};
        ZSTD_outBuffer to = {buffer_reserve(out, UINT16_MAX), UINT16_MAX, sizeof(header)};

        /* With room for the worst case, only an allocation can fail. */
        size_t unflushed = ZSTD_compressStream2(packer, &to, &from, ZSTD_e_flush);
        header.size = to.pos;
        memcpy(must_allocate(unflushed == 0 ? to.dst : nullptr), &header, sizeof(header));
        out->size += to.pos;
    }
}

void records_put_round(Buffer *records) {
    struct perf_event_header round = {.type = TOOL_RECORD_FINISHED_ROUND, .size = sizeof(round)};

    buffer_put(records, &round, sizeof(round));
}
