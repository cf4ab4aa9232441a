#include "config/metric-table.h"

#include <inttypes.h>
#include <math.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/text.h"
#include "config/metric-files.h"

/* Intel's tables give the events of fixed counters codes that the kernel does not take. */
static const struct {
    const char *name;
    uint64_t code;
} fixed_events[] = {
    {"inst_retired.any", 0xc0},
    {"cpu_clk_unhalted.thread", 0x3c},
    {"cpu_clk_unhalted.thread_any", 0x3c},
    {"cpu_clk_unhalted.core", 0x3c},
};

static const struct {
    const char *field, *term;
} plain_terms[] = {
    {"UMask", "umask"},     {"CounterMask", "cmask"}, {"Invert", "inv"},
    {"EdgeDetect", "edge"}, {"AnyThread", "any"},     {"SampleAfterValue", "period"},
};

static const struct {
    uint64_t index;
    const char *term;
} msr_terms[] = {
    {0x1a6, "offcore_rsp"},
    {0x1a7, "offcore_rsp"},
    {0x3f6, "ldlat"},
    {0x3f7, "frontend"},
};

static const char *field_text(const json_t *entry, const char *field) {
    return json_string_value(json_object_get(entry, field));
}

/* Of a list, the first number. 0 if the field is absent; `*bad` is set if it is no number. */
static uint64_t field_number(const json_t *entry, const char *field, bool *bad) {
    const json_t *value = json_object_get(entry, field);
    const char *text = json_string_value(value);
    uint64_t number = 0;

    if (!text) {
        *bad |= value && !json_is_integer(value) && !json_is_null(value);
        return json_integer_value(value);
    }

    _cleanup_free_ char *first = xstrndup(text, strcspn(text, ","));
    text = text_strip(first);
    *bad |= *text && number_parse_u64(text, 0, &number) < 0;
    return number;
}

/* nullptr if a field is no number: a guess would count some other event. */
static char *event_terms(const json_t *entry, const char *name) {
    _cleanup_(buffer_done) Buffer terms = {};
    bool bad = false, fixed = false, whole = json_object_get(entry, "ConfigCode");
    uint64_t code = field_number(entry, whole ? "ConfigCode" : "EventCode", &bad) |
                    field_number(entry, "ExtSel", &bad) << 8;

    for (size_t i = 0; i < ELEMENTSOF(fixed_events); i++)
        if (code == 0 && strcasecmp(name, fixed_events[i].name) == 0) {
            code = fixed_events[i].code;
            fixed = true;
        }
    buffer_printf(&terms, "%s=0x%" PRIx64, whole ? "config" : "event", code);

    for (size_t i = 0; i < ELEMENTSOF(plain_terms); i++) {
        uint64_t value = field_number(entry, plain_terms[i].field, &bad);

        if (value != 0 && !(fixed && streq(plain_terms[i].term, "umask")))
            buffer_printf(&terms, ",%s=0x%" PRIx64, plain_terms[i].term, value);
    }

    for (size_t i = 0; i < ELEMENTSOF(msr_terms); i++)
        if (msr_terms[i].index == field_number(entry, "MSRIndex", &bad))
            buffer_printf(&terms, ",%s=0x%" PRIx64, msr_terms[i].term,
                          field_number(entry, "MSRValue", &bad));
    return bad ? nullptr : buffer_take_string(&terms);
}

static void add_event(MetricTable *table, const json_t *entry, const char *name) {
    char *terms = event_terms(entry, name);

    if (terms)
        *ARRAY_APPEND(table->events, table->n_events) = (MetricEvent){xstrdup(name), terms};
}

static void add_metric(MetricTable *table, const json_t *entry, const char *name) {
    const char *scale_unit = field_text(entry, "ScaleUnit") ?: "";
    char *unit;
    double scale = strtod(scale_unit, &unit);

    *ARRAY_APPEND(table->metrics, table->n_metrics) = (Metric){
        .name = xstrdup(name),
        .formula = xstrdup(field_text(entry, "MetricExpr") ?: ""),
        .groups = xstrdup(field_text(entry, "MetricGroup") ?: ""),
        .scale = unit > scale_unit && isfinite(scale) ? scale : 1,
        .unit = xstrdup(unit + strspn(unit, " ")),
    };
}

static const char *entry_name(const json_t *entry) {
    return field_text(entry, "MetricName") ?: field_text(entry, "EventName");
}

/* Appends the entries of each file in the folder. */
static int read_entries(bool built_in, const char *folder, json_t *entries, Error *error) {
    _cleanup_(strv_freep) char **paths = nullptr;

    int r = metric_files_list(built_in, folder, &paths, error);
    if (r < 0)
        return r;

    STRV_FOREACH(path, paths) {
        _cleanup_free_ char *text = nullptr;
        json_error_t problem;

        r = metric_file_read(built_in, *path, &text, error);
        if (r < 0)
            return r;

        _cleanup_json_ json_t *file = json_loads(text, 0, &problem);
        if (!file)
            return error_set(error, -EBADMSG, "%s:%d: %s", *path, problem.line, problem.text);
        if (json_is_array(file))
            json_array_extend(entries, file);
    }
    return 0;
}

/* Completes each entry that names an "ArchStdEvent" from the files beside the mapfile. */
static int inherit(const MetricFolders *folders, json_t *entries, Error *error) {
    _cleanup_json_ json_t *standard = json_array(), *by_name = json_object();
    json_t *entry;
    size_t i;

    int r = read_entries(folders->built_in, folders->arch, standard, error);
    if (r < 0)
        return r;

    json_array_foreach(standard, i, entry) {
        _cleanup_free_ char *name = text_lower(entry_name(entry) ?: "");

        if (*name)
            json_object_set(by_name, name, entry);
    }

    json_array_foreach(entries, i, entry) {
        _cleanup_free_ char *name = text_lower(field_text(entry, "ArchStdEvent") ?: "");
        json_t *parent = json_object_get(by_name, name);

        if (parent) {
            json_object_del(entry, "EventCode");
            json_object_update_missing(entry, parent);
        } else if (*name && !json_object_get(entry, "EventCode"))
            json_object_del(entry, "EventName");
    }
    return 0;
}

/* Both kinds of entry start with their name. */
static int compare_names(const void *a, const void *b) {
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_by_name(void *array, size_t n, size_t size) {
    if (n > 0)
        qsort(array, n, size, compare_names);
}

static const void *find_by_name(const char *name, const void *array, size_t n, size_t size) {
    return n > 0 ? bsearch(&name, array, n, size, compare_names) : nullptr;
}

static int load(const MetricFolders *folders, const char *pmu, MetricTable *ret, Error *error) {
    _cleanup_json_ json_t *entries = json_array();
    json_t *entry;
    size_t i;

    int r = read_entries(folders->built_in, folders->model, entries, error);
    if (r >= 0)
        r = inherit(folders, entries, error);
    if (r < 0)
        return r;

    *ret = (MetricTable){.model = xstrdup(folders->label)};
    json_array_foreach(entries, i, entry) {
        const char *name = entry_name(entry), *unit = field_text(entry, "Unit");

        if (!name || (unit && strcasecmp(unit, pmu) != 0))
            continue;
        if (field_text(entry, "MetricName"))
            add_metric(ret, entry, name);
        else
            add_event(ret, entry, name);
    }
    sort_by_name(ret->events, ret->n_events, sizeof(MetricEvent));
    sort_by_name(ret->metrics, ret->n_metrics, sizeof(Metric));
    return 0;
}

int metric_table_load(const char *folder, const char *cpuid, const char *pmu, MetricTable *ret,
                      Error *error) {
    _cleanup_(metric_folders_done) MetricFolders folders = {};

    int r = metric_folders_find(folder, cpuid, &folders, error);
    return r < 0 ? r : load(&folders, pmu, ret, error);
}

int metric_table_load_kernel(const char *set, MetricTable *ret, Error *error) {
    _cleanup_(metric_folders_done) MetricFolders folders = {
        .built_in = true,
        .arch = xstrdup("kernel"),
        .model = xasprintf("kernel/%s", set),
        .label = set,
    };

    return load(&folders, "", ret, error);
}

void metric_table_done(MetricTable *table) {
    for (size_t i = 0; i < table->n_events; i++) {
        free(table->events[i].name);
        free(table->events[i].terms);
    }
    for (size_t i = 0; i < table->n_metrics; i++) {
        free(table->metrics[i].name);
        free(table->metrics[i].formula);
        free(table->metrics[i].groups);
        free(table->metrics[i].unit);
    }
    free(table->events);
    free(table->metrics);
    free(table->model);
    *table = (MetricTable){};
}

const MetricEvent *metric_table_event(const MetricTable *table, const char *name) {
    return find_by_name(name, table->events, table->n_events, sizeof(MetricEvent));
}

const Metric *metric_table_metric(const MetricTable *table, const char *name) {
    return find_by_name(name, table->metrics, table->n_metrics, sizeof(Metric));
}

bool metric_in_group(const Metric *metric, const char *group) {
    for (const char *at = metric->groups; *at; at += strspn(at, "; ")) {
        size_t n = strcspn(at, "; ");

        if (n == strlen(group) && strncasecmp(at, group, n) == 0)
            return true;
        at += n;
    }
    return false;
}
