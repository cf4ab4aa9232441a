#include "collectors/binaries/packed-symbols.h"

#include "common/alloc.h"
#include "common/cursor.h"

/* A block is the size of its extents, each a gap and a size as varints, and then their names. */
#define BLOCK_SYMBOLS 128

/* The highest that leaves out entropy coding of literals, which would be most of a search. */
#define COMPRESSION_LEVEL (-1)

static void table_close_block(PackedSymbols *table) {
    size_t offset = table->data.size;

    if (table->extents.size == 0)
        return;
    buffer_put_u32(&table->data, table->extents.size);
    buffer_put(&table->data, table->extents.data, TAKE_VALUE(table->extents.size, 0));
    buffer_put(&table->data, table->names.data, TAKE_VALUE(table->names.size, 0));
    *ARRAY_APPEND(table->blocks, table->n_blocks) =
        (PackedBlock){table->first, offset, table->data.size - offset};
}

void packed_symbols_add(PackedSymbols *table, uint64_t start, uint64_t end, const char *name) {
    if (start < table->end || end <= start || end - start > UINT32_MAX)
        return;
    if (table->n_symbols++ % BLOCK_SYMBOLS == 0)
        table_close_block(table);
    if (table->extents.size == 0)
        table->first = table->end = start;

    buffer_put_varint(&table->extents, start - table->end);
    buffer_put_varint(&table->extents, end - start);
    buffer_put_string(&table->names, name);
    table->end = end;
}

void packed_symbols_finish(PackedSymbols *table) {
    table_close_block(table);
    buffer_done(&table->extents);
    buffer_done(&table->names);
}

void packed_symbols_compress(PackedSymbols *table) {
    if (table->n_blocks == 0 || TAKE_VALUE(table->compressed, true))
        return;

    _cleanup_(buffer_done) Buffer plain = TAKE_STRUCT(table->data);
    ZSTD_CCtx *compressor = must_allocate(ZSTD_createCCtx());

    for (PackedBlock *block = table->blocks; block < table->blocks + table->n_blocks; block++) {
        size_t room = ZSTD_compressBound(block->size);
        size_t size = ZSTD_compressCCtx(compressor, buffer_reserve(&table->data, room), room,
                                        plain.data + block->offset, block->size, COMPRESSION_LEVEL);

        block->offset = table->data.size;
        block->size = ZSTD_isError(size) ? 0 : size;
        table->data.size += block->size;
    }
    ZSTD_freeCCtx(compressor);
    table->data.data = xreallocarray(table->data.data, table->data.size, 1);
    table->data.capacity = table->data.size;
}

void packed_symbols_done(PackedSymbols *table) {
    packed_symbols_finish(table);
    buffer_done(&table->data);
    buffer_done(&table->unpacked);
    ZSTD_freeDCtx(table->decompressor);
    free(table->blocks);
    *table = (PackedSymbols){};
}

static Cursor table_unpack(PackedSymbols *table, const PackedBlock *block) {
    Buffer *unpacked = &table->unpacked;

    if (!table->compressed || block->size == 0)
        return (Cursor){.at = table->data.data + block->offset, .left = block->size};

    if (TAKE_VALUE(table->open, block) != block) {
        const void *packed = table->data.data + block->offset;
        size_t size = ZSTD_getFrameContentSize(packed, block->size);

        if (!table->decompressor)
            table->decompressor = must_allocate(ZSTD_createDCtx());
        unpacked->size = 0;
        size = ZSTD_decompressDCtx(table->decompressor, buffer_reserve(unpacked, size), size,
                                   packed, block->size);
        unpacked->size = ZSTD_isError(size) ? 0 : size;
    }
    return (Cursor){.at = unpacked->data, .left = unpacked->size};
}

bool packed_symbols_find(PackedSymbols *table, uint64_t at, Symbol *ret) {
    size_t after = 0;

    while (after < table->n_blocks && table->blocks[after].start <= at)
        after++;
    if (after == 0)
        return false;

    Cursor names = table_unpack(table, &table->blocks[after - 1]);
    Cursor extents = {.left = cursor_u32(&names)};
    extents.at = cursor_take(&names, extents.left);

    for (uint64_t end = table->blocks[after - 1].start; extents.at && extents.left > 0;) {
        uint64_t start = end + cursor_varint(&extents);
        const char *name = cursor_string(&names);

        end = start + cursor_varint(&extents);
        if (start <= at && at < end) {
            *ret = (Symbol){.start = start, .size = end - start, .name = name, .module = ""};
            return true;
        }
    }
    return false;
}
