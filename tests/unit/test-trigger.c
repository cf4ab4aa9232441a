#include "config/settings.h"
#include "daemon/incidents/rule.h"
#include "tests/unit/tree.h"
#include "tests/unit/unit.h"

#define SECONDS(n) ((uint64_t)(n) * NSEC_PER_SEC)

static int parse(const char *lines, Settings *ret, Error *error) {
    _cleanup_free_ char *text = xasprintf("[Recording always]\n[Trigger t]\n%s\n", lines);

    return settings_parse(text, strlen(text), "t.conf", ret, error);
}

static void refuse(const char *lines, const char *words) {
    Settings settings;
    Error error;

    assert_true(parse(lines, &settings, &error) < 0);
    if (!strstr(error.message, words))
        fail_msg("'%s' lacks '%s'", error.message, words);
}

static void test_settings(void **state) {
    _cleanup_(settings_done) Settings settings = {};

    assert_int_equal(parse("when = CPU-Usage>250.5 %\r\nUnit=db\nFor=10s", &settings, nullptr), 0);

    const TriggerSettings *trigger = settings_find_trigger(&settings, "T");
    assert_int_equal(trigger->when.symptom, SYMPTOM_CPU_USAGE);
    assert_float_equal(trigger->when.threshold, 2.505, 1e-6);
    assert_string_equal(trigger->sampling.unit, "db.service");
    assert_string_equal(trigger->recording, "always");
    assert_int_equal(trigger->before, SECONDS(120));
    assert_int_equal(settings_find_trigger(&settings, TRIGGER_MANUAL)->cooldown, 0);

    refuse("When=cpu > 5%", "choose request, cpu-usage");
    refuse("When=cpu-usage", "needs a threshold");
    refuse("When=cpu-usage > 0.9", "not a percentage");
    refuse("When=cpu-usage >= 9%", "only comparison");
    refuse("When=cpu-usage > 150%", "never exceeds");
    refuse("When=oom-kill > 1%", "no threshold");
    refuse("When=oom-kill\nFor=1s", "leave out For=");
    refuse("When=cpu-throttling > 1%", "Unit= or CGroup=");
    refuse("Unit=db", "say what to watch");
    refuse("Recording=allways", "did you mean 'always'");
    refuse("Before=2h", "longer than 1h");
    refuse("MaxPerDay=0", "from 1 to");
    refuse("Before=10min\n[Recording always]\nKeepFor=5min", "KeepFor=");
}

/* Feeds a share of so many tenths each second, and marks those that fire. */
static void expect_firing(uint64_t hold, const char *tenths, const char *expected) {
    TriggerSettings trigger = {.when = {SYMPTOM_CPU_USAGE, 0.5}, .hold = hold};
    GaugeReading reading = {SECONDS(1000), 77777, 88888};
    char fired[64] = "";
    Rule rule = {};

    assert_false(rule_feed(&rule, &trigger, reading));
    for (size_t i = 0; tenths[i]; i++) {
        reading.time += NSEC_PER_SEC;
        reading.amount += tenths[i] - '0';
        reading.whole += 10;
        fired[i] = rule_feed(&rule, &trigger, reading) ? '!' : '.';
    }
    assert_string_equal(fired, expected);
    assert_int_equal(rule.n_values, MIN(strlen(tenths), RULE_VALUES_MAX));
    assert_int_equal(rule.values[rule.n_values - 1].time, reading.time);
}

static void test_holding(void **state) {
    expect_firing(0, "05690", "..!!.");
    expect_firing(SECONDS(3), "99099599909999999990", "........!...!..!..!.");
}

static void test_totals_that_stall_or_step_back(void **state) {
    TriggerSettings trigger = {.when = {SYMPTOM_CPU_THROTTLING, 0}};
    Rule rule = {};

    rule_feed(&rule, &trigger, (GaugeReading){1, 50, 100});
    assert_false(rule_feed(&rule, &trigger, (GaugeReading){2, 50, 100}));
    assert_false(rule_feed(&rule, &trigger, (GaugeReading){3, 49, 110}));
    assert_true(rule_feed(&rule, &trigger, (GaugeReading){4, 50, 120}));
}

static void test_a_flapping_trigger_is_bounded(void **state) {
    TriggerSettings trigger = {.cooldown = 15 * NSEC_PER_MINUTE, .max_per_day = 5};
    uint64_t fired[32], start = 20000 * NSEC_PER_DAY;
    size_t n = 0;

    for (uint64_t now = start; now < start + 3 * NSEC_PER_DAY; now += NSEC_PER_MINUTE)
        if (rule_delay(&trigger, fired, n, now).span == 0 && n < ELEMENTSOF(fired))
            fired[n++] = now;

    assert_int_equal(n, 15);
    for (size_t i = 0; i < n; i++)
        assert_int_equal(fired[i], start + i / 5 * NSEC_PER_DAY + i % 5 * trigger.cooldown);
    assert_string_equal(rule_delay(&trigger, fired, 4, fired[3]).setting, "Cooldown");
    assert_string_equal(rule_delay(&trigger, fired, 5, fired[4]).setting, "MaxPerDay");

    /* A clock that was a year ahead does not silence the trigger for a year. */
    assert_int_equal(rule_delay(&trigger, fired, n, start - 365 * NSEC_PER_DAY).span, 0);
}

static GaugeReading read_host(Symptom symptom) {
    _cleanup_(gauge_close) Gauge gauge = GAUGE_INIT;
    GaugeReading reading = {};

    assert_int_equal(gauge_open(&gauge, symptom, -1, 0, nullptr), 0);
    assert_int_equal(gauge_read(&gauge, &reading, nullptr), 0);
    return reading;
}

static void test_gauges(void **state) {
    Gauge gauge = GAUGE_INIT;
    Error error;

    tree_put("/proc", "stat", "cpu  1 2 4 1000 2000 8 16 32 64 128\ncpu0 9 9 9 9 9 9 9 9 9 9");
    tree_put("/proc", "vmstat", "nr_oom_kill 9\noom_kill 3");
    assert_int_equal(read_host(SYMPTOM_CPU_USAGE).amount, 63);
    assert_int_equal(read_host(SYMPTOM_CPU_USAGE).whole, 3063);
    assert_int_equal(read_host(SYMPTOM_OOM_KILL).amount, 3);

    assert_int_equal(gauge_open(&gauge, SYMPTOM_IO_PRESSURE, -1, 0.1, &error), -ENOENT);
    assert_non_null(strstr(error.message, "psi=1"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_settings),
        cmocka_unit_test(test_holding),
        cmocka_unit_test(test_totals_that_stall_or_step_back),
        cmocka_unit_test(test_a_flapping_trigger_is_bounded),
        tree_test(test_gauges),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
