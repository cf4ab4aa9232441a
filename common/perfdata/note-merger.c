#include "common/perfdata/note-merger.h"

#include "common/perfdata/feature.h"
#include "common/perfdata/footer.h"
#include "common/perfdata/topdown-reading.h"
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

    TopdownReading reading;
    if (note->type == NOTE_TOPDOWN_READING && note->time > until &&
        topdown_reading_open(note->data, note->size, &reading) >= 0)
        return note->time - until < reading.duration;
    return note->time == 0 || (note->time >= since && note->time <= until);
}

/* The part of the time from `start` to `end` that the cut keeps. */
static double cut_share(const NoteCut *cut, uint64_t start, uint64_t end) {
    uint64_t from = MAX(start, cut->since), to = MIN(end, cut->until);

    if (start >= end)
        return end == 0 || (end >= cut->since && end <= cut->until);
    return from < to ? (double)(to - from) / (double)(end - start) : 0;
}

/* Counters that follow each other. Where others may precede them, an empty note marks their start.
 */
typedef struct CounterRun {
    json_t *sums;
    uint64_t start, end;
} CounterRun;

static void run_finish(CounterRun *run, const NoteCut *cut, Buffer *notes) {
    if (json_object_size(run->sums) == 0)
        return;

    note_put(notes, NOTE_COUNTERS, MAX(run->start, cut->since), "{}", strlen("{}"));
    note_put_json(notes, NOTE_COUNTERS, MIN(run->end, cut->until), run->sums);
    json_object_clear(run->sums);
}

static void run_add(CounterRun *run, const NoteCut *cut, const Note *note, Buffer *notes) {
    _cleanup_json_ json_t *gains = note_to_json(note);
    double share = cut_share(cut, run->end, note->time);
    const char *name;
    json_t *gain;

    if (json_object_size(gains) == 0) {
        run_finish(run, cut, notes);
        run->start = note->time;
    }
    if (share < 1)
        json_object_foreach(gains, name, gain)
            json_integer_set(gain, (json_int_t)(share * (double)json_integer_value(gain)));
    if (share > 0)
        counters_sum(gains, run->sums);
    run->end = note->time;
}

static bool note_is_about_rate(const Note *note) {
    _cleanup_json_ json_t *remark = note->type == NOTE_REMARK ? note_to_json(note) : nullptr;

    return streq(json_string_value(json_object_get(remark, "kind")) ?: "", REMARK_RATE);
}

/* The rate at which a cut begins was remarked before it. */
static void note_merger_carry_rate(NoteMerger *merger, const Buffer *notes, uint64_t since) {
    Note note, last = {.type = NOTE_REMARK};

    for (size_t offset = 0; note_next(notes, &offset, &note) > 0;)
        if (note.time < since && note.time >= last.time && note_is_about_rate(&note))
            last = note;
    if (last.data)
        note_put(&merger->pending, NOTE_REMARK, since, last.data, last.size);
}

static void note_merger_compress(NoteMerger *merger) {
    notes_compress(&merger->pending, &merger->compressed);
    merger->pending.size = 0;
}

void note_merger_add(NoteMerger *merger, const Buffer *notes, const NoteCut *cut) {
    _cleanup_json_ json_t *sums = json_object();
    CounterRun run = {sums, cut ? cut->began : 0, cut ? cut->began : 0};
    Note note;

    if (notes && cut)
        note_merger_carry_rate(merger, notes, cut->since);
    for (size_t offset = 0; notes && note_next(notes, &offset, &note) > 0;) {
        if (note.type == NOTE_SYMBOLS) {
            merger->symbols = merger->symbols ?: symbol_index_new();

            /* A malformed table costs only its own names. */
            (void)symbol_index_add(merger->symbols, &note);
        } else if (note.type == NOTE_COUNTERS && cut) {
            run_add(&run, cut, &note, &merger->pending);
        } else if (note.type != NOTE_HEADER && note.type != NOTE_ORIGIN &&
                   note_merger_wants(merger, &note, cut ? cut->since : 0,
                                     cut ? cut->until : UINT64_MAX))
            note_put(&merger->pending, note.type, note.time, note.data, note.size);

        if (merger->pending.size > PENDING_MAX)
            note_merger_compress(merger);
    }
    if (cut)
        run_finish(&run, cut, &merger->pending);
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
