/* The parts of a header that perf.data has no feature for. */

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/notes.h"
#include "common/text.h"

void header_note_put(Buffer *notes, const PerfHeader *header) {
    const HostInfo *host = &header->host;
    json_t *pmus = json_array(), *spans = json_array();

    for (size_t i = 0; i < host->n_pmus; i++) {
        const HostPmu *pmu = &host->pmus[i];

        if (pmu->core)
            json_array_append_new(pmus, json_pack("{so so so}", "name", text_to_json(pmu->name),
                                                  "cpus", text_to_json(pmu->cpus), "cpuid",
                                                  text_to_json(pmu->cpuid)));
    }
    for (size_t i = 0; i < header->n_spans; i++)
        json_array_append_new(spans, json_pack("[III]", (json_int_t)header->spans[i].since,
                                               (json_int_t)header->spans[i].until,
                                               (json_int_t)header->spans[i].since_wall));

    _cleanup_json_ json_t *note = must_allocate(
        json_pack("{so so so so}", "machine_id", text_to_json(host->machine_id), "boot_id",
                  text_to_json(host->boot_id), "core_pmus", pmus, "spans", spans));
    note_put_json(notes, NOTE_HEADER, 0, note);
}

static void take_member(const json_t *object, const char *key, char **into) {
    const char *text = json_string_value(json_object_get(object, key));

    if (text)
        free(TAKE_VALUE(*into, xstrdup(text)));
}

static void apply_pmu(json_t *item, HostInfo *host) {
    const char *name = json_string_value(json_object_get(item, "name"));
    HostPmu *pmu = name ? feature_find_pmu(host, name) : nullptr;

    if (pmu) {
        pmu->core = true;
        take_member(item, "cpus", &pmu->cpus);
        take_member(item, "cpuid", &pmu->cpuid);
    }
}

static void apply_span(json_t *item, PerfHeader *header) {
    json_int_t since, until, wall;

    if (json_unpack(item, "[III]", &since, &until, &wall) == 0 && since >= 0 && until >= since)
        *ARRAY_APPEND(header->spans, header->n_spans) = (PerfSpan){since, until, wall};
}

void header_note_apply(const Buffer *notes, PerfHeader *header) {
    size_t offset = 0, i;
    json_t *item;
    Note note;

    do {
        if (note_next(notes, &offset, &note) <= 0)
            return;
    } while (note.type != NOTE_HEADER);

    _cleanup_json_ json_t *object = note_to_json(&note);
    json_t *pmus = json_object_get(object, "core_pmus"), *spans = json_object_get(object, "spans");

    take_member(object, "machine_id", &header->host.machine_id);
    take_member(object, "boot_id", &header->host.boot_id);
    json_array_foreach(pmus, i, item)
        apply_pmu(item, &header->host);
    json_array_foreach(spans, i, item)
        apply_span(item, header);
}
