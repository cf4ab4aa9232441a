#include "collectors/processes/process.h"

#include "collectors/processes/process-table.h"
#include "common/alloc.h"
#include "common/buffer.h"
#include "common/clock.h"
#include "common/cursor.h"

/* Mappings are aligned at least to this on every architecture. */
#define PACKED_UNIT 4096

/* Binaries that are mapped side by side were mostly allocated so, too. */
static void packed_put_binary(Buffer *packed, const Binary *binary, uintptr_t *previous) {
    int64_t step = (int64_t)((uintptr_t)binary - TAKE_VALUE(*previous, (uintptr_t)binary));

    buffer_put_varint(packed, (uint64_t)step << 1 ^ (step < 0 ? UINT64_MAX : 0));
}

static Binary *packed_take_binary(Cursor *cursor, uintptr_t *previous) {
    uint64_t step = cursor_varint(cursor);
    Binary *binary;

    *previous += step >> 1 ^ -(step & 1);
    memcpy(&binary, previous, sizeof(*previous));
    return binary;
}

void process_pack_mappings(Process *process) {
    _cleanup_(buffer_done) Buffer packed = {};
    uintptr_t binary = 0;
    uint64_t end = 0;

    if (process->n_mappings == 0)
        return;

    buffer_put_varint(&packed, process->n_mappings);
    for (size_t i = 0; i < process->n_mappings; i++) {
        const Mapping *mapping = &process->mappings[i];

        buffer_put_varint(&packed, (mapping->start - end) / PACKED_UNIT);
        buffer_put_varint(&packed, (mapping->end - mapping->start) / PACKED_UNIT);
        buffer_put_varint(&packed, mapping->offset / PACKED_UNIT);
        packed_put_binary(&packed, mapping->binary, &binary);
        end = mapping->end;
    }
    free(TAKE_PTR(process->mappings));
    process->n_mappings = 0;
    process->packed = xmemdup(packed.data, packed.size);
}

static void process_unpack_mappings(Process *process) {
    if (!process->packed)
        return;

    _cleanup_free_ uint8_t *packed = TAKE_PTR(process->packed);
    Cursor cursor = {.at = packed, .left = SIZE_MAX};
    uintptr_t binary = 0;
    uint64_t end = 0;

    process->n_mappings = cursor_varint(&cursor);
    process->mappings = NEW(Mapping, process->n_mappings);
    for (size_t i = 0; i < process->n_mappings; i++) {
        Mapping *mapping = &process->mappings[i];

        mapping->start = end + cursor_varint(&cursor) * PACKED_UNIT;
        mapping->end = end = mapping->start + cursor_varint(&cursor) * PACKED_UNIT;
        mapping->offset = cursor_varint(&cursor) * PACKED_UNIT;
        mapping->binary = packed_take_binary(&cursor, &binary);
        mapping->since = process->scanned;
        mapping->scanned = true;
    }
}

Mapping *process_seek_mapping(Process *process, uint64_t address) {
    process_unpack_mappings(process);

    size_t low = 0, high = process->n_mappings;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (process->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return process->mappings ? process->mappings + low : nullptr;
}

static Mapping mapping_copy(const Mapping *mapping) {
    if (mapping->binary)
        binary_ref(mapping->binary);
    return *mapping;
}

static void mappings_release(Mapping *mappings, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (mappings[i].binary)
            binary_unref(mappings[i].binary);
}

void process_add_mapping(Process *process, const Mapping *mapping) {
    process_unpack_mappings(process);
    process->mappings = array_reserve(process->mappings, process->n_mappings + 2, sizeof(Mapping));

    Mapping *end = process->mappings + process->n_mappings;
    Mapping *first = process_seek_mapping(process, mapping->start), *after = first;
    while (after < end && after->start < mapping->end)
        after++;

    /* What sticks out on either side stays. */
    Mapping pieces[3];
    size_t n = 0;
    if (first < after && first->start < mapping->start) {
        pieces[n] = mapping_copy(first);
        pieces[n++].end = mapping->start;
    }
    pieces[n++] = *mapping;
    if (first < after && after[-1].end > mapping->end) {
        pieces[n] = mapping_copy(after - 1);
        pieces[n].offset += mapping->end - pieces[n].start;
        pieces[n++].start = mapping->end;
    }

    mappings_release(first, after - first);
    memmove(first + n, after, (end - after) * sizeof(Mapping));
    memcpy(first, pieces, n * sizeof(Mapping));
    process->n_mappings += n - (after - first);
}

void process_copy_mappings(Process *process, Process *from) {
    process_unpack_mappings(from);
    process_clear_mappings(process);
    process->mappings = xreallocarray(nullptr, from->n_mappings, sizeof(Mapping));
    for (size_t i = 0; i < from->n_mappings; i++)
        process->mappings[process->n_mappings++] = mapping_copy(&from->mappings[i]);
}

void process_clear_mappings(Process *process) {
    process_unpack_mappings(process);
    mappings_release(process->mappings, TAKE_VALUE(process->n_mappings, 0));
    free(TAKE_PTR(process->mappings));
}

BinaryUse process_describe_use(const Process *process, const Mapping *mapping) {
    uint64_t now = clock_now(), wall = clock_wall();
    BinaryUse use = {
        .pid = process->pid,
        .tid = process_live_tid(process),
        .start = mapping->start,
        .end = mapping->end,
        .offset = mapping->offset,
        .scanned = mapping->scanned,
        .mapped_wall = wall - (now - mapping->since),
        .began_wall = process->began ? wall - (now - process->began) : 0,
    };

    const Process *ancestor = process;
    for (size_t i = 0; i < ELEMENTSOF(use.ancestors) && ancestor; i++) {
        use.ancestors[i] = ancestor->parent;
        ancestor = process_table_find(process->table, ancestor->parent);
    }
    return use;
}

const Mapping *process_find_mapping(Process *process, uint64_t address, uint64_t time) {
    Mapping *mapping = process_seek_mapping(process, address);

    if (!mapping || mapping == process->mappings + process->n_mappings ||
        address < mapping->start || time < mapping->since)
        return nullptr;

    if (mapping->binary && !mapping->identified) {
        BinaryUse use = process_describe_use(process, mapping);

        mapping->binary = binary_identify(mapping->binary, &use);
        mapping->identified = true;
    }
    return mapping;
}

pid_t process_live_tid(const Process *process) {
    for (const Thread *thread = process->threads; thread; thread = thread->next)
        if (!thread->exited)
            return thread->tid;
    return process->pid;
}
