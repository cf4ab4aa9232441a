#include "config/sampling.h"

#include <ctype.h>
#include <limits.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/text.h"
#include "config/value.h"

#define SEPARATORS ", \t"

static int list_add(char ***list, const char *value, Error *error) {
    if (!*value)
        strv_free(TAKE_PTR(*list));
    else if (strv_length(*list) >= SAMPLING_LIST_MAX)
        return error_set(error, -E2BIG, "at most %d may be given", SAMPLING_LIST_MAX);
    else
        strv_append(list, value);
    return 0;
}

/* An empty value is passed on, since it clears the list. */
static int parse_words(Sampling *sampling, const char *value,
                       int (*parse)(Sampling *sampling, const char *word, Error *error),
                       Error *error) {
    _cleanup_free_ char *copy = xstrdup(value);
    char *rest, *word = strtok_r(copy, SEPARATORS, &rest);
    int r;

    do
        r = parse(sampling, word ?: value, error);
    while (r >= 0 && (word = strtok_r(nullptr, SEPARATORS, &rest)));
    return r;
}

static int parse_event(Sampling *sampling, const char *value, Error *error) {
    return list_add(&sampling->events, value, error);
}

static int parse_frequency(Sampling *sampling, const char *value, Error *error) {
    const char *unit = value;
    uint64_t hertz = 0;
    Decimal number;

    if (*value && decimal_scan(&unit, &number) >= 0) {
        bool kilo = tolower((unsigned char)*unit) == 'k';

        if ((!unit[kilo] || strcasecmp(unit + kilo, "Hz") == 0) && (kilo || !number.billionths))
            decimal_scale(number, kilo ? 1000 : 1, &hertz);
    }
    if (*value && (hertz == 0 || hertz > SAMPLING_FREQUENCY_MAX))
        return error_set(error, -EINVAL,
                         "'%.100s' is not a frequency; give whole hertz from 1 to %d", value,
                         SAMPLING_FREQUENCY_MAX);

    sampling->frequency = hertz;
    return 0;
}

static int parse_period(Sampling *sampling, const char *value, Error *error) {
    uint64_t period = 0;

    if (*value && (number_parse_u64(value, 0, &period) < 0 || period == 0 || period > INT64_MAX))
        return error_set(error, -EINVAL,
                         "'%.100s' is not a period; give the events between samples, like 1000000",
                         value);

    sampling->period = period;
    return 0;
}

static int parse_pid(Sampling *sampling, const char *value, Error *error) {
    int pid;

    if (!*value) {
        free(TAKE_PTR(sampling->pids));
        sampling->n_pids = 0;
        return 0;
    }
    if (number_parse_int(value, &pid) < 0 || pid <= 0)
        return error_set(error, -EINVAL, "'%.100s' is not a process id; give numbers like 812,977",
                         value);

    for (size_t i = 0; i < sampling->n_pids; i++)
        if (sampling->pids[i] == pid)
            return 0;
    if (sampling->n_pids >= SAMPLING_PIDS_MAX)
        return error_set(error, -E2BIG, "at most %d processes may be given; name their cgroup",
                         SAMPLING_PIDS_MAX);

    *ARRAY_APPEND(sampling->pids, sampling->n_pids) = pid;
    return 0;
}

static int parse_pids(Sampling *sampling, const char *value, Error *error) {
    return parse_words(sampling, value, parse_pid, error);
}

static int parse_cpus(Sampling *sampling, const char *value, Error *error) {
    int r = cpuset_parse(value, &sampling->cpus);

    if (r < 0)
        return error_set(error, r, "'%.100s' is not a list of CPUs below %d; write it like 0-3,8",
                         value, CPUS_MAX);
    return 0;
}

/* People give the path as /proc/PID/cgroup, perf or their shell's completion spells it. */
static int parse_cgroup(Sampling *sampling, const char *value, Error *error) {
    _cleanup_free_ char *copy = xstrdup(startswith(value, "/sys/fs/cgroup/unified/")
                                            ?: startswith(value, "/sys/fs/cgroup/")
                                            ?: value);
    _cleanup_(buffer_done) Buffer path = {};
    char *rest;

    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(nullptr, "/", &rest)) {
        if (streq(name, ".."))
            return error_set(error, -EINVAL, "write the cgroup '%.100s' without '..'", value);
        if (!streq(name, "."))
            buffer_printf(&path, "/%s", name);
    }

    value_replace(&sampling->cgroup, path.size > 0 ? (const char *)path.data : *value ? "/" : "");
    return 0;
}

static int parse_unit(Sampling *sampling, const char *value, Error *error) {
    static const char *const suffixes[] = {".service", ".slice", ".scope",
                                           ".socket",  ".mount", ".swap"};
    bool complete = !*value;

    if (strpbrk(value, "/ \t") || strlen(value) > NAME_MAX)
        return error_set(error, -EINVAL, "'%.100s' is not one unit's name, like nginx.service",
                         value);

    for (size_t i = 0; i < ELEMENTSOF(suffixes); i++)
        complete |= endswith(value, suffixes[i]);

    _cleanup_free_ char *name = xasprintf("%s%s", value, complete ? "" : ".service");
    value_replace(&sampling->unit, name);
    return 0;
}

static int parse_stacks(Sampling *sampling, const char *value, Error *error) {
    static const char *const names[] = {"auto", "frame-pointers", "none", nullptr};

    int r = *value ? value_parse_choice(value, names, error) : STACKS_AUTO;
    if (r >= 0)
        sampling->stacks = r;
    return r;
}

static int parse_unwinder(Sampling *sampling, const char *value, Error *error) {
    static const char *const names[] = {"auto", "copy", "bpf", nullptr};

    int r = *value ? value_parse_choice(value, names, error) : UNWINDER_AUTO;
    if (r >= 0)
        sampling->unwinder = r;
    return r;
}

static int parse_off_cpu(Sampling *sampling, const char *value, Error *error) {
    return value_parse_bool(*value ? value : "no", &sampling->off_cpu, error);
}

static int parse_topdown(Sampling *sampling, const char *value, Error *error) {
    static const char *const names[] = {"off", "auto", "kernel-events", "json-metrics", nullptr};
    bool wanted = false;
    int r;

    if (!*value || value_parse_bool(value, &wanted, nullptr) >= 0)
        r = wanted ? TOPDOWN_AUTO : TOPDOWN_OFF;
    else
        r = value_parse_choice(value, names, error);
    if (r >= 0)
        sampling->topdown = r;
    return r;
}

static int parse_metric(Sampling *sampling, const char *value, Error *error) {
    return strv_contains(sampling->metrics, value) ? 0 : list_add(&sampling->metrics, value, error);
}

static int parse_metrics(Sampling *sampling, const char *value, Error *error) {
    return parse_words(sampling, value, parse_metric, error);
}

static int parse_metric_tables(Sampling *sampling, const char *value, Error *error) {
    value_replace(&sampling->metric_tables, value);
    return 0;
}

/* The entry with the same key as `label`, or nullptr. */
static char **label_find(char **labels, const char *label) {
    STRV_FOREACH(other, labels)
        if (strncmp(*other, label, strcspn(label, "=") + 1) == 0)
            return other;
    return nullptr;
}

static int parse_label(Sampling *sampling, const char *value, Error *error) {
    size_t n = 0;

    while (isalnum((unsigned char)value[n]) || (value[n] && strchr("_-./", value[n])))
        n++;
    if (*value && (n == 0 || value[n] != '='))
        return error_set(error, -EINVAL,
                         "'%.100s' is not KEY=VALUE with a key of letters, digits and _-./", value);

    char **earlier = *value ? label_find(sampling->labels, value) : nullptr;
    if (!earlier)
        return list_add(&sampling->labels, value, error);
    value_replace(earlier, value);
    return 0;
}

static int parse_labels(Sampling *sampling, const char *value, Error *error) {
    return parse_words(sampling, value, parse_label, error);
}

static int parse_compress(Sampling *sampling, const char *value, Error *error) {
    return value_parse_bool(*value ? value : "no", &sampling->compress, error);
}

const SamplingSetting sampling_settings[] = {
    {"Event", "event", 'e', "EVENT", nullptr,
     "In perf's syntax; repeatable (cycles, else cpu-clock)", parse_event},
    {"Frequency", "frequency", 'F', "HZ", nullptr, "Samples a second on each busy CPU (997)",
     parse_frequency},
    {"Period", "period", 'c', "EVENTS", nullptr, "A sample every so many events instead",
     parse_period},
    {"PID", "pid", 'p', "PID,...", nullptr, "Only these processes and their new children",
     parse_pids},
    {"CPUs", "cpu", 'C', "CPUS", nullptr, "Only these CPUs, like 0-3,8", parse_cpus},
    {"CGroup", "cgroup", 'G', "PATH", nullptr, "Only this cgroup and those below it", parse_cgroup},
    {"Unit", "unit", 0, "NAME", nullptr, "Only this systemd unit, across its restarts", parse_unit},
    {"Stacks", "stacks", 0, "MODE", nullptr, "auto (the default), frame-pointers or none",
     parse_stacks},
    {"Stacks", nullptr, 'g', nullptr, "auto", "The same as --stacks auto", parse_stacks},
    {"Unwinder", "unwinder", 0, "KIND", nullptr, "Where auto gets its stacks: auto, bpf or copy",
     parse_unwinder},
    {"OffCPU", "off-cpu", 0, nullptr, "yes", "Also where threads wait", parse_off_cpu},
    {"Topdown", "topdown", 0, "HOW", "auto",
     "Count pipeline slots: auto, kernel-events, json-metrics", parse_topdown},
    {"Metric", "metric", 'M', "NAME,...", nullptr, "Also count these metrics or groups",
     parse_metrics},
    {"MetricTables", "metric-tables", 0, "DIR", nullptr,
     "A pmu-events folder in place of the built-in tables", parse_metric_tables},
    {"Label", "label", 0, "KEY=VALUE", nullptr, "Store this in the file; repeatable", parse_label},
    {"Labels", nullptr, 0, nullptr, nullptr, nullptr, parse_labels},
    {"Compress", "compress", 'z', nullptr, "yes",
     "Compress with zstd, which only perf and tacho read", parse_compress},
    {},
};

int sampling_set(Sampling *sampling, const char *key, const char *value, Error *error) {
    Suggestion suggestion = {.typed = key};

    if (strlen(value) > SAMPLING_VALUE_MAX)
        return error_set(error, -E2BIG, "the value is longer than %d bytes", SAMPLING_VALUE_MAX);

    for (const SamplingSetting *setting = sampling_settings; setting->key; setting++) {
        if (strcasecmp(key, setting->key) == 0) {
            _cleanup_free_ char *copy = xstrdup(value);
            int r = setting->parse(sampling, text_strip(copy), error);

            return MIN(r, 0);
        }
        suggestion_consider(&suggestion, setting->key);
    }
    return suggestion_refuse(&suggestion, "setting", error);
}

void sampling_inherit_labels(Sampling *sampling, char *const *labels) {
    STRV_FOREACH(label, labels)
        if (!label_find(sampling->labels, *label))
            strv_append(&sampling->labels, *label);
}

int sampling_check(const Sampling *sampling, Error *error) {
    if (sampling->frequency > 0 && sampling->period > 0)
        return error_set(error, -EINVAL, "give a frequency or a period, not both");
    if ((sampling->n_pids > 0) + !!sampling->cgroup + !!sampling->unit > 1)
        return error_set(error, -EINVAL, "give only one of process ids, a cgroup and a unit");
    if (sampling->unwinder != UNWINDER_AUTO && sampling->stacks != STACKS_AUTO)
        return error_set(error, -EINVAL, "an unwinder can be chosen only when stacks are 'auto'");
    return 0;
}

static char *text_copy(const char *text) {
    return text ? xstrdup(text) : nullptr;
}

static char **list_copy(char *const *list) {
    return list ? strv_copy(list) : nullptr;
}

void sampling_copy(Sampling *to, const Sampling *from) {
    *to = *from;
    to->events = list_copy(from->events);
    to->cgroup = text_copy(from->cgroup);
    to->unit = text_copy(from->unit);
    to->metric_tables = text_copy(from->metric_tables);
    to->metrics = list_copy(from->metrics);
    to->labels = list_copy(from->labels);

    to->pids = nullptr;
    to->n_pids = 0;
    for (size_t i = 0; i < from->n_pids; i++)
        *ARRAY_APPEND(to->pids, to->n_pids) = from->pids[i];
}

bool sampling_equal(const Sampling *a, const Sampling *b) {
    return strv_equal(a->events, b->events) && a->frequency == b->frequency &&
           a->period == b->period && a->n_pids == b->n_pids &&
           (a->n_pids == 0 || memcmp(a->pids, b->pids, a->n_pids * sizeof(pid_t)) == 0) &&
           cpuset_equal(&a->cpus, &b->cpus) && streq(a->cgroup ?: "", b->cgroup ?: "") &&
           streq(a->unit ?: "", b->unit ?: "") && a->stacks == b->stacks &&
           a->unwinder == b->unwinder && a->off_cpu == b->off_cpu && a->topdown == b->topdown &&
           streq(a->metric_tables ?: "", b->metric_tables ?: "") &&
           strv_equal(a->metrics, b->metrics) && strv_equal(a->labels, b->labels) &&
           a->compress == b->compress;
}

void sampling_done(Sampling *sampling) {
    strv_free(sampling->events);
    free(sampling->pids);
    free(sampling->cgroup);
    free(sampling->unit);
    free(sampling->metric_tables);
    strv_free(sampling->metrics);
    strv_free(sampling->labels);
    *sampling = (Sampling){};
}
