#pragma once

/* Runs a meter on the fake kernel, and reads its notes back as `tacho topdown` does. */

#include <math.h>

#include "analysis/topdown.h"
#include "collectors/topdown/topdown-meter.h"
#include "common/text.h"
#include "tests/unit/fake-pmu.h"
#include "tests/unit/unit.h"

#define ASSERT_OK(call)                                                                            \
    do {                                                                                           \
        Error error;                                                                               \
        if ((call) < 0)                                                                            \
            fail_msg("%s", error.message);                                                         \
    } while (0)

static inline TopdownMeter *run_start(const Sampling *sampling, Buffer *notes) {
    TopdownMeter *meter = nullptr;

    ASSERT_OK(topdown_meter_new(sampling ?: &(Sampling){}, nullptr, 0, &meter, &error));
    topdown_meter_wait(meter, nullptr);
    topdown_meter_put_plan(meter, notes);
    return meter;
}

static inline void run_second(TopdownMeter *meter, Buffer *notes) {
    fake.now += NSEC_PER_SEC;
    topdown_meter_put_reading(meter, fake.now, true, notes);
    topdown_meter_wait(meter, nullptr);
}

static inline json_t *run_summarise(const Buffer *notes, TopdownOptions options) {
    _cleanup_(topdown_summary_freep) TopdownSummary *summary = topdown_summary_new(&options);

    ASSERT_OK(topdown_summary_add(summary, &(PerfHeader){}, notes, &error));
    _cleanup_json_ json_t *json = topdown_summary_to_json(summary);
    return json_incref(json_object_get(json, "pmus"));
}

static inline json_t *run_once(const Sampling *sampling) {
    _cleanup_(buffer_done) Buffer notes = {};
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = run_start(sampling, &notes);

    run_second(meter, &notes);
    return run_summarise(&notes, (TopdownOptions){});
}

/* Follows a path such as "0/shares/retiring". */
static inline json_t *json_at(json_t *json, const char *path) {
    _cleanup_free_ char *copy = xstrdup(path);

    for (char *rest = copy, *key; (key = strsep(&rest, "/"));)
        json = json_is_array(json) ? json_array_get(json, strtoul(key, nullptr, 10))
                                   : json_object_get(json, key);
    return json;
}

static inline void assert_text_at(json_t *json, const char *path, const char *part) {
    const char *text = json_string_value(json_at(json, path)) ?: "nothing";

    if (!strstr(text, part))
        fail_msg("%s is '%s', which lacks '%s'", path, text, part);
}

static inline void assert_percent_at(json_t *json, const char *path, double percent) {
    json_t *share = json_at(json, path);

    if (!json_is_number(share) || fabs(100 * json_number_value(share) - percent) > 0.011)
        fail_msg("%s is not %.2f%% in %s", path, percent, json_dumps(json, JSON_COMPACT));
}

static inline void assert_level_1(json_t *json, const char *path, double frontend, double bad,
                                  double backend, double retiring) {
    json_t *shares = json_at(json_at(json, path), "shares");

    if (json_object_size(shares) == 0)
        fail_msg("no shares in %s", json_dumps(json, JSON_COMPACT));
    assert_percent_at(shares, "frontend_bound", frontend);
    assert_percent_at(shares, "bad_speculation", bad);
    assert_percent_at(shares, "backend_bound", backend);
    assert_percent_at(shares, "retiring", retiring);
}
