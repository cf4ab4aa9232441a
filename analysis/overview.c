#include "analysis/overview.h"

#include "analysis/coverage.h"
#include "analysis/replay.h"
#include "common/alloc.h"
#include "common/perfdata/checksum.h"
#include "common/perfdata/notes.h"
#include "common/perfdata/origins.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/timespan.h"

struct Overview {
    uint64_t n_samples, n_lost, n_frames, n_frames_named;
    uint64_t start_wall, end_wall;
    uint64_t duration, cost; /* what files have in common counts once */
    Coverage boots, boot_recordings;

    json_t *files, *counters, *labels;

    /* These are objects only to find repeats; their values are what is shown. */
    json_t *hosts, *events, *recordings, *remarks;
};

Overview *overview_new(void) {
    Overview *overview = NEW(Overview, 1);

    overview->files = json_array();
    overview->counters = json_object();
    overview->labels = json_object();
    overview->hosts = json_object();
    overview->events = json_object();
    overview->recordings = json_object();
    overview->remarks = json_object();
    return overview;
}

void overview_free(Overview *overview) {
    if (!overview)
        return;
    coverage_done(&overview->boots);
    coverage_done(&overview->boot_recordings);
    json_decref(overview->files);
    json_decref(overview->counters);
    json_decref(overview->labels);
    json_decref(overview->hosts);
    json_decref(overview->events);
    json_decref(overview->recordings);
    json_decref(overview->remarks);
    free(overview);
}

static json_t *count_to_json(uint64_t n) {
    return json_integer((json_int_t)MIN(n, INT64_MAX));
}

static json_t *wall_to_json(uint64_t wall) {
    char text[TIME_TEXT_MAX];

    return wall ? json_string(timestamp_format(wall, text)) : json_null();
}

static json_t *share_to_json(uint64_t part, uint64_t whole) {
    return whole > 0 ? json_real((double)part / (double)whole) : json_null();
}

static uint64_t count_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

/* Takes both. Returns the value that was first added under an equal key. */
static json_t *set_add(json_t *set, json_t *key, json_t *value) {
    _cleanup_free_ char *text = must_allocate(json_dumps(key, JSON_COMPACT | JSON_ENCODE_ANY));

    if (!json_object_get(set, text))
        json_object_set(set, text, value);
    json_decref(key);
    json_decref(value);
    return json_object_get(set, text);
}

static json_t *set_to_json(json_t *set) {
    json_t *list = json_array(), *value;
    const char *key;

    json_object_foreach(set, key, value)
        json_array_append(list, value);
    return list;
}

static json_t *overview_event(Overview *overview, const PerfEvent *event) {
    const struct perf_event_attr *attr = &event->attr;
    json_t *described =
        json_pack("{so so sb}", "name", text_to_json(event->name),
                  attr->freq ? "frequency" : "period", count_to_json(attr->sample_period), "stacks",
                  (attr->sample_type & PERF_SAMPLE_CALLCHAIN) != 0);

    return set_add(overview->events, json_incref(described), described);
}

static void overview_add_host(Overview *overview, const HostInfo *host) {
    json_t *described = host_info_to_json(host);

    if (!host->e_machine)
        json_object_set_new(described, "e_machine", json_null());
    set_add(overview->hosts,
            json_pack("[oooo]", text_to_json(host->hostname), text_to_json(host->boot_id),
                      text_to_json(host->release), count_to_json(host->e_machine)),
            described);
}

/* A label that differs between files is left to the list of recordings. */
static void overview_add_identity(Overview *overview, json_t *identity) {
    json_t *labels = json_object_get(identity, "labels"), *value;
    const char *name;

    json_object_foreach(labels, name, value) {
        json_t *known = json_object_get(overview->labels, name);

        json_object_set(overview->labels, name,
                        !known || json_equal(known, value) ? value : json_null());
    }
    set_add(overview->recordings, json_incref(identity), json_incref(identity));
}

/* Every window repeats some remarks, so each is listed once, with its first time. */
static void overview_add_remark(Overview *overview, json_t *remark, uint64_t wall) {
    json_t *key = json_copy(remark);

    json_object_set_new(remark, "time", wall_to_json(wall));
    remark = set_add(overview->remarks, key, json_incref(remark));
    json_object_set_new(remark, "count", count_to_json(count_of(remark, "count") + 1));
}

static void overview_add_notes(Overview *overview, const PerfHeader *header, const Buffer *notes) {
    Note note;

    for (size_t offset = 0; note_next(notes, &offset, &note) > 0;) {
        if (note.type == NOTE_COUNTERS)
            note_sum_counters(&note, overview->counters);
        if (note.type != NOTE_IDENTITY && note.type != NOTE_REMARK)
            continue;

        _cleanup_json_ json_t *object = note_to_json(&note);
        if (!json_is_object(object))
            continue;
        if (note.type == NOTE_IDENTITY)
            overview_add_identity(overview, object);
        else
            overview_add_remark(overview, object,
                                note.time ? perf_header_wall(header, note.time) : 0);
    }
}

static json_t *spans_to_json(const PerfHeader *header) {
    json_t *spans = json_array();

    for (size_t i = 0; i < header->n_spans; i++)
        json_array_append_new(
            spans, json_pack("{so so}", "start", wall_to_json(header->spans[i].since_wall), "end",
                             wall_to_json(perf_span_until_wall(&header->spans[i]))));
    return spans;
}

static json_t *file_to_json(const char *path, const Reader *reader, const PerfSummary *summary) {
    static const char *const layouts[] = {
        [LAYOUT_FILE] = "file",
        [LAYOUT_PIPE] = "pipe",
        [LAYOUT_JOURNAL] = "journal",
    };
    const PerfFile *file = reader_file(reader);
    const PerfHeader *header = &file->header;
    json_t *words = json_array();

    STRV_FOREACH(word, header->command_line)
        json_array_append_new(words, text_to_json(*word));

    return json_pack("{so so ss sb so so so so so so so so so}", "path", text_to_json(path), "size",
                     count_to_json(file->size), "layout", layouts[file->layout], "compressed",
                     header->compressed, "version", text_to_json(header->version), "command_line",
                     words, "hostname", text_to_json(header->host.hostname), "samples",
                     count_to_json(summary->n_samples), "lost", count_to_json(summary->n_lost),
                     "start", wall_to_json(summary->start_wall), "end",
                     wall_to_json(summary->end_wall), "spans", spans_to_json(header), "damage",
                     text_to_json(file->damage));
}

static uint64_t text_key(const char *text) {
    return text ? checksum_of(text, strlen(text)) : 0;
}

/* Two recordings of a host can run at once, and each pays its part. A dump repeats what its windows
 * have paid. */
static void overview_add_time(Overview *overview, const PerfHeader *header, const Buffer *notes,
                              uint64_t cost) {
    _cleanup_(origins_done) Origins origins = origins_load(notes, header->n_events);
    const char *recording = json_string_value(json_object_get(origins.first, "recording"));
    uint64_t boot = text_key(header->host.boot_id), length = 0, unpaid = 0;

    if (header->n_spans == 0)
        overview->duration += header->last_sample - header->first_sample;
    for (size_t i = 0; i < header->n_spans; i++) {
        uint64_t since = header->spans[i].since, until = MAX(since, header->spans[i].until);

        overview->duration += coverage_add(&overview->boots, boot, since, until);
        unpaid +=
            coverage_add(&overview->boot_recordings, boot ^ text_key(recording), since, until);
        length += until - since;
    }
    if (recording && unpaid < length)
        cost = (uint64_t)((double)MIN(cost, INT64_MAX) * (double)unpaid / (double)length);
    overview->cost += cost;
}

void overview_add_file(Overview *overview, const char *path, const Reader *reader) {
    ReaderTotals totals = reader_totals(reader);
    PerfSummary summary = {.n_samples = totals.n_samples, .n_lost = totals.n_lost};
    PerfHeader header = *reader_header(reader);

    header.first_sample = totals.first_sample;
    header.last_sample = totals.last_sample;
    summary_describe(&summary, &header);

    overview->n_samples += summary.n_samples;
    overview->n_lost += summary.n_lost;
    if (summary.start_wall) {
        overview->start_wall = MIN(overview->start_wall ?: UINT64_MAX, summary.start_wall);
        overview->end_wall = MAX(overview->end_wall, summary.end_wall);
    }

    uint64_t cost_before = count_of(overview->counters, "cpu_ns");
    overview_add_host(overview, &header.host);
    overview_add_notes(overview, &header, reader_notes(reader));
    overview_add_time(overview, &header, reader_notes(reader),
                      count_of(overview->counters, "cpu_ns") - cost_before);
    json_array_append_new(overview->files, file_to_json(path, reader, &summary));
}

int overview_read_file(Overview *overview, const char *path, Reader *reader, Error *error) {
    const PerfHeader *header = reader_header(reader);
    _cleanup_free_ uint64_t *counts = NEW(uint64_t, header->n_events);
    _cleanup_(namer_freep) Namer *namer = namer_new(nullptr);
    _cleanup_(replay_freep) Replay *replay = replay_new(namer, header, reader_notes(reader));
    Record record;
    size_t event;
    int r;

    while ((r = reader_next(reader, &record, &event, error)) > 0) {
        if (record.type != PERF_RECORD_SAMPLE) {
            replay_apply(replay, &record);
            continue;
        }

        Stack stack = replay_stack(replay, &record);
        for (size_t i = 0; i < stack.depth; i++)
            overview->n_frames_named += namer_function(namer, stack.functions[i])->named;
        overview->n_frames += stack.depth;
        counts[event]++;
    }
    if (r < 0)
        return r;

    for (size_t i = 0; i < header->n_events; i++) {
        json_t *described = overview_event(overview, &header->events[i]);

        json_object_set_new(described, "samples",
                            count_to_json(count_of(described, "samples") + counts[i]));
    }
    overview_add_file(overview, path, reader);
    return 0;
}

static json_t *quality_to_json(const Overview *overview) {
    json_t *quality = json_pack("{si si si si si}", "throttled", 0, "lost_task_records", 0,
                                "shed_stacks", 0, "stacks", 0, "stacks_whole", 0);
    json_t *cuts = json_object(), *value;
    const char *name;

    json_object_foreach(overview->counters, name, value) {
        const char *reason = startswith(name, "stacks_cut.");

        json_object_set(reason ? cuts : quality, reason ?: name, value);
    }

    /* The records tell of the same losses, and of just those in the span. */
    json_object_set_new(quality, "lost", count_to_json(overview->n_lost));

    bool costed = json_object_get(quality, "cpu_ns");
    if (costed)
        json_object_set_new(quality, "cpu_ns", count_to_json(overview->cost));
    json_object_update_new(
        quality, json_pack("{so so so so so}", "stacks_cut", cuts, "frames",
                           count_to_json(overview->n_frames), "frames_named",
                           count_to_json(overview->n_frames_named), "named_share",
                           share_to_json(overview->n_frames_named, overview->n_frames), "cpu_share",
                           share_to_json(overview->cost, costed ? overview->duration : 0)));
    return quality;
}

/* Null unless all hosts agree. */
static json_t *hosts_common(const json_t *hosts, const char *key) {
    json_t *common = json_object_get(json_array_get(hosts, 0), key), *host;
    size_t i;

    json_array_foreach(hosts, i, host)
        if (!json_equal(json_object_get(host, key), common))
            return json_null();
    return common ?: json_null();
}

json_t *overview_to_json(const Overview *overview) {
    static const char *const host_keys[] = {"hostname", "arch", "e_machine", "cpuid"};
    json_t *hosts = set_to_json(overview->hosts);
    json_t *all = json_pack(
        "{so so so so so}", "samples", count_to_json(overview->n_samples), "lost",
        count_to_json(overview->n_lost), "start", wall_to_json(overview->start_wall), "end",
        wall_to_json(overview->end_wall), "duration_ns", count_to_json(overview->duration));

    for (size_t i = 0; i < ELEMENTSOF(host_keys); i++)
        json_object_set(all, host_keys[i], hosts_common(hosts, host_keys[i]));

    json_object_update_new(
        all, json_pack("{so sO so so so so sO}", "events", set_to_json(overview->events), "labels",
                       overview->labels, "recordings", set_to_json(overview->recordings), "quality",
                       quality_to_json(overview), "remarks", set_to_json(overview->remarks),
                       "hosts", hosts, "files", overview->files));
    return all;
}
