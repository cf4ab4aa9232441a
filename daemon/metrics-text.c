#include "daemon/metrics-text.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/timespan.h"

/* A counter if its name ends in "_total", else a gauge. */
typedef struct Metric {
    const char *name;
    const char
        *part; /* of the status: an object, or a list of objects with names; nullptr: the top */
    const char *key;
    const char *help;
} Metric;

static const Metric metrics[] = {
    {"healthy", nullptr, "healthy", "Whether the store and every recording and trigger work."},
    {"start_timestamp_seconds", nullptr, "started", "When the daemon started."},
    {"cpu_seconds_total", "cost", "cpu_seconds",
     "CPU time of the daemon, its children and its BPF programs."},
    {"resident_memory_bytes", "cost", "memory", "Resident memory of the daemon."},
    {"sampling_rate_ratio", "cost", "rate_factor",
     "The share of the configured rates that CPUBudget= allows."},
    {"store_size_bytes", "store", "size", "Disk space that the store takes."},
    {"store_limit_bytes", "store", "max_use", "MaxUse= in bytes."},
    {"store_free_bytes", "store", "free", "Free space on the store's file system."},
    {"samples_total", "recordings", "samples", "Samples recorded."},
    {"lost_samples_total", "recordings", "lost", "Samples lost."},
    {"throttles_total", "recordings", "throttled", "Times that the kernel throttled sampling."},
    {"stacks_total", "recordings", "stacks", "User stacks unwound."},
    {"whole_stacks_total", "recordings", "whole_stacks",
     "User stacks that reach their thread's entry point."},
    {"windows", "recordings", "windows", "Finished windows in the store."},
    {"windows_size_bytes", "recordings", "size", "Disk space that the recording takes."},
    {"oldest_window_timestamp_seconds", "recordings", "oldest", "The start of the oldest window."},
    {"last_window_timestamp_seconds", "recordings", "newest",
     "The end of the newest finished window."},
    {"incidents_total", "triggers", "incidents", "Incidents that the trigger has fired."},
};

static void put_heading(Buffer *text, const char *name, const char *help) {
    buffer_printf(text, "# HELP tacho_%s %s\n# TYPE tacho_%s %s\n", name, help, name,
                  endswith(name, "_total") ? "counter" : "gauge");
}

/* `labels` are names and values in turn, up to a nullptr. */
static void put_sample(Buffer *text, const char *name, const char *const *labels, double value) {
    buffer_printf(text, "tacho_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        buffer_printf(text, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        for (const char *c = labels[i + 1]; *c; c++) {
            if (strchr("\\\"\n", *c))
                buffer_put_u8(text, '\\');
            buffer_put_u8(text, *c == '\n' ? 'n' : *c);
        }
        buffer_printf(text, "\"%s", labels[i + 2] ? "" : "}");
    }
    buffer_printf(text, " %.15g\n", value);
}

/* The only strings among the values are times. */
static void put_value(Buffer *text, const char *name, const char *const *labels,
                      const json_t *value) {
    uint64_t wall;
    Error error;

    if (json_is_number(value))
        put_sample(text, name, labels, json_number_value(value));
    else if (json_is_boolean(value))
        put_sample(text, name, labels, json_is_true(value));
    else if (json_is_string(value) &&
             timestamp_parse(json_string_value(value), clock_wall(), &wall, &error) >= 0)
        put_sample(text, name, labels, (double)wall / NSEC_PER_SEC);
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void put_metric(Buffer *text, const Metric *metric, const json_t *status) {
    const json_t *part = metric->part ? json_object_get(status, metric->part) : status, *item;
    const char *label = metric->part && streq(metric->part, "triggers") ? "trigger" : "recording";
    size_t i;

    put_heading(text, metric->name, metric->help);
    put_value(text, metric->name, (const char *[]){nullptr}, json_object_get(part, metric->key));
    json_array_foreach(part, i, item)
        put_value(text, metric->name, (const char *[]){label, text_at(item, "name"), nullptr},
                  json_object_get(item, metric->key));
}

static void put_states(Buffer *text, const json_t *recordings) {
    const json_t *recording;
    size_t i;

    put_heading(text, "recording_state", "1, for the state that the recording is in.");
    json_array_foreach(recordings, i, recording)
        put_sample(text, "recording_state",
                   (const char *[]){"recording", text_at(recording, "name"), "state",
                                    text_at(recording, "state"), nullptr},
                   1);
}

static void put_topdown(Buffer *text, const json_t *recordings) {
    const char *pmu, *category;
    json_t *recording, *shares, *share;
    size_t i;

    put_heading(text, "topdown_ratio", "Share of the pipeline's slots, in the latest reading.");
    json_array_foreach(recordings, i, recording)
        json_object_foreach(json_object_get(recording, "topdown"), pmu, shares)
            json_object_foreach(shares, category, share)
                put_value(text, "topdown_ratio",
                          (const char *[]){"recording", text_at(recording, "name"), "pmu", pmu,
                                           "category", category, nullptr},
                          share);
}

char *metrics_text(const json_t *status) {
    const json_t *recordings = json_object_get(status, "recordings");
    Buffer text = {};

    for (size_t i = 0; i < ELEMENTSOF(metrics); i++)
        put_metric(&text, &metrics[i], status);
    put_states(&text, recordings);
    put_topdown(&text, recordings);
    return buffer_take_string(&text);
}
