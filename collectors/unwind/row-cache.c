#include "collectors/unwind/row-cache.h"

#include "collectors/binaries/inspection.h"
#include "common/alloc.h"
#include "common/clock.h"

/* Enough for files of 64 GB. */
#define CHUNK_NUMBER_BITS 24

/* The allocator's and the map's share of each chunk. */
#define CHUNK_OVERHEAD 64

RowChunk *row_chunk_parse(const void *data, size_t size) {
    size_t n = size / sizeof(UnwindRow);

    if (n == 0 || n > CHUNK_SIZE || size % sizeof(UnwindRow) != 0)
        return nullptr;

    _cleanup_free_ RowChunk *chunk = xcalloc(1, sizeof(RowChunk) + size);
    chunk->n_rows = n;
    memcpy(chunk->rows, data, size);
    for (size_t i = 0; i < n; i++)
        if (i == 0 ? chunk->rows[i].start != 0 : chunk->rows[i].start <= chunk->rows[i - 1].start)
            return nullptr;
    return TAKE_PTR(chunk);
}

const UnwindRow *row_chunk_find(const RowChunk *chunk, uint64_t address) {
    const UnwindRow *row = chunk->rows;

    for (size_t n = chunk->n_rows; n > 1; n -= n / 2)
        row += row[n / 2].start <= address % CHUNK_SIZE ? n / 2 : 0;
    return row;
}

uint64_t mapping_chunk_key(const Mapping *mapping, uint64_t address) {
    if (!mapping->binary ||
        (mapping->offset + mapping->end - mapping->start) >> (CHUNK_BITS + CHUNK_NUMBER_BITS))
        return 0;
    return (binary_contents_serial(mapping->binary) + 1) << CHUNK_NUMBER_BITS |
           (mapping->offset + address - mapping->start) >> CHUNK_BITS;
}

static RowChunk *chunk_of_one(RowKind kind) {
    return row_chunk_parse(&(UnwindRow){.kind = kind}, sizeof(UnwindRow));
}

static RowChunk *chunk_fetch(RowCache *cache, const Mapping *mapping, uint64_t key) {
    _cleanup_(buffer_done) Buffer reply = {};
    uint64_t offset = key % (1U << CHUNK_NUMBER_BITS) * CHUNK_SIZE;

    if (key != 0 && cache->deadline > 0 && clock_now() > cache->deadline) {
        cache->refused = true;
        return nullptr;
    }

    int r = key == 0
                ? -ENOEXEC
                : binary_inspect(mapping->binary, INSPECT_UNWIND, &offset, sizeof(offset), &reply);
    if (r == -EAGAIN)
        return nullptr;
    if (r == -ENOEXEC)
        return chunk_of_one(ROW_FRAME_POINTER);

    /* The file may well have tables and no frame pointers: following those would skip callers. */
    return (r < 0 ? nullptr : row_chunk_parse(reply.data, reply.size))
               ?: chunk_of_one(ROW_UNSUPPORTED);
}

static void chunks_done(U64Map *chunks) {
    U64MAP_FOREACH(entry, chunks)
        free(entry->pointer);
    u64map_done(chunks);
}

const RowChunk *row_cache_get(RowCache *cache, const Mapping *mapping, uint64_t address) {
    uint64_t key = mapping_chunk_key(mapping, address);
    RowChunk *chunk = u64map_get_pointer(&cache->young, key);

    if (chunk)
        return chunk;

    chunk = u64map_get_pointer(&cache->old, key) ?: chunk_fetch(cache, mapping, key);
    if (!chunk)
        return nullptr;
    u64map_remove(&cache->old, key);

    if (cache->young_size >= ROW_CACHE_SIZE_MAX / 2) {
        chunks_done(&cache->old);
        cache->old = TAKE_STRUCT(cache->young);
        cache->young_size = 0;
    }
    u64map_put_pointer(&cache->young, key, chunk);
    cache->young_size += chunk->n_rows * sizeof(UnwindRow) + CHUNK_OVERHEAD;
    return chunk;
}

const UnwindRow *row_cache_find(RowCache *cache, const Mapping *mapping, uint64_t address,
                                bool remember) {
    uint64_t id = row_memo_id(mapping_chunk_key(mapping, address), address);

    if (!cache->memos)
        cache->memos = NEW(RowMemo, 1 << ROW_MEMO_BITS);

    RowMemo *memo = &cache->memos[row_memo_index(id)];
    if (remember && memo->check == row_digest(id, &memo->row))
        return &memo->row;

    const RowChunk *chunk = row_cache_get(cache, mapping, address);
    const UnwindRow *row = chunk ? row_chunk_find(chunk, address) : nullptr;
    if (row && remember)
        *memo = (RowMemo){.row = *row, .check = row_digest(id, row)};
    return row;
}

void row_cache_done(RowCache *cache) {
    free(cache->memos);
    chunks_done(&cache->young);
    chunks_done(&cache->old);
}
