#include "common/alloc.h"
#include "common/strv.h"
#include "config/settings.h"
#include "tests/unit/unit.h"

static int parse(const char *text, Settings *ret, Error *error) {
    _cleanup_free_ char *copy = xstrdup(text);

    return settings_parse(copy, strlen(copy), "a.conf", ret, error);
}

static void test_files_as_people_save_them(void **state) {
    static const char *const variants[] = {
        "[Daemon]\nStateDirectory=/a b\nMaxUse=2G\n[Recording x]\nFrequency=1000\nLabels=a=1 b=2\n",
        "\xef\xbb\xbf[Daemon]\r\nStateDirectory=/a b\r\nMaxUse=2G\r\n[Recording x]\r\n"
        "Frequency=1000\r\nLabels=a=1 \\\r\n b=2",
        "[Daemon]\rStateDirectory=/a b/\rMaxUse=2048M\r[Recording x]\rFrequency=1kHz\r"
        "Labels=a=1,b=2\r",
        "\n ; note\n [ DAEMON ] \n\tstatedirectory = \"/a b\"\nMAXUSE\xc2\xa0= 2 gb # note\n\n"
        "[recording  x]\nfrequency=7\nLabel=a=0\n[Recording X]\nFrequency=1000 Hz\n"
        "Labels=a=1 \\\n# note\nb=2\n",
    };
    _cleanup_(settings_done) Settings clean = {};

    assert_int_equal(parse(variants[0], &clean, nullptr), 0);
    for (size_t i = 0; i < ELEMENTSOF(variants); i++) {
        _cleanup_(settings_done) Settings settings = {};

        assert_int_equal(parse(variants[i], &settings, nullptr), 0);
        assert_string_equal(settings.state_directory, "/a b");
        assert_int_equal(quota_bytes(settings.max_use, 100), 2 * GIB);
        assert_int_equal(settings.n_recordings, 1);
        assert_int_equal(settings.recordings->sampling.frequency, 1000);
        assert_true(recording_settings_compatible(settings.recordings, clean.recordings));
    }
}

static void test_long_line(void **state) {
    _cleanup_free_ char *text = xasprintf("#%100000s\n[Recording x]\nLabel=a=%060000d\n", "", 7);
    _cleanup_(settings_done) Settings settings = {};

    assert_int_equal(parse(text, &settings, nullptr), 0);
    assert_int_equal(strlen(settings.recordings->sampling.labels[0]), 60002);
}

static void test_empty_value_restores_the_default(void **state) {
    _cleanup_(settings_done) Settings settings = {};

    assert_int_equal(parse("[Recording x]\nEvent=a\nEvent=\nEvent=b\nWindow=5s\nWindow=\n"
                           "Compress=no\nCompress=\nFrequency=9\nFrequency=\nPeriod=5\nUnit=web\n"
                           "Label=role=own\n[Daemon]\nLabels=role=all site=north\n",
                           &settings, nullptr),
                     0);

    const Sampling *sampling = &settings.recordings->sampling;
    assert_int_equal(strv_length(sampling->events), 1);
    assert_int_equal(settings.recordings->window_time, NSEC_PER_MINUTE);
    assert_true(sampling->compress);
    assert_string_equal(sampling->unit, "web.service");
    assert_string_equal(sampling->labels[0], "role=own");
    assert_string_equal(sampling->labels[1], "site=north");
    assert_null(sampling->labels[2]);
}

static void test_errors_name_place_and_fix(void **state) {
    static const char *const cases[][2] = {
        {"[Deamon]", "a.conf:1: unknown section 'Deamon'; did you mean 'Daemon'?"},
        {"[Daemon]\r\n\r\nMaxUsage=1G", ":3: unknown setting 'MaxUsage'; did you mean 'MaxUse'?"},
        {"[Daemon]\nWindow=1s", ":2: Window= belongs in a [Recording] section"},
        {"Socket=/a", ":1: Socket= belongs in a [Daemon] section"},
        {"[Daemon]\nLabels=a=1 \\\nb=2\nSocket /a", ":4: 'Socket /a' is neither"},
        {"[Daemon]\nStateDirectory=here", "not an absolute path"},
        {"[Daemon]\nMaxUse=10", "would keep nothing"},
        {"[Daemon]\nCPUBudget=1", "not a percentage"},
        {"[Recording]", "needs a name"},
        {"[Recording ../x]", "needs a name"},
        {"[Recording Incidents]", "pick another"},
        {"[Recording x]\nStacks=fp", ":2: Stacks: 'fp' is unknown; choose auto, frame-pointers or"},
        {"[Recording x]\nKeepFor=0", "write infinity"},
        {"[Recording x]\nCGroup=/a/../b", "without '..'"},
        {"[Recording x]\nEvery=1h", ":1: [Recording x]: Every= and For= go together"},
        {"[Recording x]\nEvery=1s\nFor=2s", "shorter than Every="},
        {"[Recording x]\nFrequency=9\nPeriod=9", "not both"},
    };
    char utf16[] = "\xff\xfe[\0D\0";
    Settings settings;
    Error error;

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        assert_true(parse(cases[i][0], &settings, &error) < 0);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s", error.message);
    }

    assert_int_equal(settings_parse(utf16, sizeof(utf16) - 1, "a", &settings, &error), -EINVAL);
    assert_non_null(strstr(error.message, "save it as UTF-8"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_as_people_save_them),
        cmocka_unit_test(test_long_line),
        cmocka_unit_test(test_empty_value_restores_the_default),
        cmocka_unit_test(test_errors_name_place_and_fix),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
