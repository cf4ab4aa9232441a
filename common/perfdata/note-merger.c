#include "common/perfdata/note-merger.h"

#include "common/perfdata/feature.h"
#include "common/perfdata/footer.h"
#include "common/text.h"

#define PENDING_MAX (256 * KIB)

static bool note_merger_wants(NoteMerger *merger, const Note *note, uint64_t since,
                              uint64_t until) {
    if (note->type == NOTE_IDENTITY || note->type == NOTE_TOPDOWN_PLAN ||
        (note->type == NOTE_REMARK && note->time == 0)) {
        size_t known = merger->timeless.count;

        u64map_put(&merger->timeless, checksum_of(note->data, note->size), 1);
        return merger->timeless.count > known;
    }
    return note->time == 0 || (note->time >= since && note->time <= until);
}

static void note_merger_compress(NoteMerger *merger) {
    notes_compress(&merger->pending, &merger->compressed);
    merger->pending.size = 0;
}

void note_merger_add(NoteMerger *merger, const Buffer *notes, uint64_t since, uint64_t until,
                     bool sum) {
    _cleanup_json_ json_t *sums = json_object();
    uint64_t sums_time = 0;
    Note note;

    for (size_t offset = 0; notes && note_next(notes, &offset, &note) > 0;) {
        if (note.type == NOTE_SYMBOLS) {
            merger->symbols = merger->symbols ?: symbol_index_new();

            /* A malformed table costs only its own names. */
            (void)symbol_index_add(merger->symbols, &note);
        } else if (note.type == NOTE_HEADER || note.type == NOTE_ORIGIN ||
                   !note_merger_wants(merger, &note, since, until))
            continue;
        else if (note.type == NOTE_COUNTERS && sum) {
            note_sum_counters(&note, sums);
            sums_time = MAX(sums_time, note.time);
        } else
            note_put(&merger->pending, note.type, note.time, note.data, note.size);

        if (merger->pending.size > PENDING_MAX)
            note_merger_compress(merger);
    }
    if (json_object_size(sums) > 0)
        note_put_json(&merger->pending, NOTE_COUNTERS, sums_time, sums);
}

const Buffer *note_merger_finish(NoteMerger *merger, const PerfHeader *header) {
    header_note_put(&merger->pending, header);
    if (merger->symbols)
        symbol_index_put(merger->symbols, &merger->pending);
    note_merger_compress(merger);
    return &merger->compressed;
}

void note_merger_done(NoteMerger *merger) {
    symbol_index_freep(&merger->symbols);
    u64map_done(&merger->timeless);
    buffer_done(&merger->pending);
    buffer_done(&merger->compressed);
}
