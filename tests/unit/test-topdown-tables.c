/* The formulas: against published results, and against the kernel's own tables. */

#include "collectors/topdown/topdown-choice.h"
#include "common/metric-expr.h"
#include "common/strv.h"
#include "config/metric-files.h"
#include "tests/unit/topdown-run.h"

/* Linux's tools/perf/pmu-events, which is no part of this project. */
static char *upstream_tables(void) {
    const char *data = getenv("TACHO_TEST_DATA");
    _cleanup_free_ char *path =
        data ? xasprintf("%s/pmu-events", data)
             : xasprintf("%s/../shared/data/pmu-events", getenv("TACHO_SOURCE") ?: ".");

    if (access(path, F_OK) == 0)
        return TAKE_PTR(path);
    print_message("no outside test data for pmu-events; set TACHO_TEST_DATA\n");
    return nullptr;
}

static void test_published_slots(void **state) {
    fake_cpus(1, 1);
    fake_x86(6, 0x8f, 8);
    fake_slots_events("cpu", 2);
    fake.rates = (FakeRate[]){{0x400, 8431908},  {0x8000, 1554116},
                              {0x8100, 1289585}, {0x8200, 2810636},
                              {0x8300, 2810636}, {0x8400, 231464},
                              {0x8500, 1223453}, {0x8600, 1884779},
                              {0x8700, 1454917}, {}};

    _cleanup_json_ json_t *pmus = run_once(nullptr);
    assert_level_1(pmus, "0", 33.20, 15.23, 33.20, 18.36);
    assert_percent_at(pmus, "0/parts/retiring/heavy_operations", 2.73);
    assert_percent_at(pmus, "0/parts/retiring/light_operations", 15.62);
    assert_percent_at(pmus, "0/parts/bad_speculation/branch_mispredicts", 14.45);
    assert_percent_at(pmus, "0/parts/bad_speculation/machine_clears", 0.78);
    assert_percent_at(pmus, "0/parts/frontend_bound/fetch_latency", 22.27);
    assert_percent_at(pmus, "0/parts/frontend_bound/fetch_bandwidth", 10.94);
    assert_percent_at(pmus, "0/parts/backend_bound/memory_bound", 17.19);
    assert_percent_at(pmus, "0/parts/backend_bound/core_bound", 16.02);
}

static void make_published_hybrid(void) {
    static const FakeRate core[] = {{0x400, 7782334296},
                                    {0x8000, 2668927977},
                                    {0x8100, 803623987},
                                    {0x8200, 1555265776},
                                    {0x8300, 2792733013},
                                    {0x10ad, 10790192},
                                    {}};

    /* Bad speculation was published as what the others leave of five slots a cycle. */
    static const FakeRate atom[] = {{0x3c, 457917232}, {0xc2, 279769310}, {0x71, 783519226},
                                    {0x74, 879845633}, {0x73, 346451991}, {}};

    fake_hybrid();
    fake.rates = core;
    fake.atom_rates = atom;
}

static void test_published_hybrid_by_kernel_events(void **state) {
    make_published_hybrid();

    _cleanup_json_ json_t *pmus = run_once(nullptr);
    assert_level_1(pmus, "0", 19.89, 10.28, 35.71, 34.13);
    assert_level_1(pmus, "1", 34.22, 15.13, 38.43, 12.22);
}

static void test_published_hybrid_by_json(void **state) {
    _cleanup_free_ char *tables = upstream_tables();

    if (!tables)
        skip();
    make_published_hybrid();

    _cleanup_json_ json_t *pmus =
        run_once(&(Sampling){.topdown = TOPDOWN_JSON_METRICS, .metric_tables = tables});
    assert_level_1(pmus, "0", 19.75, 10.41, 35.71, 34.13);
    assert_level_1(pmus, "1", 34.22, 15.13, 38.43, 12.22);
}

static void test_published_cascade_lake_thread(void **state) {
    fake_cpus(2, 2);
    fake_x86(6, 0x55, 7);
    fake_total_slots_events(true);
    fake.rates = (FakeRate[]){
        {0x3c, 9553472893},   {0x23c, 49591815},     {0x13c, 49576109},    {0x10e, 24180375299},
        {0x2c2, 22893372651}, {0x20010d, 228406003}, {0x19c, 10735205084}, {}};

    _cleanup_json_ json_t *pmus = run_once(&(Sampling){.cpus.words = {1}});
    assert_text_at(pmus, "0/mechanism", "json-metrics");
    assert_level_1(pmus, "0", 28.09, 4.56, 7.45, 59.90);
}

static void test_published_zen(void **state) {
    fake_cpus(1, 1);
    fake_x86(25, 0x11, 1);
    fake.rates =
        (FakeRate[]){{0x76, 44116386583},       {0x7aa, 219730483625},      {0xc1, 214351198437},
                     {0x1000001a0, 5543991665}, {0x100001ea0, 39403115284}, {}};
    _cleanup_json_ json_t *zen4 = run_once(nullptr);
    assert_level_1(zen4, "0", 2.09, 2.03, 14.89, 80.98);
    assert_percent_at(zen4, "0/shares/smt_contention", 0);
    assert_text_at(
        zen4, "0/summary",
        "Retiring: 81% of slots do useful work; the largest loss is backend bound (15%).");

    fake_x86(26, 2, 1);
    fake.rates =
        (FakeRate[]){{0x76, 16835340004},      {0x7aa, 152510727},          {0xc1, 145556518},
                     {0x1000001a0, 299934689}, {0x100001ea0, 134229711115}, {}};
    _cleanup_json_ json_t *zen5 = run_once(nullptr);
    assert_level_1(zen5, "0", 0.22, 0.01, 99.66, 0.11);
    assert_text_at(zen5, "0/bottleneck", "backend_bound");
}

static void test_published_n2_erratum(void **state) {
    fake_cpus(1, 1);
    fake.rates = (FakeRate[]){{0x11, 3922334305},
                              {0x3f, 22679591134},
                              {0x3b, 854404256},
                              {0x3a, 853521883},
                              {0x3e, 8492337939},
                              {0x3d, 14317243430},
                              {}};

    STRV_FOREACH(midr, ((const char *[]){"0x410fd490", "0x410fd492", "0x6d0fd490", nullptr})) {
        fake_arm_pmu("armv8_pmuv3_0", 0, *midr, "0x00000000");
        _cleanup_json_ json_t *pmus = run_once(nullptr);
        assert_level_1(pmus, "0", 23.30, 0, 73.00, 4.35);
    }

    /* A core without the erratum could not give these counts: retiring would be -15.63%. */
    fake_arm_pmu("armv8_pmuv3_0", 0, "0x410fd493", "0x00000000");
    _cleanup_json_ json_t *pmus = run_once(nullptr);
    assert_true(json_is_null(json_at(pmus, "0/shares/retiring")));
    assert_text_at(pmus, "0/summary", "impossible");
}

static void test_which_table(void **state) {
    static const char *const cases[][2] = {
        {"GenuineIntel-6-55-4", "skylake"},  {"GenuineIntel-6-9E-D", "skylake"},
        {"GenuineIntel-6-5-5", nullptr},     {"GenuineIntel-6-AF-3", "sierraforest"},
        {"AuthenticAMD-25-1-1", nullptr},    {"AuthenticAMD-25-31-0", nullptr},
        {"AuthenticAMD-25-11-1", "zen"},     {"AuthenticAMD-25-A0-2", "zen"},
        {"AuthenticAMD-26-2-1", "zen"},      {"AuthenticAMD-26-D8-0", "zen"},
        {"AuthenticAMD-26-30-0", nullptr},   {"AuthenticAMD-27-2-1", nullptr},
        {"0x00000000481fd010", "hip08"},     {"0x00000000410fd841", "neoverse-n3-v3"},
        {"0x00000000c00fac40", "ampereone"}, {"0x00000000410fd083", nullptr},
        {"IBM,3906,704,M03", nullptr},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_(metric_table_done) MetricTable table = {};

        assert_int_equal(metric_table_load(nullptr, cases[i][0], "cpu", &table, nullptr),
                         cases[i][1] ? 0 : -ENODEV);
        assert_string_equal(table.model ?: "", cases[i][1] ?: "");
    }

    assert_true(metric_cpuid_matches("0x410fd493", "0x00000000411fd490"));
    assert_false(metric_cpuid_matches("0x410fd493", "0x00000000410fd492"));
    assert_true(metric_cpuid_matches("GenuineIntel-6-55-[01234]", "GenuineIntel-6-55-4"));
    assert_false(metric_cpuid_matches("GenuineIntel-6-55-[01234]", "GenuineIntel-6-55-7"));
}

typedef struct Model {
    const char *folder; /* upstream's */
    int family, model, stepping;
    const char *midr, *slots;
    bool built_in;
    size_t n_compared; /* shares that both tables give */
} Model;

static const Model models[] = {
    {"amdzen4", 25, 0x11, 1, .built_in = true, 13},
    {"amdzen5", 26, 0x02, 1, .built_in = true, 13},
    {"amdzen6", 26, 0x50, 0, .built_in = true, 13},
    {"skylakex", 6, 0x55, 4, .built_in = true, 10},
    {"cascadelakex", 6, 0x55, 7, .built_in = true, 10},
    {"sierraforest", 6, 0xaf, 3, .built_in = true, 10},
    {"icelakex", 6, 0x6a, 6, .built_in = false},
    {"sapphirerapids", 6, 0x8f, 8, .built_in = false},
    {"arm/neoverse-n1", .midr = "0x414fd0c1", "0", true, 2},
    {"arm/neoverse-v1", .midr = "0x411fd401", "0x8", true, 4},
    {"arm/neoverse-n2-v2", .midr = "0x410fd490", "0x5", true, 4},
    {"arm/neoverse-n2-v2", .midr = "0x410fd493", "0x5", true, 4},
    {"arm/neoverse-n2-v2", .midr = "0x410fd4f1", "0x8", true, 4},
    {"arm/neoverse-n3", .midr = "0x410fd8e0", "0x5", true, 4},
    {"arm/neoverse-v3", .midr = "0x410fd830", "0xa", true, 4},
    {"ampere/ampereone", .midr = "0xc00fac30", "0x4", true, 8},
    {"hisilicon/hip08", .midr = "0x481fd010", "0", true, 10},
};

static void make_model(const Model *model, int threads) {
    static const FakeRate cycles[] = {
        {0x11, 1000},  {0x3c, 1000}, {0x20003c, 1000}, {0x76, 1000}, {0x23, 100},
        {0x400, 4000}, {0x3d, 2000}, {0x10, 1},        {0x8162, 1},  {}};

    assert_int_equal(tree_teardown(nullptr) | tree_setup(nullptr), 0);
    fake_cpus(threads, threads);
    fake.rates = cycles;
    fake.other_rate = 100;
    if (model->midr)
        fake_arm_pmu("armv8_pmuv3_1", 0, model->midr, model->slots);
    else
        fake_x86(model->family, model->model, model->stepping);
    if (!model->built_in)
        fake_slots_events("cpu", model->model == 0x6a ? 1 : 2);
}

/* Upstream's names, where ours differ. */
static const char *our_name(const char *name) {
    static const char *const endings[][2] = {
        {"latency", "fetch_latency"},
        {"latency_bound", "fetch_latency"},
        {"bandwidth", "fetch_bandwidth"},
        {"bandwidth_bound", "fetch_bandwidth"},
        {"mispredicts", "branch_mispredicts"},
        {"mispredict", "branch_mispredicts"},
        {"restarts", "machine_clears"},
        {"other_miss_pred", "machine_clears"},
        {"memory", "memory_bound"},
        {"_cpu", "core_bound"},
        {"_core", "core_bound"},
        {"microcode", "heavy_operations"},
        {"fastpath", "light_operations"},
    };

    for (size_t i = 0; i < ELEMENTSOF(endings); i++)
        if (endswith(name, endings[i][0]))
            return endings[i][1];
    return name;
}

/* The counts go by the encoding, so a wrong event code shows as well as a wrong formula. */
static double *evaluate_on_random_counts(const TopdownChoice *choice, uint64_t seed) {
    const TopdownRecipe *recipe = &choice->candidates[choice->chosen].recipe;
    _cleanup_free_ double *counts = NEW(double, recipe->n_events);

    for (size_t i = 0; i < recipe->n_events; i++) {
        uint64_t random = seed << 40 ^ recipe->events[i].config;

        random_next(&random);
        counts[i] = 1000 + (double)(random_next(&random) % 1000000);
    }
    return topdown_plan_evaluate(choice->plan, counts, NSEC_PER_SEC);
}

static size_t compare_choices(const TopdownChoice *ours, const TopdownChoice *theirs,
                              uint64_t seed) {
    _cleanup_free_ double *our_values = evaluate_on_random_counts(ours, seed);
    _cleanup_free_ double *their_values = evaluate_on_random_counts(theirs, seed);
    size_t n_compared = 0;

    for (size_t t = 0; t < theirs->plan->n_metrics; t++)
        for (size_t o = 0; o < ours->plan->n_metrics; o++) {
            const TopdownMetric *our = &ours->plan->metrics[o], *their = &theirs->plan->metrics[t];

            if (!streq(our->name, our_name(their->name)))
                continue;
            if (!(fabs(our_values[o] - their_values[t]) < 1e-9) ||
                !streq(our->parent, their->parent))
                fail_msg("%s: %s is %g, but upstream's %s is %g", ours->plan->cpuid, our->name,
                         our_values[o], their->name, their_values[t]);
            n_compared++;
        }
    return n_compared;
}

static void choose(TopdownChoice *choice, TopdownScope *scope, const Sampling *sampling,
                   const PmuList *pmus) {
    topdown_scope_init(scope, sampling, 0);
    ASSERT_OK(topdown_choice_init(choice, scope, pmus, &pmus->pmus[0], &error));
    assert_int_equal(topdown_choice_confirm(choice), 0);
    if (!streq(choice->plan->mechanism, "json-metrics"))
        fail_msg("%s", choice->plan->reason);
}

static void compare_model(const Model *model, char *tables, int threads, bool core_wide) {
    _cleanup_(pmu_list_done) PmuList pmus = {};
    _cleanup_(topdown_choice_done) TopdownChoice ours = {}, theirs = {};
    Sampling built_in = {.cpus.words = {!core_wide}}, upstream = built_in;
    TopdownScope scopes[2];

    upstream.metric_tables = tables;
    make_model(model, threads);
    ASSERT_OK(pmu_list_load(&pmus, &error));
    choose(&ours, &scopes[0], &built_in, &pmus);
    choose(&theirs, &scopes[1], &upstream, &pmus);
    assert_non_null(strstr(theirs.plan->reason, model->folder));

    for (uint64_t seed = 1; seed <= 50; seed++)
        assert_int_equal(compare_choices(&ours, &theirs, seed), model->n_compared);
}

static void test_agreement_with_upstream(void **state) {
    _cleanup_free_ char *tables = upstream_tables();

    if (!tables)
        skip();
    for (const Model *model = models; model < models + ELEMENTSOF(models); model++) {
        if (model->built_in)
            compare_model(model, tables, 1, true);
        if (model->model == 0x55) {
            compare_model(model, tables, 2, true);
            compare_model(model, tables, 2, false);
        }
    }
}

/* A metric may fail for want of an uncore PMU or the like, but never for its syntax. */
static void check_every_metric(const PmuList *pmus, const Pmu *pmu, const char *tables) {
    _cleanup_(metric_table_done) MetricTable table = {};
    _cleanup_(metric_resolver_done) MetricResolver resolver = {
        .pmus = pmus, .pmu = pmu, .kernel = &(MetricTable){}, .table = &table};
    size_t n_working = 0;

    ASSERT_OK(metric_table_load(tables, pmu->cpuid, pmu->name, &table, &error));
    for (size_t i = 0; i < table.n_metrics; i++) {
        _cleanup_(metric_expr_freep) MetricExpr *expr = nullptr;
        const MetricSymbol *symbol = metric_resolve(&resolver, table.metrics[i].name);

        ASSERT_OK(metric_expr_parse(table.metrics[i].formula, &expr, &error));
        n_working += !symbol->failure;
    }
    assert_true(n_working > table.n_metrics / 2);

    for (size_t i = 0; i < table.n_events; i++)
        ASSERT_OK(pmu_encode(pmu, table.events[i].terms, &(struct perf_event_attr){}, &error));
}

static void test_all_of_upstream_loads(void **state) {
    _cleanup_free_ char *tables = upstream_tables();

    if (!tables)
        skip();
    for (size_t m = 0; m <= ELEMENTSOF(models); m++) {
        _cleanup_(pmu_list_done) PmuList pmus = {};

        if (m == 0)
            fake_hybrid();
        else
            make_model(&models[m - 1], 2);
        ASSERT_OK(pmu_list_load(&pmus, &error));
        for (size_t i = 0; i < pmus.n_cores; i++)
            check_every_metric(&pmus, &pmus.pmus[i], tables);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        tree_test(test_published_slots),
        tree_test(test_published_hybrid_by_kernel_events),
        tree_test(test_published_hybrid_by_json),
        tree_test(test_published_cascade_lake_thread),
        tree_test(test_published_zen),
        tree_test(test_published_n2_erratum),
        cmocka_unit_test(test_which_table),
        tree_test(test_agreement_with_upstream),
        tree_test(test_all_of_upstream_loads),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
