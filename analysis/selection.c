#include "analysis/selection.h"

#include <fnmatch.h>

#include "common/alloc.h"
#include "common/cgroup-path.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/text.h"
#include "config/value.h"

enum {
    VERDICT_NO = 1,
    VERDICT_YES
};

void selection_done(Selection *selection) {
    for (size_t i = 0; i < selection->n_filters; i++) {
        strv_free(selection->filters[i]->patterns);
        u64map_done(&selection->filters[i]->ids);
        u64map_done(&selection->filters[i]->verdicts);
        free(selection->filters[i]);
    }
    free(selection->filters);
    *selection = (Selection){};
}

static Filter *selection_filter(Selection *selection, const Key *key) {
    for (size_t i = 0; i < selection->n_filters; i++)
        if (selection->filters[i]->key.kind == key->kind &&
            streq(selection->filters[i]->key.label, key->label))
            return selection->filters[i];

    Filter *filter = *ARRAY_APPEND(selection->filters, selection->n_filters) = NEW(Filter, 1);
    filter->key = *key;
    return filter;
}

static int selection_add_label(Selection *selection, const char *text, Error *error) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return error_set(error, -EINVAL, "'%s' is not NAME=VALUE", text);

    _cleanup_free_ char *name = xstrndup(text, equals - text);
    Key key;
    int r = key_init_label(&key, name, error);
    if (r >= 0)
        strv_append(&selection_filter(selection, &key)->patterns, equals + 1);
    return r;
}

int selection_add(Selection *selection, KeyKind kind, const char *pattern, Error *error) {
    static const char *const states[] = {"running", "sleeping", "runnable", nullptr};
    uint64_t id;
    CpuSet set;

    if (kind == KEY_LABEL)
        return selection_add_label(selection, pattern, error);
    if (!*pattern)
        return error_set(error, -EINVAL, "the value is empty");
    if ((kind == KEY_CPU || kind == KEY_SOCKET) && cpuset_parse(pattern, &set) < 0)
        return error_set(error, -EINVAL, "'%s' is not a list of numbers such as 0-3,8", pattern);
    if (kind == KEY_STATE) {
        int state = value_parse_choice(pattern, states, error);
        if (state < 0)
            return state;
        pattern = states[state];
    }

    Filter *filter = selection_filter(selection, &(Key){.kind = kind});
    if ((kind == KEY_PROCESS || kind == KEY_THREAD) && number_parse_u64(pattern, 10, &id) >= 0)
        u64map_put(&filter->ids, id, true);
    strv_append(&filter->patterns, pattern);
    return 0;
}

bool pattern_matches(const char *pattern, const char *text) {
    _cleanup_free_ char *shown = strstr(pattern, "\\x") ? text_escape(text) : nullptr;

    /* "[kernel]" is a name here, not one of six letters. */
    return streq(pattern, shown ?: text) ||
           (strpbrk(pattern, "*?") && fnmatch(pattern, text, 0) == 0);
}

static bool unit_matches(const char *pattern, const char *cgroup) {
    _cleanup_free_ char *service = xasprintf("%s.service", pattern);
    _cleanup_free_ char *unit = cgroup_path_unit(cgroup);

    return cgroup_path_in_unit(cgroup, pattern) || cgroup_path_in_unit(cgroup, service) ||
           (unit && pattern_matches(pattern, unit));
}

static bool cgroup_matches(const char *pattern, const char *cgroup) {
    const char *top = pattern + strspn(pattern, "/");
    const char *below = startswith(cgroup + strspn(cgroup, "/"), top);

    return (below && (!*top || !*below || *below == '/' || endswith(top, "/"))) ||
           pattern_matches(pattern, cgroup);
}

static bool list_matches(const char *list, const char *text) {
    CpuSet set;
    int number;

    return cpuset_parse(list, &set) >= 0 && number_parse_int(text, &number) >= 0 &&
           cpuset_has(&set, number);
}

static bool kind_matches(KeyKind kind, const char *pattern, const char *text) {
    switch (kind) {
    case KEY_UNIT:
        return unit_matches(pattern, text);
    case KEY_CGROUP:
        return cgroup_matches(pattern, text);
    case KEY_CONTAINER:
        return startswith(text, pattern);
    case KEY_CPU:
    case KEY_SOCKET:
        return list_matches(pattern, text);
    case KEY_BINARY:
        return pattern_matches(basename(pattern), text);
    case KEY_PROCESS:
    case KEY_THREAD:
        /* The kernel keeps 15 bytes of a name. */
        return pattern_matches(pattern, text) || (strlen(text) == 15 && startswith(pattern, text));
    default:
        return pattern_matches(pattern, text);
    }
}

static bool filter_takes_text(Filter *filter, const Namer *namer, TextId text) {
    uint64_t verdict = u64map_get(&filter->verdicts, text);

    if (!verdict) {
        verdict = VERDICT_NO;
        STRV_FOREACH(pattern, filter->patterns)
            if (kind_matches(filter->key.kind, *pattern, namer_text(namer, text)))
                verdict = VERDICT_YES;
        u64map_put(&filter->verdicts, text, verdict);
    }
    return verdict == VERDICT_YES;
}

static bool filter_takes_stack(Filter *filter, Sample *sample) {
    const Namer *namer = sample->source->namer;
    Stack stack = sample_stack(sample);

    if (filter->key.kind == KEY_BINARY)
        return filter_takes_text(filter, namer,
                                 namer_function(namer, stack.functions[sample->self])->binary);
    for (size_t i = 0; i < stack.depth; i++)
        if (filter_takes_text(filter, namer, namer_function(namer, stack.functions[i])->name))
            return true;
    return false;
}

static bool filter_takes(Filter *filter, Sample *sample) {
    /* A slice is in the cgroup's path but not in the unit's name. */
    static const Key cgroup = {.kind = KEY_CGROUP};
    KeyKind kind = filter->key.kind;

    if (key_is_per_frame(&filter->key))
        return filter_takes_stack(filter, sample);
    if (u64map_get(&filter->ids, kind == KEY_PROCESS ? sample->record->pid : sample->record->tid))
        return true;
    return filter_takes_text(filter, sample->source->namer,
                             sample_value(sample, kind == KEY_UNIT ? &cgroup : &filter->key));
}

static bool selection_meets_span(const Selection *selection, uint64_t first, uint64_t last) {
    return last >= selection->since_wall &&
           (!selection->until_wall || first < selection->until_wall);
}

static bool selection_takes_identity(Selection *selection, Source *source, Identity *identity) {
    for (size_t i = 0; i < selection->n_filters; i++) {
        Filter *filter = selection->filters[i];

        if (key_is_per_origin(&filter->key) &&
            !filter_takes_text(filter, source->namer, source_value(source, identity, &filter->key)))
            return false;
    }
    return true;
}

bool selection_takes_source(Selection *selection, Source *source) {
    const PerfHeader *header = source->header;

    /* A wait begins before its sample. */
    uint64_t first = header->n_spans > 0           ? header->spans[0].since
                     : perf_header_is_ours(header) ? header->reference_time
                                                   : header->first_sample;
    if (header->last_sample && !selection_meets_span(selection, source_time(source, first),
                                                     source_time(source, header->last_sample)))
        return false;

    for (size_t i = 0; i <= source->origins.n_later; i++)
        if (selection_takes_identity(selection, source, &source->identities[i]))
            return true;
    return false;
}

bool selection_clip(const Selection *selection, Range *time) {
    if (!selection_meets_span(selection, time->start, time->end - (time->end > time->start)))
        return false;
    time->start = MAX(time->start, selection->since_wall);
    time->end = MIN(time->end, selection->until_wall ?: UINT64_MAX);
    return true;
}

bool selection_takes(Selection *selection, Sample *sample) {
    for (size_t i = 0; i < selection->n_filters; i++)
        if (!filter_takes(selection->filters[i], sample))
            return false;
    return true;
}
