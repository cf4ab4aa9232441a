#include "analysis/topdown.h"

#include "analysis/topdown-breakdown.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/perfdata/checksum.h"
#include "common/perfdata/notes.h"
#include "common/text.h"
#include "common/timespan.h"
#include "common/u64map.h"

#define ID_BITS 21
#define ID_MASK ((UINT64_C(1) << ID_BITS) - 1)

const char *const topdown_by_names[] = {"pmu", "interval", "socket", "die", "core", nullptr};

typedef struct Row {
    uint64_t key; /* sorts the rows */
    HostCpu place;
    TopdownSum sum;
} Row;

/* The counts of plans that are alike. */
typedef struct Section {
    const TopdownPlan *plan; /* the first of them */
    TopdownSum total;
    U64Map rows;
} Section;

typedef struct KnownPlan {
    TopdownPlan *plan;
    void *text;
    size_t size;
    Section *section;
} KnownPlan;

struct TopdownSummary {
    TopdownOptions options;
    KnownPlan **plans;
    size_t n_plans;
    Section **sections;
    size_t n_sections;
    U64Map seen; /* digests of the readings, which a dump shares with its windows */
};

TopdownSummary *topdown_summary_new(const TopdownOptions *options) {
    TopdownSummary *summary = NEW(TopdownSummary, 1);

    summary->options = *options;
    return summary;
}

static void section_free(Section *section) {
    U64MAP_FOREACH(entry, &section->rows) {
        topdown_sum_done(&((Row *)entry->pointer)->sum);
        free(entry->pointer);
    }
    u64map_done(&section->rows);
    topdown_sum_done(&section->total);
    free(section);
}

void topdown_summary_free(TopdownSummary *summary) {
    for (size_t i = 0; i < summary->n_sections; i++)
        section_free(summary->sections[i]);
    for (size_t i = 0; i < summary->n_plans; i++) {
        topdown_plan_free(summary->plans[i]->plan);
        free(summary->plans[i]->text);
        free(summary->plans[i]);
    }
    u64map_done(&summary->seen);
    free(summary->sections);
    free(summary->plans);
    free(summary);
}

static Section *section_for(TopdownSummary *summary, const TopdownPlan *plan) {
    for (size_t i = 0; i < summary->n_sections; i++)
        if (topdown_plan_is_like(summary->sections[i]->plan, plan))
            return summary->sections[i];

    Section *section = NEW(Section, 1);
    section->plan = plan;
    return *ARRAY_APPEND(summary->sections, summary->n_sections) = section;
}

/* Every window repeats its plan, which is parsed only the first time. */
static int learn_plan(TopdownSummary *summary, const Note *note, KnownPlan **ret, Error *error) {
    TopdownPlan *plan;

    for (size_t i = summary->n_plans; i-- > 0;) {
        *ret = summary->plans[i];
        if ((*ret)->size == note->size && memcmp((*ret)->text, note->data, note->size) == 0)
            return 0;
    }
    if (summary->n_plans == TOPDOWN_PLANS_MAX)
        return error_set(error, -E2BIG, "more than %d different topdown plans; give fewer files",
                         TOPDOWN_PLANS_MAX);

    int r = topdown_plan_parse(note->data, note->size, &plan, error);
    if (r < 0)
        return r;

    *ret = *ARRAY_APPEND(summary->plans, summary->n_plans) = NEW(KnownPlan, 1);
    **ret =
        (KnownPlan){plan, xmemdup(note->data, note->size), note->size, section_for(summary, plan)};
    return 0;
}

static Row *row_for(Section *section, uint64_t key, HostCpu place) {
    Row *row = u64map_get_pointer(&section->rows, key);

    if (!row) {
        row = NEW(Row, 1);
        *row = (Row){.key = key, .place = place};
        u64map_put_pointer(&section->rows, key, row);
    }
    return row;
}

static Row *row_for_place(Section *section, TopdownBy by, HostCpu place) {
    if (by != TOPDOWN_BY_CORE)
        place.core_id = -1;
    if (by == TOPDOWN_BY_SOCKET)
        place.die_id = -1;

    uint64_t key = ((place.socket_id + UINT64_C(1)) & ID_MASK) << 2 * ID_BITS |
                   ((place.die_id + UINT64_C(1)) & ID_MASK) << ID_BITS |
                   ((place.core_id + UINT64_C(1)) & ID_MASK);
    return row_for(section, key, place);
}

static int add_reading(const TopdownOptions *options, const KnownPlan *known,
                       TopdownReading *reading, uint64_t end_wall) {
    _cleanup_free_ TopdownCounts *counts = NEW(TopdownCounts, known->plan->n_groups);
    uint64_t duration = MIN(reading->duration, end_wall), middle = end_wall - duration / 2;
    Section *section = known->section;
    Row *row = nullptr;
    HostCpu place = {-1, -1, -1};
    int r;

    if ((options->since_wall && end_wall <= options->since_wall) ||
        (options->until_wall && end_wall - duration >= options->until_wall))
        return 0;

    topdown_sum_add_time(&section->total, end_wall - duration, end_wall);
    if (options->by == TOPDOWN_BY_INTERVAL) {
        row = row_for(section, middle / (options->interval ?: 1), place);
        topdown_sum_add_time(&row->sum, end_wall - duration, end_wall);
    }

    while ((r = topdown_reading_next(reading, known->plan, &place, counts)) > 0) {
        if (options->by > TOPDOWN_BY_INTERVAL)
            row = row_for_place(section, options->by, place);
        if (row)
            topdown_sum_add_counts(&row->sum, known->plan, counts);
        topdown_sum_add_counts(&section->total, known->plan, counts);
    }
    return r;
}

static bool reading_is_new(TopdownSummary *summary, const Note *note) {
    size_t known = summary->seen.count;

    u64map_put(&summary->seen, checksum_of(note->data, note->size) ^ note->time, true);
    return summary->seen.count > known;
}

int topdown_summary_add(TopdownSummary *summary, const PerfHeader *header, const Buffer *notes,
                        Error *error) {
    _cleanup_(u64map_done) U64Map by_id = {};
    size_t offset = 0;
    Note note;
    int r;

    while ((r = note_next(notes, &offset, &note)) > 0) {
        TopdownReading reading;
        KnownPlan *known;

        if (note.type == NOTE_TOPDOWN_PLAN) {
            r = learn_plan(summary, &note, &known, error);
            if (r < 0)
                return r;
            u64map_put_pointer(&by_id, known->plan->id, known);
        } else if (note.type == NOTE_TOPDOWN_READING && reading_is_new(summary, &note)) {
            if (topdown_reading_open(note.data, note.size, &reading) < 0 ||
                !(known = u64map_get_pointer(&by_id, reading.plan_id)) ||
                add_reading(&summary->options, known, &reading,
                            perf_header_wall(header, note.time) ?: note.time) < 0)
                return error_set(error, -EBADMSG, "a topdown reading is damaged");
        }
    }
    return r < 0 ? error_set(error, r, "its notes are damaged") : 0;
}

static void put_times(json_t *json, const TopdownSum *sum) {
    char text[TIME_TEXT_MAX];

    json_object_set_new(json, "seconds", json_real((double)sum->duration / NSEC_PER_SEC));
    if (sum->end_wall == 0)
        return;
    json_object_set_new(json, "start", json_string(timestamp_format(sum->start_wall, text)));
    json_object_set_new(json, "end", json_string(timestamp_format(sum->end_wall, text)));
}

static void put_id(json_t *json, const char *key, int id) {
    if (id >= 0)
        json_object_set_new(json, key, json_integer(id));
}

static int compare_rows(const void *a, const void *b) {
    return CMP((*(const Row *const *)a)->key, (*(const Row *const *)b)->key);
}

static json_t *rows_to_json(Section *section, TopdownBy by) {
    _cleanup_free_ const Row **rows = NEW(const Row *, section->rows.count);
    json_t *list = json_array();
    size_t n = 0;

    U64MAP_FOREACH(entry, &section->rows)
        rows[n++] = entry->pointer;
    qsort(rows, n, sizeof(const Row *), compare_rows);

    for (size_t i = 0; i < n; i++) {
        const Row *row = rows[i];
        const TopdownSum *timed = by == TOPDOWN_BY_INTERVAL ? &row->sum : &section->total;
        json_t *json = json_object();

        if (by == TOPDOWN_BY_INTERVAL)
            put_times(json, timed);
        put_id(json, "socket", row->place.socket_id);
        put_id(json, "die", row->place.die_id);
        put_id(json, "core", row->place.core_id);
        topdown_breakdown_put(json, section->plan, &row->sum, timed->duration, false);
        json_array_append_new(list, json);
    }
    return list;
}

static json_t *section_to_json(Section *section, TopdownBy by) {
    const TopdownPlan *plan = section->plan;
    json_t *json = must_allocate(json_pack("{s:s?, s:s?, s:s, s:s, s:s}", "name", plan->pmu,
                                           "cpuid", plan->cpuid, "mechanism", plan->mechanism,
                                           "reason", plan->reason, "scope", plan->scope));

    if (plan->recording)
        json_object_set_new(json, "recording", json_string(plan->recording));
    put_times(json, &section->total);
    topdown_breakdown_put(json, plan, &section->total, section->total.duration, true);
    if (by != TOPDOWN_BY_PMU)
        json_object_set_new(json, "rows", rows_to_json(section, by));
    return json;
}

/* A merged file keeps the plans of windows whose readings it has dropped. */
static bool is_unused(const Section *section) {
    return section->plan->n_groups > 0 && section->total.end_wall == 0;
}

json_t *topdown_summary_to_json(const TopdownSummary *summary) {
    json_t *pmus = json_array();
    bool all_unused = true;

    for (size_t i = 0; i < summary->n_sections; i++)
        all_unused &= is_unused(summary->sections[i]);
    for (size_t i = 0; i < summary->n_sections; i++)
        if (all_unused || !is_unused(summary->sections[i]))
            json_array_append_new(pmus, section_to_json(summary->sections[i], summary->options.by));
    return must_allocate(
        json_pack("{s:s, s:o}", "by", topdown_by_names[summary->options.by], "pmus", pmus));
}
