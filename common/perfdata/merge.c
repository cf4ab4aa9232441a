#include "common/perfdata/merge.h"

#include <inttypes.h>

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/ledger.h"
#include "common/perfdata/origins.h"
#include "common/perfdata/packer.h"
#include "common/perfdata/path-names.h"
#include "common/perfdata/writer.h"
#include "common/text.h"

#define ROUND_SIZE (120 * KIB)

/* An open source and its next record. */
typedef struct Input {
    Source *source;
    Record record;
    size_t event;
    const struct perf_event_header *bytes;
} Input;

typedef struct Merge {
    Plan *plan;
    PerfHeader *header; /* the plan's */
    Input *inputs;
    size_t n_inputs;
    uint64_t now; /* no record that is written is older */

    Ledger ledger;
    PathNames *paths;
    NoteMerger notes;
    Origins origins;

    Buffer records, packed;
    ZSTD_CCtx *packer;
    Writer writer;
    FinishResult result;
} Merge;

static void merge_done(Merge *merge) {
    free(merge->inputs);
    ledger_done(&merge->ledger);
    path_names_done(&merge->paths);
    note_merger_done(&merge->notes);
    origins_done(&merge->origins);
    buffer_done(&merge->records);
    buffer_done(&merge->packed);
    ZSTD_freeCCtx(merge->packer);
    writer_done(&merge->writer);
}

void finish_report_damage(const FinishOptions *options, NoteMerger *notes, const char *name,
                          const char *damage) {
    _cleanup_free_ char *message = xasprintf("'%s' is damaged: %s", name, damage);
    _cleanup_json_ json_t *remark =
        json_pack("{ss so}", "kind", "damage", "message", text_to_json(message));

    note_put_json(&notes->pending, NOTE_REMARK, 0, remark);
    finish_warn(options, "%s; what could be read of it is kept", message);
}

/* All of it is borrowed. */
static PerfHeader merge_header(const Merge *merge) {
    const PerfHeader *model = reader_header(merge->plan->model);
    PerfHeader header = *merge->header;

    header.host = model->host;
    header.version = model->version;
    header.command_line = model->command_line;
    header.reference_wall = model->reference_wall;
    header.reference_time = model->reference_time;
    header.compressed = merge->packer;
    return header;
}

static void merge_end_round(Merge *merge) {
    Buffer *out = merge->packer ? &merge->packed : &merge->records;

    if (merge->packer)
        packer_put(merge->packer, &merge->records, out);

    /* This is a promise that nothing much older follows. */
    if (!reader_holds_back(merge->plan->model))
        records_put_round(out);
    writer_put(&merge->writer, out->data, out->size);
    merge->records.size = merge->packed.size = 0;
}

/* Lists the binary in the header, and returns its path in the new file. */
static const char *merge_add_binary(Merge *merge, const char *path, const BuildId *build_id,
                                    bool kernel) {
    _cleanup_(buffer_done) Buffer record = {};
    bool is_new;

    PerfBinary binary = {
        .path = (char *)path_names_spell(&merge->paths, path, build_id, &is_new),
        .build_id = *build_id,
        .kernel = kernel,
    };
    if (!is_new || build_id->size == 0)
        return binary.path;

    perf_header_add_binary(merge->header, &binary);
    if (merge->plan->options->pipe) {
        binary_put(&record, &binary, TOOL_RECORD_BUILD_ID);
        writer_put(&merge->writer, record.data, record.size);
    }
    return binary.path;
}

static const char *merge_add_mapped_binary(Merge *merge, const Record *record) {
    static const char kernel_name[] = "[kernel.kallsyms]";
    const RecordMmap *mmap = &record->mmap;
    bool kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;

    if (!startswith(mmap->path, kernel_name))
        return merge_add_binary(merge, mmap->path, &mmap->build_id, kernel);

    merge_add_binary(merge, kernel_name, &mmap->build_id, kernel);
    return mmap->path;
}

/* For the ledger. What was held back takes the present time. */
static void merge_emit(void *userdata, const Record *told) {
    Merge *merge = userdata;
    Record record = *told;

    record.id = 1;
    record.time = merge->now;
    if (record.type == PERF_RECORD_MMAP2)
        record.mmap.path = merge_add_mapped_binary(merge, told);
    record_encode(&merge->records, &record, STORED_SAMPLE_TYPE);
}

static void merge_count_sample(Merge *merge, uint64_t time) {
    if (merge->result.n_samples++ == 0 || time < merge->header->first_sample)
        merge->header->first_sample = time;
    merge->header->last_sample = MAX(merge->header->last_sample, time);
}

static void merge_copy(Merge *merge, const Input *input) {
    const Record *record = &input->record;
    size_t size = input->bytes->size;
    uint8_t *copy = memcpy(buffer_extend(&merge->records, size), input->bytes, size);
    bool is_sample = record->type == PERF_RECORD_SAMPLE;

    if (!merge->plan->foreign)
        memcpy(copy + (is_sample ? sizeof(struct perf_event_header) : size - sizeof(uint64_t)),
               &merge->plan->ids[input->source->first_id + input->event], sizeof(uint64_t));

    if (is_sample)
        merge_count_sample(merge, record->time);
}

/* Keeps the part that lies in the span. A thread that hangs has its sample only after that. */
static void merge_take_wait(Merge *merge, const Input *input, const PerfEvent *event) {
    const Source *source = input->source;
    Record wait = input->record;
    uint64_t start = MAX(wait.time - MIN(wait.sample.period, wait.time), source->since);

    wait.time = MIN(wait.time, source->until - 1);
    if (start >= wait.time)
        return;

    wait.id = merge->plan->ids[source->first_id + input->event];
    wait.sample.period = wait.time - start;

    /* Each source's clock puts the span's end a few nanoseconds elsewhere. */
    wait.time = MAX(wait.time, merge->now);
    ledger_settle(&merge->ledger, &wait);
    record_encode(&merge->records, &wait, event->attr.sample_type);
    merge_count_sample(merge, wait.time);
}

static void merge_take_own(Merge *merge, const Input *input) {
    const Record *record = &input->record;

    if (ledger_add(&merge->ledger, input->source, record) || record->time < input->source->since)
        return;

    bool late = record->time >= input->source->until && record->time != UINT64_MAX;
    if (input->source->has_waits && record->type == PERF_RECORD_SAMPLE) {
        const PerfEvent *event = &reader_header(input->source->reader)->events[input->event];
        bool early =
            input->source->since > 0 && record->time - input->source->since < record->sample.period;

        if ((late || early) && perf_event_is_wait(event)) {
            merge_take_wait(merge, input, event);
            return;
        }
    }
    if (late)
        return;

    if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE) {
        Record renumbered = *record;

        /* These have the id in their body as well. */
        renumbered.id = merge->plan->ids[input->source->first_id + input->event];
        record_encode(&merge->records, &renumbered, STORED_SAMPLE_TYPE);
        return;
    }

    if (record->type == PERF_RECORD_SAMPLE)
        ledger_settle(&merge->ledger, record);
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        merge->result.n_lost += record->lost;
    merge_copy(merge, input);
}

static void merge_take_foreign(Merge *merge, const Input *input) {
    const Record *record = &input->record;

    if (record->type > STORED_TYPE_MAX ||
        (record->type == PERF_RECORD_SAMPLE && record->time < input->source->since))
        return;

    /* Recent perf keeps build ids only in the mappings, where hotspot does not look. */
    if (record->type == PERF_RECORD_MMAP2 && record->mmap.build_id.size > 0 &&
        reader_header(input->source->reader)->n_binaries == 0)
        merge_add_mapped_binary(merge, record);
    merge_copy(merge, input);
}

static void merge_add_origin(Merge *merge, const Source *source, Origin origin) {
    if (!origin.identity || origin.time > source->last_sample)
        return;
    origin.event = merge->plan->ids[source->first_id + origin.event] - 1;
    origins_add(&merge->origins, origin);
}

static void merge_add_origins(Merge *merge, const Source *source) {
    _cleanup_(origins_done) Origins origins =
        origins_load(reader_notes(source->reader), source->n_events);
    uint64_t start = source->first_sample;

    merge->origins.first = merge->origins.first ?: json_incref(origins.first);
    for (size_t i = 0; i < source->n_events && source->last_sample > 0; i++)
        merge_add_origin(merge, source, (Origin){start, i, origins_find(&origins, i, start)});
    for (size_t i = 0; i < origins.n_later; i++)
        if (origins.later[i].time > start)
            merge_add_origin(merge, source, origins.later[i]);
}

/* An event has one rate in the header, that of its first source. */
static void merge_remark_rates(Merge *merge, const Source *source) {
    for (size_t i = 0; i < source->n_events; i++) {
        const struct perf_event_attr *own = &source->events[i].attr;
        const PerfEvent *joint = &merge->header->events[merge->plan->ids[source->first_id + i] - 1];

        if (own->freq == joint->attr.freq && own->sample_period == joint->attr.sample_period)
            continue;

        _cleanup_free_ char *message =
            xasprintf("%s was set to a %s of %" PRIu64, joint->name,
                      own->freq ? "frequency" : "period", (uint64_t)own->sample_period);
        _cleanup_json_ json_t *remark =
            json_pack("{ss so}", "kind", "setting", "message", text_to_json(message));
        note_put_json(&merge->notes.pending, NOTE_REMARK, source->start, remark);
    }
}

static void merge_close(Merge *merge, Input *input, uint64_t last_time) {
    Source *source = input->source;
    const PerfHeader *header = reader_header(source->reader);
    const char *damage = reader_damage(source->reader);
    ReaderTotals totals = reader_totals(source->reader);
    bool cut_short = totals.n_samples < reader_file(source->reader)->footer.summary.n_samples;

    for (size_t i = 0; i < header->n_spans; i++) {
        PerfSpan span = header->spans[i];

        if (span_clip(&span, source->since,
                      cut_short ? MIN(last_time, source->until) : source->until))
            *ARRAY_APPEND(merge->header->spans, merge->header->n_spans) = span;
    }

    NoteCut cut = {source->since, source->until, header->n_spans > 0 ? header->spans[0].since : 0};
    bool whole = merge->plan->n_sources == 1 && !merge->plan->options->since_wall &&
                 !merge->plan->options->until_wall;
    note_merger_add(&merge->notes, reader_notes(source->reader), whole ? nullptr : &cut);
    if (!merge->plan->foreign) {
        merge_add_origins(merge, source);
        merge_remark_rates(merge, source);
    }
    if (damage)
        finish_report_damage(merge->plan->options, &merge->notes, source->path, damage);
    if (totals.hardware_trace)
        finish_warn(merge->plan->options, "the hardware trace in '%s' is left out", source->path);
    if (merge->plan->foreign)
        merge->result.n_lost = totals.n_lost;

    ledger_forget(&merge->ledger, source);
    plan_close(merge->plan, source);
    *input = merge->inputs[--merge->n_inputs];
}

/* What lies past the wanted span is read too, since damage shows only at a file's end. */
static int merge_advance(Merge *merge, Input *input, Error *error) {
    uint64_t last_time;
    int r;

    do {
        last_time = input->record.time;
        r = reader_next_stored(input->source->reader, &input->record, &input->event, &input->bytes,
                               error);
    } while (r > 0 && !input->source->has_waits && input->record.time >= input->source->until &&
             input->record.time != UINT64_MAX);

    if (r == 0)
        merge_close(merge, input, last_time);
    return r;
}

static int merge_open(Merge *merge, Source *source, Error *error) {
    if (!source->reader) {
        int r = plan_open(merge->plan, source->path, &source->reader, error);
        if (r <= 0)
            return r;
    }

    const PerfHeader *header = reader_header(source->reader);
    if (header->n_events != source->n_events)
        return error_set(error, -ESTALE, "'%s' was replaced while it was being read; try again",
                         source->path);

    /* A kernel whose addresses were hidden has a build id but no mapping. */
    for (size_t i = 0; i < header->n_binaries && !merge->plan->foreign; i++)
        if (header->binaries[i].kernel)
            merge_add_binary(merge, header->binaries[i].path, &header->binaries[i].build_id, true);

    Input *input = ARRAY_APPEND(merge->inputs, merge->n_inputs);
    *input = (Input){.source = source};
    merge->now = MAX(merge->now, source->start);
    return merge_advance(merge, input, error);
}

static int merge_sources(Merge *merge, Error *error) {
    Source *waiting = merge->plan->sources, *end = waiting + merge->plan->n_sources;
    int r = 0;

    while (r >= 0 && !merge->writer.failure && (merge->n_inputs > 0 || waiting < end)) {
        Input *next = merge->n_inputs > 0 ? merge->inputs : nullptr;

        for (size_t i = 1; i < merge->n_inputs; i++)
            if (merge->inputs[i].record.time < next->record.time)
                next = &merge->inputs[i];

        if (!next || (waiting < end && waiting->start <= MAX(merge->now, next->record.time))) {
            r = merge_open(merge, waiting++, error);
            continue;
        }

        merge->now = MAX(merge->now, MIN(next->record.time, next->source->until - 1));
        (merge->plan->foreign ? merge_take_foreign : merge_take_own)(merge, next);
        if (merge->records.size >= ROUND_SIZE)
            merge_end_round(merge);
        r = merge_advance(merge, next, error);
    }
    merge_end_round(merge);
    return r;
}

static void merge_report_gaps(const PerfHeader *header, const FinishOptions *options) {
    uint64_t covered = options->since_wall;

    for (size_t i = 0; i < header->n_spans; i++) {
        if (covered > 0 && header->spans[i].since_wall > covered + SPAN_SLACK)
            options->gap(options->userdata, covered, header->spans[i].since_wall);
        covered = MAX(covered, perf_span_until_wall(&header->spans[i]));
    }
    if (options->until_wall > covered + SPAN_SLACK)
        options->gap(options->userdata, covered, options->until_wall);
}

int merge_run(Plan *plan, int out_fd, FinishResult *ret, Error *error) {
    const FinishOptions *options = plan->options;
    _cleanup_(merge_done) Merge merge = {
        .plan = plan,
        .header = &plan->header,
        .ledger = {.emit = merge_emit, .userdata = &merge},
        .packer = options->compress ? packer_new() : nullptr,
        .writer = WRITER_INIT,
    };

    int r = plan_complete(plan, error);
    if (r < 0)
        return r;

    const PerfHeader *model = reader_header(plan->model);
    for (size_t i = 0; plan->foreign && i < model->n_binaries; i++)
        perf_header_add_binary(merge.header, &model->binaries[i]);

    PerfHeader header = merge_header(&merge);
    r = writer_begin(&merge.writer, out_fd, &header, options, error);
    if (r >= 0)
        r = merge_sources(&merge, error);
    if (r < 0)
        return r;

    perf_header_join_spans(merge.header);
    if (options->gap && !plan->foreign && !merge.writer.failure)
        merge_report_gaps(merge.header, options);

    header = merge_header(&merge);
    origins_put(&merge.origins, &merge.notes.pending);
    note_merger_add(&merge.notes, options->notes, nullptr);
    r = writer_end(&merge.writer, &header, note_merger_finish(&merge.notes, &header), &merge.result,
                   error);
    if (r >= 0 && ret)
        *ret = merge.result;
    return r;
}
