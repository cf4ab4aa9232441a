#include <math.h>

#include "analysis/report.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"

enum {
    BEFORE,
    AFTER,
    SIDES
};

typedef struct Side {
    Scan *scan;
    Tally tally;
    const Event *event; /* the one being compared */
    RowId root;
} Side;

typedef struct Diff {
    const ReportOptions *options;
    Side sides[SIDES];
} Diff;

typedef struct Change {
    uint32_t value;
    uint64_t weights[SIDES];
    double percents[SIDES];
} Change;

static void diff_done(Diff *diff) {
    tally_done(&diff->sides[BEFORE].tally);
    tally_done(&diff->sides[AFTER].tally);
}

static double change_points(const Change *change) {
    return change->percents[AFTER] - change->percents[BEFORE];
}

static int compare_sizes(const void *left, const void *right) {
    const Change *a = left, *b = right;

    return CMP(fabs(change_points(b)), fabs(change_points(a))) ?: CMP(a->value, b->value);
}

static int compare_growth(const void *left, const void *right) {
    const Change *a = left, *b = right;

    return CMP(change_points(b), change_points(a)) ?: CMP(a->value, b->value);
}

static Change diff_measure(const Diff *diff, uint32_t value) {
    Change change = {.value = value};

    for (size_t i = 0; i < SIDES; i++) {
        const Side *side = &diff->sides[i];
        const Row *row = &side->tally.rows[tally_find(&side->tally, side->root, value)];

        change.weights[i] = diff->options->order == ORDER_SELF ? row->self : row->total;
        change.percents[i] = percent_of(change.weights[i], side->event->weight);
    }
    return change;
}

static Change *diff_list_changes(const Diff *diff, size_t *ret_n) {
    const Side *before = &diff->sides[BEFORE];
    Change *changes = array_reserve(nullptr, 1, sizeof(Change));
    size_t n = 0;

    for (const Side *side = before; side < before + SIDES; side++) {
        const Row *rows = side->tally.rows;

        for (RowId id = rows[side->root].first_child; id; id = rows[id].next_sibling) {
            Change change = diff_measure(diff, rows[id].value);
            bool listed = side != before && tally_find(&before->tally, before->root, change.value);

            if (!listed && (change.weights[BEFORE] > 0 || change.weights[AFTER] > 0))
                *ARRAY_APPEND(changes, n) = change;
        }
    }
    *ret_n = n;
    return changes;
}

static json_t *diff_change_to_json(const Diff *diff, const Change *change) {
    json_t *object = tally_value_to_json(&diff->sides[BEFORE].tally, 0, change->value);

    json_object_update_new(
        object, json_pack("{sI sf sI sf sf}", "before", (json_int_t)change->weights[BEFORE],
                          "before_percent", change->percents[BEFORE], "after",
                          (json_int_t)change->weights[AFTER], "after_percent",
                          change->percents[AFTER], "change_points", change_points(change)));
    return object;
}

/* The biggest changes, from the greatest growth to the greatest fall. */
static json_t *diff_event_to_json(const Diff *diff) {
    const Side *before = &diff->sides[BEFORE], *after = &diff->sides[AFTER];
    json_t *rows = must_allocate(json_array());
    size_t n;
    _cleanup_free_ Change *changes = diff_list_changes(diff, &n);
    size_t shown = MIN(n, diff->options->limit ?: n);

    qsort(changes, n, sizeof(Change), compare_sizes);
    qsort(changes, shown, sizeof(Change), compare_growth);
    for (size_t i = 0; i < shown; i++)
        json_array_append_new(rows, diff_change_to_json(diff, &changes[i]));

    return must_allocate(json_pack("{so so so sI}", "before",
                                   scan_event_to_json(before->scan, before->event), "after",
                                   scan_event_to_json(after->scan, after->event), "rows", rows,
                                   "rows_left_out", (json_int_t)(n - shown)));
}

/* perf asks for precision by default, and prefers task-clock for a command. Neither changes what is
 * measured. */
static char *event_essence(const Scan *scan, const Event *event) {
    const char *name = namer_text(scan->namer, event->name);
    const char *rest = startswith(name, "task-clock");
    char *essence = rest ? xasprintf("cpu-clock%s", rest) : xstrdup(name);
    char *separator = strrchr(essence, '/') ?: strrchr(essence, ':');

    if (!separator || separator[1 + strspn(separator + 1, "ukhpPGHIDe")])
        return essence;

    char *end = separator + 1;
    for (const char *letter = end; *letter; letter++)
        if (*letter != 'p' && *letter != 'P')
            *end++ = *letter;
    *(end[-1] == ':' ? separator : end) = '\0';
    return essence;
}

/* Of the events that measure the same, the first with most in common: the name, then the recording.
 */
static const Event *find_counterpart(const Scan *scan, const Event *like) {
    _cleanup_free_ char *wanted = event_essence(scan, like);
    const Event *found = nullptr;
    int best = -1;

    for (const Event *event = scan->events; event < scan->events + scan->n_events; event++) {
        int likeness = 2 * (event->name == like->name) + (event->recording == like->recording);
        if (event->n_samples == 0 || likeness <= best)
            continue;

        _cleanup_free_ char *essence = event_essence(scan, event);
        if (streq(essence, wanted)) {
            found = event;
            best = likeness;
        }
    }
    return found;
}

static void side_choose(Side *side, const Event *event) {
    side->event = event;
    side->root = tally_find(&side->tally, 0, event - side->scan->events);
}

static const char *first_event_name(const Scan *scan) {
    const Event *event = scan->events;

    while (event->n_samples == 0)
        event++;
    return namer_text(scan->namer, event->name);
}

static const Event *find_partner(const Scan *scan, const Event *event, const Scan *other) {
    const Event *counterpart = event->n_samples > 0 ? find_counterpart(other, event) : nullptr;

    return counterpart && find_counterpart(scan, counterpart) == event ? counterpart : nullptr;
}

static void warn_of_single_events(const Scan *scan, const Scan *other, const char *side) {
    for (const Event *event = scan->events; event < scan->events + scan->n_events; event++)
        if (event->n_samples > 0 && !find_partner(scan, event, other)) {
            _cleanup_free_ char *title = scan_event_title(scan, event);

            log_warning("%s is left out, since only %s has it", title, side);
        }
}

static int side_read(Side *side, const ReportOptions *options, Error *error) {
    side->tally = (Tally){.namer = side->scan->namer, .keys = &options->keys, .depth = 1};
    ScanVisitor visitor = {.sample = tally_add, .userdata = &side->tally, .keys = &options->keys};

    int r = scan_run(side->scan, &visitor, error);
    if (r >= 0 && (r = scan_require_samples(side->scan, error)) < 0)
        error_prefix(error, "%s", side->scan->paths[0]);
    return r;
}

int diff_make(Scan *before, Scan *after, const ReportOptions *options, json_t **ret, Error *error) {
    _cleanup_(diff_done)
        Diff diff = {.options = options, .sides = {{.scan = before}, {.scan = after}}};
    _cleanup_json_ json_t *events = must_allocate(json_array());

    for (size_t i = 0; i < SIDES; i++) {
        int r = side_read(&diff.sides[i], options, error);
        if (r < 0)
            return r;
    }

    for (const Event *event = before->events; event < before->events + before->n_events; event++) {
        const Event *counterpart = find_partner(before, event, after);

        if (counterpart) {
            side_choose(&diff.sides[BEFORE], event);
            side_choose(&diff.sides[AFTER], counterpart);
            json_array_append_new(events, diff_event_to_json(&diff));
        }
    }
    if (json_array_size(events) == 0)
        return error_set(error, -ENODATA,
                         "%s cannot be compared with %s; record the same event on both sides",
                         first_event_name(before), first_event_name(after));

    warn_of_single_events(before, after, "BEFORE");
    warn_of_single_events(after, before, "AFTER");
    *ret = must_allocate(json_pack("{so so s[o] sO}", "before", scan_to_json(before), "after",
                                   scan_to_json(after), "by",
                                   text_to_json(key_name(options->keys.keys)), "events", events));
    return 0;
}
