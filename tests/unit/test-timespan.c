#include "common/clock.h"
#include "common/size.h"
#include "common/timespan.h"
#include "tests/unit/unit.h"

/* 2027-01-31T12:00:00Z */
#define NOON (UINT64_C(1801396800) * NSEC_PER_SEC)

static void test_spans(void **state) {
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {
        {"500ms", 500},
        {"1.5s", 1500},
        {"1h 30min", 5400000},
        {"1h30m", 5400000},
        {" 2 Minutes ", 120000},
        {"10", 10000},
        {".25", 250},
        {"1D", 86400000},
        {"2000\u00b5s", 2},
        {"0.5w", 302400000},
        {"0", 0},
    };
    static const char *const bad[] = {
        "",
        "s",
        "-1s",
        "1,5s",
        "1.s",
        "1h 30",
        "5M",
        "1e3",
        "1.2.3",
        "101y",
        "18446744073709551616",
    };
    uint64_t span;

    for (size_t i = 0; i < ELEMENTSOF(good); i++) {
        assert_int_equal(timespan_parse(good[i].text, &span, nullptr), 0);
        assert_int_equal(span, good[i].ms * NSEC_PER_MSEC);
    }
    for (size_t i = 0; i < ELEMENTSOF(bad); i++)
        assert_true(timespan_parse(bad[i], &span, nullptr) < 0);
}

static void test_formatted_span_reads_back_nearly(void **state) {
    char text[TIME_TEXT_MAX];
    uint64_t seed = 1, back;

    assert_string_equal(timespan_format(90 * NSEC_PER_MINUTE, text), "1h 30min");
    assert_string_equal(timespan_format(1500 * NSEC_PER_MSEC, text), "1.5s");

    for (int i = 0; i < 5000; i++) {
        uint64_t span = random_next(&seed) >> (3 + i % 61);

        assert_int_equal(timespan_parse(timespan_format(span, text), &back, nullptr), 0);
        assert_in_range(back, span - span / 24, span + span / 1000);
    }
}

static void assert_time(const char *typed, const char *expected) {
    char text[TIME_TEXT_MAX];
    uint64_t wall;
    Error error;

    int r = timestamp_parse(typed, NOON, &wall, &error);
    const char *result = r < 0 ? error.message : timestamp_format(wall, text);
    if (!strstr(result, expected))
        fail_msg("%s: %s", typed, result);
}

static void test_times(void **state) {
    static const char *const spellings[] = {
        "03:12",
        "3:12:00",
        "today 03:12",
        "2027-01-31 03:12",
        " 2027/1/31  03:12:00 ",
        "31 Jan 2027 03:12",
        "January 31, 2027 03:12",
        "Sun 2027-01-31 02:12:00 UTC",
        "2027-01-31T02:12:00Z",
        "2027-01-31t02:12:00.000z",
        "2027-01-30T21:12:00-05:00",
        "2027-01-31 07:42 +0530",
        "20270131T021200.000Z",
        "Jan 31 03:12:00",
        "Sun, 31 Jan 2027 02:12:00 +0000",
        "9h 48min",
        "-588min",
        "9.8 hours ago",
        "9.8 Hours Ago",
        "@1801361520",
    };

    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    for (size_t i = 0; i < ELEMENTSOF(spellings); i++)
        assert_time(spellings[i], "2027-01-31T02:12:00.000Z");

    assert_time("now", "2027-01-31T12:00:00.000Z");
    assert_time("23:50", "2027-01-30T22:50:00.000Z");
    assert_time("Dec 31 12:00", "2026-12-31T11:00:00.000Z");
    assert_time("yesterday", "2027-01-29T23:00:00.000Z");
    assert_time("2026-07-01 12:00:00.25", "2026-07-01T10:00:00.250Z");

    assert_time("2026-10-25 02:30", "happens twice");
    assert_time("2026-03-29 02:30", "does not exist");
    assert_time("2026-02-30", "does not exist");
    assert_time("01/02/2027", "is not a time");
    assert_time("01/02/27", "put the year first");
    assert_time("03:12 pm", "is not a time");
    assert_time("5M", "ambiguous");
    assert_time("99y", "before 1970");
    assert_time("1801361520", "as @1801361520");
}

static void assert_end(const char *since, const char *until, const char *expected) {
    uint64_t since_wall, until_wall;
    char text[TIME_TEXT_MAX];
    Error error;

    int r = timestamp_parse_range(since, until, NOON, &since_wall, &until_wall, &error);
    const char *result = r < 0 ? error.message : timestamp_format(until_wall, text);
    if (!strstr(result, expected))
        fail_msg("%s to %s: %s", since, until, result);
}

static void test_a_span_can_still_be_going_on(void **state) {
    setenv("TZ", "UTC", true);
    assert_end("11:58", "12:03", "2027-01-31T12:03");
    assert_end("5min", "12:03", "2027-01-31T12:03");
    assert_end("23:50", "00:10", "2027-01-31T00:10");
    assert_end("11:58", "11:50", "not before its end");
    assert_end("11:58", "yesterday 12:03", "not before its end");
    assert_end("1h", "23h", "not before its end");
}

static void test_sizes(void **state) {
    char text[SIZE_TEXT_MAX];
    uint64_t size;

    assert_int_equal(size_parse("1.5G", &size, nullptr), 0);
    assert_int_equal(size, 1536 * MIB);
    assert_string_equal(size_format(size, text), "1.5G");
    assert_int_equal(size_parse("512 kib", &size, nullptr), 0);
    assert_int_equal(size, 512 * KIB);
    assert_int_equal(size_parse("16E", &size, nullptr), -ERANGE);
    assert_int_equal(size_parse("1,5G", &size, nullptr), -EINVAL);
    assert_string_equal(size_format(UINT64_MAX, text), "16.0E");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spans), cmocka_unit_test(test_formatted_span_reads_back_nearly),
        cmocka_unit_test(test_times), cmocka_unit_test(test_a_span_can_still_be_going_on),
        cmocka_unit_test(test_sizes),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
