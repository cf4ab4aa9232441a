#include "common/perfdata/notes.h"

#include <endian.h>
#include <stdckdint.h>

#include "common/alloc.h"
#include "common/cursor.h"
#include "common/text.h"

void note_put(Buffer *notes, NoteType type, uint64_t time, const void *data, size_t size) {
    assert(size <= UINT32_MAX);

    buffer_put_u32(notes, htole32(type));
    buffer_put_u32(notes, htole32(size));
    buffer_put_u64(notes, htole64(time));
    buffer_put(notes, data, size);
}

void note_put_json(Buffer *notes, NoteType type, uint64_t time, const json_t *value) {
    _cleanup_free_ char *text = must_allocate(json_dumps(value, JSON_COMPACT));

    note_put(notes, type, time, text, strlen(text));
}

int note_next(const Buffer *notes, size_t *offset, Note *ret) {
    if (*offset >= notes->size)
        return 0;

    Cursor in = {.at = notes->data + *offset, .left = notes->size - *offset};
    Note note;

    note.type = le32toh(cursor_u32(&in));
    note.size = le32toh(cursor_u32(&in));
    note.time = le64toh(cursor_u64(&in));
    note.data = cursor_take(&in, note.size);
    if (in.overrun)
        return -EBADMSG;

    *offset = notes->size - in.left;
    *ret = note;
    return 1;
}

json_t *note_to_json(const Note *note) {
    return json_loadb(note->data, note->size, 0, nullptr);
}

void counters_sum(json_t *gains, json_t *sums) {
    const char *name;
    json_t *gain;

    json_object_foreach(gains, name, gain) {
        json_int_t sum;

        if (!ckd_add(&sum, json_integer_value(json_object_get(sums, name)),
                     json_integer_value(gain)))
            json_object_set_new(sums, name, json_integer(sum));
    }
}

void note_sum_counters(const Note *note, json_t *sums) {
    _cleanup_json_ json_t *gains = note_to_json(note);

    counters_sum(gains, sums);
}
