#include "analysis/report.h"

#include "common/alloc.h"
#include "common/text.h"

/* Below the top level a report shows what stands out. */
#define NESTED_LIMIT 5
#define CALLER_PERCENT_MIN 1

typedef struct Report {
    const ReportOptions *options;
    Tally tally;
} Report;

static void report_done(Report *report) {
    tally_done(&report->tally);
}

/* How many of the sorted rows are shown. `top` is their ancestor at the top level. */
static size_t report_count_shown(const Report *report, size_t level, const RowId *ids, size_t n,
                                 const Row *top) {
    const Tally *tally = &report->tally;
    size_t limit = report->options->limit, shown = 0;

    if (limit == 0 || tally_key(tally, level)->kind == KEY_TIME)
        return n;
    if (level == 0)
        return MIN(n, limit);
    if (!tally->callers_of)
        return MIN(n, MIN(limit, NESTED_LIMIT));

    while (shown < MIN(n, limit) &&
           percent_of(tally->rows[ids[shown]].total, top->total) >= CALLER_PERCENT_MIN)
        shown++;
    return shown;
}

static json_t *report_row_to_json(const Report *report, const Row *row, size_t level,
                                  uint64_t whole) {
    json_t *object = tally_value_to_json(&report->tally, level, row->value);

    json_object_update_new(object,
                           json_pack("{sI sf sI sI sf sI}", "self", (json_int_t)row->self,
                                     "self_percent", percent_of(row->self, whole), "self_samples",
                                     (json_int_t)row->self_samples, "total", (json_int_t)row->total,
                                     "total_percent", percent_of(row->total, whole),
                                     "total_samples", (json_int_t)row->total_samples));
    return object;
}

static void report_add_rows(const Report *report, json_t *object, RowId parent, size_t level,
                            const Row *top, uint64_t whole) {
    const Tally *tally = &report->tally;
    json_t *rows = must_allocate(json_array());
    size_t n;
    _cleanup_free_ RowId *ids = tally_children(tally, parent, level, report->options->order, &n);
    size_t shown = report_count_shown(report, level, ids, n, top);

    for (size_t i = 0; i < shown; i++) {
        const Row *row = &tally->rows[ids[i]];
        json_t *child = report_row_to_json(report, row, level, whole);

        if (level + 1 < tally->depth)
            report_add_rows(report, child, ids[i], level + 1, top ?: row, whole);
        json_array_append_new(rows, child);
    }
    json_object_set_new(object, "rows", rows);
    json_object_set_new(object, "rows_left_out", json_integer((json_int_t)(n - shown)));
}

static json_t *report_to_json(const Report *report, const Scan *scan) {
    json_t *object = scan_to_json(scan), *keys = json_array(), *events = json_array();

    for (size_t i = 0; i < (report->tally.callers_of ? 1 : report->tally.depth); i++)
        json_array_append_new(keys, text_to_json(key_name(tally_key(&report->tally, i))));

    for (size_t i = 0; i < scan->n_events; i++) {
        if (scan->events[i].n_samples == 0)
            continue;

        json_t *event = scan_event_to_json(scan, &scan->events[i]);
        report_add_rows(report, event, tally_find(&report->tally, 0, i), 0, nullptr,
                        scan->events[i].weight);
        json_array_append_new(events, event);
    }
    json_object_set_new(object, "by", keys);
    json_object_set_new(object, "events", events);
    return object;
}

/* A fleet has a row for every function on every host. So a first scan finds the top rows, and only
 * those get children in the second. */
static int report_find_top(Report *report, Scan *scan, const ScanVisitor *visitor, Error *error) {
    Tally *tally = &report->tally;
    size_t depth = TAKE_VALUE(tally->depth, 1);

    int r = scan_run(scan, visitor, error);
    if (r < 0)
        return r;

    for (size_t event = 0, n; event < scan->n_events; event++) {
        RowId root = tally_find(tally, 0, event);
        if (!root)
            continue;

        _cleanup_free_ RowId *ids = tally_children(tally, root, 0, report->options->order, &n);
        for (size_t i = report_count_shown(report, 0, ids, n, nullptr); i < n; i++)
            tally->rows[ids[i]].closed = true;
    }
    tally_restart(tally);
    tally->depth = depth;
    return 0;
}

int report_make(Scan *scan, const ReportOptions *options, json_t **ret, Error *error) {
    _cleanup_(report_done) Report report = {
        .options = options,
        .tally = {.namer = scan->namer,
                  .keys = &options->keys,
                  .callers_of = options->callers_of,
                  .depth = options->callers_of ? 1 + options->callers_depth : options->keys.count},
    };
    ScanVisitor visitor = {.sample = tally_add, .userdata = &report.tally, .keys = &options->keys};
    int r = 0;

    if (options->keys.count > 1 && options->limit > 0 && scan->paths[1] && scan_can_repeat(scan))
        r = report_find_top(&report, scan, &visitor, error);
    if (r >= 0)
        r = scan_run(scan, &visitor, error);
    if (r >= 0)
        *ret = report_to_json(&report, scan);
    return r;
}
