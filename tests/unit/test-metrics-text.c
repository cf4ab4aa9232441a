#include "common/text.h"
#include "daemon/metrics-text.h"
#include "tests/unit/unit.h"

static char *text_of_status(const char *json) {
    _cleanup_json_ json_t *status = json_loads(json, 0, nullptr);

    assert_non_null(status);
    return metrics_text(status);
}

static void test_values_of_each_kind(void **state) {
    _cleanup_free_ char *text = text_of_status(
        "{\"healthy\": false, \"cost\": {\"cpu_seconds\": 0.25}, \"recordings\": [{\"name\": \"a\","
        " \"state\": \"paused\", \"samples\": 123456789012345, \"newest\": null,"
        " \"oldest\": \"2001-09-09T01:46:40.500Z\"}],"
        " \"triggers\": [{\"name\": \"busy\", \"incidents\": 2}]}");

    assert_non_null(strstr(text, "gauge\ntacho_healthy 0\n"));
    assert_non_null(strstr(text, "counter\ntacho_cpu_seconds_total 0.25\n"));
    assert_non_null(strstr(text, "\ntacho_samples_total{recording=\"a\"} 123456789012345\n"));
    assert_non_null(strstr(text, "timestamp_seconds{recording=\"a\"} 1000000000.5\n"));
    assert_non_null(strstr(text, "\ntacho_recording_state{recording=\"a\",state=\"paused\"} 1\n"));
    assert_non_null(strstr(text, "\ntacho_incidents_total{trigger=\"busy\"} 2\n"));
    assert_null(strstr(text, "\ntacho_last_window_timestamp_seconds"));
}

static void test_names_from_a_metric_table_stay_text(void **state) {
    _cleanup_free_ char *text =
        text_of_status("{\"recordings\": [{\"name\": \"a\", \"state\": \"recording\","
                       " \"topdown\": {\"cpu\": {\"x\\\"} 1\\n\\\\\": 0.5}}}]}");

    assert_non_null(strstr(text, "\ntacho_topdown_ratio{recording=\"a\",pmu=\"cpu\","
                                 "category=\"x\\\"} 1\\n\\\\\"} 0.5\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_of_each_kind),
        cmocka_unit_test(test_names_from_a_metric_table_stay_text),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
