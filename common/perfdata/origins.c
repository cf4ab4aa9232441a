#include "common/perfdata/origins.h"

#include "common/alloc.h"
#include "common/text.h"
#include "common/u64map.h"

static int origin_compare(const void *a, const void *b) {
    return CMP(((const Origin *)a)->time, ((const Origin *)b)->time);
}

static void origins_sort(Origins *origins) {
    if (origins->n_later > 0)
        qsort(origins->later, origins->n_later, sizeof(Origin), origin_compare);
}

void origins_add(Origins *origins, Origin origin) {
    json_t *previous =
        origins->n_later > 0 ? origins->later[origins->n_later - 1].identity : nullptr;

    /* Thousands of windows mostly say the same. */
    origin.identity =
        json_incref(json_equal(previous, origin.identity) ? previous : origin.identity);
    *ARRAY_APPEND(origins->later, origins->n_later) = origin;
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
            origins_add(&origins, (Origin){note.time, event, identity});
    }
    origins_sort(&origins);
    return origins;
}

void origins_done(Origins *origins) {
    for (size_t i = 0; i < origins->n_later; i++)
        json_decref(origins->later[i].identity);
    free(origins->later);
    json_decref(origins->first);
}

json_t *origins_find(const Origins *origins, size_t event, uint64_t time) {
    json_t *found = origins->first;

    for (size_t i = 0; i < origins->n_later && origins->later[i].time <= time; i++)
        if (origins->later[i].event == event)
            found = origins->later[i].identity;
    return found;
}

static json_t *identity_describe(const json_t *identity, size_t event) {
    return must_allocate(json_pack("{sI sO? sO?}", "event", (json_int_t)event, "recording",
                                   json_object_get(identity, "recording"), "labels",
                                   json_object_get(identity, "labels")));
}

void origins_put(Origins *origins, Buffer *notes) {
    _cleanup_(u64map_done) U64Map latest = {};

    origins_sort(origins);
    for (size_t i = 0; i < origins->n_later; i++) {
        const Origin *origin = &origins->later[i];
        const json_t *earlier = u64map_get_pointer(&latest, origin->event);
        _cleanup_json_ json_t *before = identity_describe(earlier ?: origins->first, origin->event);
        _cleanup_json_ json_t *now = identity_describe(origin->identity, origin->event);

        /* Even before its first sample, an event must not pass for one of another recording. */
        if (!json_equal(before, now))
            note_put_json(notes, NOTE_ORIGIN, earlier ? origin->time : 0, now);
        u64map_put_pointer(&latest, origin->event, origin->identity);
    }
}
