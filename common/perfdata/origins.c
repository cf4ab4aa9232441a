#include "common/perfdata/origins.h"

#include "common/alloc.h"
#include "common/text.h"

static int origin_compare(const void *a, const void *b) {
    return CMP(((const Origin *)a)->time, ((const Origin *)b)->time);
}

Origins origins_load(const Buffer *notes, size_t n_events) {
    Origins origins = {};
    Note note;

    for (size_t offset = 0; note_next(notes, &offset, &note) > 0;) {
        if (note.type == NOTE_IDENTITY && !origins.first)
            origins.first = note_to_json(&note);
        if (note.type != NOTE_ORIGIN)
            continue;

        _cleanup_json_ json_t *identity = note_to_json(&note);
        uint64_t event = json_integer_value(json_object_get(identity, "event"));
        if (identity && event < n_events)
            *ARRAY_APPEND(origins.later, origins.n_later) =
                (Origin){note.time, event, TAKE_PTR(identity)};
    }
    if (origins.n_later > 0)
        qsort(origins.later, origins.n_later, sizeof(Origin), origin_compare);
    return origins;
}

void origins_done(Origins *origins) {
    for (size_t i = 0; i < origins->n_later; i++)
        json_decref(origins->later[i].identity);
    free(origins->later);
    json_decref(origins->first);
}

static json_t *identity_describe(const json_t *identity, size_t event) {
    return must_allocate(json_pack("{sI sO? sO?}", "event", (json_int_t)event, "recording",
                                   json_object_get(identity, "recording"), "labels",
                                   json_object_get(identity, "labels")));
}

void origin_trail_add(OriginTrail *trail, const Origin *origin, Buffer *notes) {
    json_t *latest = u64map_get_pointer(&trail->latest, origin->event);
    _cleanup_json_ json_t *before = latest ?: identity_describe(trail->first, origin->event);
    json_t *now = identity_describe(origin->identity, origin->event);

    /* Even before its first sample, an event must not pass for one of another recording. */
    if (!json_equal(before, now))
        note_put_json(notes, NOTE_ORIGIN, latest ? origin->time : 0, now);
    u64map_put_pointer(&trail->latest, origin->event, now);
}

void origin_trail_done(OriginTrail *trail) {
    U64MAP_FOREACH(entry, &trail->latest)
        json_decref(entry->pointer);
    u64map_done(&trail->latest);
    json_decref(trail->first);
}
