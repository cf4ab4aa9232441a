/* The choice of a mechanism and the life of its counters, on made-up hosts. */

#include <sys/resource.h>

#include "collectors/topdown/topdown-choice.h"
#include "common/perfdata/notes.h"
#include "tests/unit/topdown-run.h"

/* Six slots a cycle: 10% frontend, 5% bad speculation, 50% backend, 25% retiring, 10% SMT. */
static const FakeRate zen4_rates[] = {
    {0x76, 3000000000},   {0x1000001a0, 1800000000}, {0x100001ea0, 9000000000},
    {0x7aa, 5400000000},  {0xc1, 4500000000},        {0x1000060a0, 1800000000},
    {0xa2d6, 1500000000}, {0x2d6, 2000000000},       {},
};

static void make_zen4(int n_cpus, int threads) {
    fake_cpus(n_cpus, threads);
    fake_x86(25, 0x11, 1);
    fake.n_counters = 6;
    fake.rates = zen4_rates;
    fake.other_rate = 50000000;
}

static void assert_described(const Sampling *sampling, size_t core, const char *mechanism,
                             const char *reason) {
    _cleanup_(pmu_list_done) PmuList pmus = {};
    TopdownVerdict verdict;

    ASSERT_OK(pmu_list_load(&pmus, &error));
    ASSERT_OK(topdown_describe(&pmus, pmus.n_cores ? &pmus.pmus[core] : nullptr, sampling, &verdict,
                               &error));
    assert_string_equal(verdict.mechanism, mechanism);
    if (!strstr(verdict.reason, reason))
        fail_msg("'%s' lacks '%s'", verdict.reason, reason);
    assert_int_equal(fake.n_opened, 0);
}

static void test_describe_kernel_sets(void **state) {
    fake_cpus(2, 1);
    assert_described(nullptr, 0, "unavailable", "no core PMU");

    fake_x86(6, 0x3f, 2);
    assert_described(nullptr, 0, "unavailable",
                     "no topdown events; no table is built in for GenuineIntel-6-3F-2");

    fake_events("cpu", (const char *[]){"topdown-total-slots", "event=0x3c", nullptr});
    assert_described(nullptr, 0, "unavailable", "only part of a set");

    fake_atom_events("cpu");
    assert_described(nullptr, 0, "kernel-events", "Atom");
    fake_total_slots_events(false);
    assert_described(nullptr, 0, "kernel-events", "topdown-total-slots");
    fake_slots_events("cpu", 1);
    assert_described(nullptr, 0, "kernel-events", "slots and topdown metric events");
    assert_described(&(Sampling){.topdown = TOPDOWN_JSON_METRICS}, 0, "unavailable", "no table");
}

static void test_describe_smt(void **state) {
    fake_cpus(4, 2);
    fake_x86(6, 0x55, 4);
    fake_total_slots_events(true);

    assert_described(nullptr, 0, "kernel-events", "total-slots");
    assert_described(&(Sampling){.cpus.words = {0xc}}, 0, "kernel-events", "total-slots");
    assert_described(&(Sampling){.cpus.words = {0x6}}, 0, "json-metrics", "only for whole cores");
    assert_described(&(Sampling){.unit = (char *)"a.service"}, 0, "json-metrics", "skylake");
    assert_described(&(Sampling){.topdown = TOPDOWN_JSON_METRICS}, 0, "json-metrics", "skylake");
    assert_described(&(Sampling){.topdown = TOPDOWN_KERNEL_EVENTS, .cgroup = (char *)"/a"}, 0,
                     "unavailable", "only kernel-events");
}

static void test_describe_big_little(void **state) {
    fake_cpus(2, 1);
    fake_arm_pmu("armv8_cortex_a55", 0, "0x412fd050", "0x00000000");
    fake_arm_pmu("armv9_neoverse_v2", 1, "0x410fd4f1", "0x00000000");
    assert_described(nullptr, 0, "unavailable", "0x00000000412fd050");
    assert_described(nullptr, 1, "json-metrics", "neoverse-v1-n2-v2");

    fake_arm_pmu("armv8_cortex_a55", 0, "0xc00fac30", "0x00000000");
    assert_described(nullptr, 0, "unavailable", "does not tell #slots");
}

static void test_failure_to_detect_is_an_error(void **state) {
    TopdownMeter *meter;
    Error error;

    fake_cpus(1, 1);
    fake_x86(6, 0x8f, 8);
    fake_slots_events("cpu", 1);
    assert_int_equal(
        topdown_meter_new(&(Sampling){.metric_tables = tree_root}, nullptr, 0, &meter, &error),
        -ENOENT);
    assert_non_null(strstr(error.message, "mapfile.csv"));

    fake_put("cpu", "format/umask", "nonsense");
    assert_true(topdown_meter_new(&(Sampling){}, nullptr, 0, &meter, &error) < 0);
    assert_non_null(strstr(error.message, "format/umask"));
}

static void test_old_list_adds_siblings(void **state) {
    fake_cpus(2, 2);
    fake_x86(6, 0x55, 4);
    fake_total_slots_events(true);

    /* Each thread sees all 1000 cycles of the core, and half of its operations. */
    fake.rates = (FakeRate[]){{0x20003c, 1000}, {0x120010d, 50}, {0x10e, 700},
                              {0x2c2, 600},     {0x19c, 400},    {}};
    _cleanup_json_ json_t *pmus = run_once(nullptr);
    assert_text_at(pmus, "0/mechanism", "kernel-events");
    assert_level_1(pmus, "0", 20, 10, 40, 30);
}

static void test_no_pmu_costs_nothing(void **state) {
    _cleanup_(buffer_done) Buffer notes = {};

    fake_cpus(2, 1);
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = run_start(nullptr, &notes);
    size_t size = notes.size;

    run_second(meter, &notes);
    assert_int_equal(notes.size, size);
    assert_in_range(size, 1, 200);
    assert_int_equal(fake.n_opened, 0);

    _cleanup_json_ json_t *pmus = run_summarise(&notes, (TopdownOptions){});
    assert_text_at(pmus, "0/summary", "unavailable: this host has no core PMU");
}

static void test_moves_on_if_counters_stand_still(void **state) {
    fake_cpus(1, 1);
    fake_x86(6, 0xaf, 3);
    fake_atom_events("cpu");

    /* The kernel's code for retiring gives nothing here, the table's does. */
    fake.rates = (FakeRate[]){{0x3c, 100}, {0x71, 60}, {0x72, 300}, {0x73, 60}, {0x74, 180}, {}};
    _cleanup_json_ json_t *moved = run_once(nullptr);
    assert_text_at(moved, "0/mechanism", "json-metrics");
    assert_text_at(moved, "0/reason", "do not count");
    assert_level_1(moved, "0", 10, 10, 30, 50);

    fake.rates = nullptr;
    _cleanup_json_ json_t *none = run_once(nullptr);
    assert_text_at(none, "0/mechanism", "unavailable");
    assert_int_equal(json_object_size(json_at(none, "0/shares")), 0);
}

/* KVM can hide the stall events, which would read as a pipeline that never stalls. */
static void test_hidden_stall_events(void **state) {
    fake_cpus(1, 1);
    fake_arm_pmu("armv8_pmuv3_0", 0, "0x410fd4f1", "0x00000000");
    fake.rates = (FakeRate[]){{0x11, 1000}, {0x10, 5}, {0x3a, 900}, {0x3b, 1000}, {}};

    _cleanup_json_ json_t *pmus = run_once(nullptr);
    assert_text_at(pmus, "0/mechanism", "unavailable");
}

static void test_fits_beside_pinned_events(void **state) {
    for (size_t pinned = 0; pinned <= 5; pinned++) {
        make_zen4(1, 1);
        fake.pinned_everywhere = pinned;

        _cleanup_json_ json_t *pmus = run_once(nullptr);
        assert_level_1(pmus, "0", 10, 5, 50, 25);
        assert_percent_at(pmus, "0/parts/backend_bound/memory_bound", 37.5);
        assert_in_range(100 * json_number_value(json_at(pmus, "0/measured")), 1, 50);
    }

    fake.pinned_everywhere = 6;
    _cleanup_json_ json_t *pmus = run_once(nullptr);
    assert_text_at(pmus, "0/summary", "left no counter");
}

static void test_splits_a_group_that_never_runs(void **state) {
    _cleanup_(buffer_done) Buffer notes = {};

    make_zen4(2, 1);
    fake.pinned_on_cpus = 1;
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = run_start(nullptr, &notes);

    run_second(meter, &notes);
    _cleanup_json_ json_t *starved = run_summarise(&notes, (TopdownOptions){});
    assert_true(json_is_null(json_at(starved, "0/shares/retiring")));
    assert_percent_at(starved, "0/measured", 0);
    assert_text_at(starved, "0/summary", "No data: counters never got their turn");

    run_second(meter, &notes);
    _cleanup_json_ json_t *pmus =
        run_summarise(&notes, (TopdownOptions){.by = TOPDOWN_BY_INTERVAL});
    assert_int_equal(json_array_size(pmus), 1);
    assert_level_1(pmus, "0", 10, 5, 50, 25);
    assert_true(json_is_null(json_at(pmus, "0/rows/0/shares/retiring")));
    assert_level_1(pmus, "0/rows/1", 10, 5, 50, 25);

    _cleanup_json_ json_t *latest = topdown_meter_shares(meter);
    assert_percent_at(latest, "cpu/backend_bound", 50);
}

static void test_permissions(void **state) {
    pid_t pid = 77;
    TopdownMeter *meter;
    Error error;

    make_zen4(1, 1);
    tree_put("/proc/77/task/77", "comm", "a");
    fake.user_only = true;

    _cleanup_json_ json_t *pmus = run_once(&(Sampling){.pids = &pid, .n_pids = 1});
    assert_text_at(pmus, "0/scope", "pid 77, in user mode only");
    assert_level_1(pmus, "0", 10, 5, 50, 25);

    assert_int_equal(topdown_meter_new(&(Sampling){}, nullptr, 0, &meter, &error), 0);
    assert_int_equal(topdown_meter_wait(meter, &error), -EACCES);
    topdown_meter_free(meter);
}

static size_t count_rows(const Buffer *notes, TopdownBy by) {
    _cleanup_json_ json_t *pmus = run_summarise(notes, (TopdownOptions){.by = by});

    assert_int_equal(json_array_size(pmus), 1);
    assert_level_1(pmus, "0/rows/0", 10, 5, 50, 25);
    return json_array_size(json_at(pmus, "0/rows"));
}

static size_t count_groups_on(int cpu) {
    size_t n = 0;

    for (size_t fd = 0; fd < FAKE_FDS_MAX; fd++)
        n += fake.groups[fd] && fake.groups[fd]->cpu == cpu && !fake.groups[fd]->torn;
    return n;
}

static void test_follows_cpus(void **state) {
    _cleanup_(buffer_done) Buffer notes = {};

    make_zen4(4, 1);
    tree_put(FAKE_CPU, "online", "0-2");
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = run_start(nullptr, &notes);

    tree_put(FAKE_CPU, "online", "0-3");
    run_second(meter, &notes);
    assert_int_equal(count_rows(&notes, TOPDOWN_BY_CORE), 3);
    run_second(meter, &notes);
    assert_int_equal(count_rows(&notes, TOPDOWN_BY_CORE), 4);

    /* One that goes and comes between two readings leaves only its torn groups as a sign. */
    for (size_t fd = 0; fd < FAKE_FDS_MAX; fd++)
        if (fake.groups[fd] && fake.groups[fd]->cpu == 2)
            fake.groups[fd]->torn = true;
    run_second(meter, &notes);
    assert_int_equal(count_groups_on(2), count_groups_on(0));
}

/* Returns for how many of the seconds any counter was on. */
static int run_for(TopdownMeter *meter, int seconds, Buffer *notes) {
    int n_counted = 0;

    for (int second = 1; second <= seconds; second++) {
        bool on = false;

        for (size_t fd = 0; fd < FAKE_FDS_MAX; fd++)
            on |= fake.groups[fd] && fake.groups[fd]->enabled;
        n_counted += on;
        fake.now += NSEC_PER_SEC;
        topdown_meter_put_reading(meter, fake.now, second % 60 == 0, notes);
    }
    return n_counted;
}

static void test_rests_only_if_multiplexed(void **state) {
    for (size_t n_counters = 6; n_counters <= 16; n_counters += 10) {
        _cleanup_(buffer_done) Buffer notes = {};

        make_zen4(1, 1);
        fake.n_counters = n_counters;
        _cleanup_(topdown_meter_freep) TopdownMeter *meter = run_start(nullptr, &notes);
        topdown_meter_allow_rests(meter);

        assert_int_equal(run_for(meter, 30, &notes), 30);
        int n_counted = run_for(meter, 1200, &notes);
        if (n_counters == 6)
            assert_in_range(n_counted, 100, 160);
        else
            assert_int_equal(n_counted, 1200);

        /* The counts still stand for the whole time, and the rests show as not measured. */
        _cleanup_json_ json_t *pmus = run_summarise(&notes, (TopdownOptions){});
        double seconds = json_number_value(json_at(pmus, "0/seconds"));
        assert_in_range(seconds, 1215, 1230);
        assert_float_equal(json_number_value(json_at(pmus, "0/counts/ls_not_halted_cyc")) /
                               seconds / 3e9,
                           1, 1e-4);
        assert_float_equal(json_number_value(json_at(pmus, "0/measured")),
                           n_counters == 6 ? 0.04 : 1, 0.015);
        assert_level_1(pmus, "0", 10, 5, 50, 25);
    }
}

static void test_a_day_on_192_cpus(void **state) {
    _cleanup_(buffer_done) Buffer notes = {};
    struct rlimit limit;

    io_raise_open_limit();
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur < 4096) {
        print_message("192 CPUs need 4096 open files\n");
        skip();
    }
    make_zen4(192, 2);
    fake.pinned_everywhere = 1;
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = run_start(nullptr, &notes);

    run_for(meter, 120, &notes);
    notes.size = 0;
    topdown_meter_put_plan(meter, &notes);
    run_for(meter, 60, &notes);
    assert_in_range(notes.size, 1, 70 * KIB);
    assert_int_equal(count_rows(&notes, TOPDOWN_BY_INTERVAL), 6);
    assert_int_equal(count_rows(&notes, TOPDOWN_BY_SOCKET), 2);
    assert_int_equal(count_rows(&notes, TOPDOWN_BY_DIE), 4);
    assert_int_equal(count_rows(&notes, TOPDOWN_BY_CORE), 96);
}

static void test_windows_with_different_plans(void **state) {
    _cleanup_(buffer_done) Buffer notes = {};
    const Sampling first_cpu = {.cpus.words = {1}};

    /* The second window groups its events otherwise and is three times as busy, all of it stalls.
     */
    for (int window = 0; window < 3; window++) {
        make_zen4(2, 1);
        fake.pinned_everywhere = window;
        fake.now = window * NSEC_PER_MINUTE;
        FakeRate rates[ELEMENTSOF(zen4_rates)];
        memcpy(rates, zen4_rates, sizeof(rates));
        rates[0].rate += window == 1 ? 6000000000 : 0;
        rates[2].rate += window == 1 ? 36000000000 : 0;
        fake.rates = rates;

        _cleanup_(topdown_meter_freep) TopdownMeter *meter =
            run_start(window == 2 ? &first_cpu : nullptr, &notes);
        run_second(meter, &notes);
    }

    _cleanup_json_ json_t *all = run_summarise(&notes, (TopdownOptions){});
    assert_int_equal(json_array_size(all), 2);
    assert_level_1(all, "0", 5, 2.5, 75, 12.5);
    assert_text_at(all, "1/scope", "on CPU 0");

    _cleanup_json_ json_t *early =
        run_summarise(&notes, (TopdownOptions){.until_wall = 30 * NSEC_PER_SEC});
    assert_int_equal(json_array_size(early), 1);
    assert_level_1(early, "0", 10, 5, 50, 25);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        tree_test(test_describe_kernel_sets),
        tree_test(test_describe_smt),
        tree_test(test_describe_big_little),
        tree_test(test_failure_to_detect_is_an_error),
        tree_test(test_old_list_adds_siblings),
        tree_test(test_no_pmu_costs_nothing),
        tree_test(test_moves_on_if_counters_stand_still),
        tree_test(test_hidden_stall_events),
        tree_test(test_fits_beside_pinned_events),
        tree_test(test_splits_a_group_that_never_runs),
        tree_test(test_permissions),
        tree_test(test_follows_cpus),
        tree_test(test_rests_only_if_multiplexed),
        tree_test(test_a_day_on_192_cpus),
        tree_test(test_windows_with_different_plans),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
