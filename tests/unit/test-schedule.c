#include <stdio.h>

#include "daemon/schedule.h"
#include "tests/unit/unit.h"

static const RecordingSettings hourly = {
    .name = (char *)"detail",
    .every = NSEC_PER_HOUR,
    .duration = 30 * NSEC_PER_SEC,
    .jitter = 5 * NSEC_PER_MINUTE,
};

static void test_turns_keep_their_place_in_the_hour(void **state) {
    uint64_t now = 20000 * NSEC_PER_DAY - NSEC_PER_MINUTE, delay = 0;

    for (int turn = 0; turn < 100; turn++) {
        ScheduleSlot slot = schedule_at(&hourly, "host", now);

        assert_false(slot.active);
        now += slot.changes_in;
        assert_false(schedule_at(&hourly, "host", now - 1).active);
        delay = delay ?: now % NSEC_PER_HOUR;
        assert_int_equal(now % NSEC_PER_HOUR, delay);

        slot = schedule_at(&hourly, "host", now);
        assert_true(slot.active);
        assert_int_equal(slot.changes_in, hourly.duration);
        now += slot.changes_in;
    }
}

static void test_jitter_spreads_a_fleet(void **state) {
    unsigned by_minute[60] = {};
    char host[16];

    for (int i = 0; i < 1000; i++) {
        snprintf(host, sizeof(host), "web-%d", i);
        by_minute[schedule_at(&hourly, host, 0).changes_in / NSEC_PER_MINUTE]++;
    }
    for (int minute = 0; minute < 60; minute++)
        assert_in_range(by_minute[minute], minute < 5 ? 150 : 0, minute < 5 ? 250 : 0);
}

static void test_back_off_doubles_up_to_a_limit(void **state) {
    assert_int_equal(schedule_back_off(1), NSEC_PER_SEC);
    assert_int_equal(schedule_back_off(4), 8 * NSEC_PER_SEC);
    assert_int_equal(schedule_back_off(1000), 5 * NSEC_PER_MINUTE);
}

/* Where the factor comes to rest for a daemon that costs `fixed`, plus `full` at the full rate. */
static double settle(double factor, double fixed, double full) {
    for (int i = 0; i < 20; i++)
        factor = budget_next_factor(factor, fixed + full * factor, 1);
    assert_float_equal(budget_next_factor(factor, fixed + full * factor, 1), factor, 0);
    return factor;
}

static void test_budget_settles(void **state) {
    double loaded = settle(1, 0.2, 5);

    assert_in_range(100 * (0.2 + 5 * loaded), 60, 100);
    assert_float_equal(settle(loaded, 0, 0), 1, 0);
    assert_float_equal(settle(1, 0.2, 0.7), 1, 0);
    assert_float_equal(settle(1, 2, 1), BUDGET_FACTOR_MIN, 0);
}

static void test_bursts_are_paid_back_and_steady_excess_is_not(void **state) {
    const uint64_t period = 5 * NSEC_PER_SEC;
    uint64_t debt = 0;

    for (int i = 0; i < 100; i++) {
        debt = budget_next_debt(debt, period, i % 10 < 3 ? 0.5 : 0.125, 0.25);
        assert_in_range(debt, 0, 3 * period);
    }
    assert_int_equal(debt, 0);

    for (uint64_t i = 1; i < 20; i++) {
        debt = budget_next_debt(debt, period, 0.5, 0.25);
        assert_int_equal(debt, MIN(i * period, BUDGET_DEBT_MAX));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_turns_keep_their_place_in_the_hour),
        cmocka_unit_test(test_jitter_spreads_a_fleet),
        cmocka_unit_test(test_back_off_doubles_up_to_a_limit),
        cmocka_unit_test(test_budget_settles),
        cmocka_unit_test(test_bursts_are_paid_back_and_steady_excess_is_not),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
