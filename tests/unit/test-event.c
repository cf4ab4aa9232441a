#include "collectors/pmu/event.h"
#include "collectors/pmu/perf-open.h"
#include "collectors/pmu/pmu.h"
#include "tests/unit/tree.h"
#include "tests/unit/unit.h"

#define PMUS "/sys/bus/event_source/devices/"

static void put_x86(const char *vendor, int family, int model) {
    _cleanup_free_ char *cpuinfo =
        xasprintf("processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\nstepping\t: 1",
                  vendor, family, model);

    tree_put("/proc", "cpuinfo", cpuinfo);
    tree_put("/sys/devices/system/cpu", "online", "0-7");
}

static void put_x86_pmu(const char *folder, const char *type) {
    tree_put(folder, "type", type);
    tree_put(folder, "caps/max_precise", "2");
    tree_put(folder, "format/event", "config:0-7,32-35");
    tree_put(folder, "format/umask", "config:8-15");
    tree_put(folder, "format/any", "config:21");
    tree_put(folder, "format/cmask", "config:24-31");
    tree_put(folder, "format/ldlat", "config1:0-15");
    tree_put(folder, "format/wide", "config3:0-63");
    tree_put(folder, "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    tree_put(folder, "events/asks", "event=0x1,umask=?");
}

static void put_plain_host(void) {
    put_x86("AuthenticAMD", 25, 0x11);
    put_x86_pmu(PMUS "cpu", "4");
    tree_put(PMUS "power", "type", "11");
    tree_put(PMUS "power", "cpumask", "0,4");
    tree_put(PMUS "power", "format/event", "config:0-7");
    tree_put(PMUS "power", "events/energy-pkg", "event=0x02");
    tree_put(PMUS "power", "events/energy-pkg.scale", "2.5e-10");
    tree_put(PMUS "power", "events/energy-pkg.unit", "Joules");
}

static void put_hybrid_host(void) {
    put_x86("GenuineIntel", 6, 0xba);
    put_x86_pmu(PMUS "cpu_core", "4");
    put_x86_pmu(PMUS "cpu_atom", "10");
    tree_put(PMUS "cpu_core", "cpus", "0-3");
    tree_put(PMUS "cpu_atom", "cpus", "4-7");
    tree_put(PMUS "cpu_core", "events/slots", "event=0x00,umask=0x4");
}

/* An event a line: its name, type and config, then whatever else is set. */
static char *describe(const EventList *list) {
    Buffer text = {};

    for (const Event *event = list->events; event && event < list->events + list->n_events;
         event++) {
        const struct perf_event_attr *attr = &event->attr;
        _cleanup_free_ char *cpus = cpuset_format(&event->cpus);
        const struct {
            const char *name;
            uint64_t value;
        } fields[] = {
            {"config1", attr->config1},
            {"period", attr->sample_period},
            {"freq", attr->freq},
            {"no-user", attr->exclude_user},
            {"no-kernel", attr->exclude_kernel},
            {"precise", attr->precise_ip},
            {"pinned", attr->pinned},
            {"leads", event->group_size},
        };

        buffer_printf(&text, "%s%s %u:%jx", text.size > 0 ? "\n" : "", event->name, attr->type,
                      (uintmax_t)attr->config);
        for (size_t i = 0; i < ELEMENTSOF(fields); i++)
            if (fields[i].value)
                buffer_printf(&text, " %s=%ju", fields[i].name, (uintmax_t)fields[i].value);
        if (*cpus)
            buffer_printf(&text, " on %s", cpus);
    }
    return buffer_take_string(&text);
}

static void expect_with(const char *tables, const char *text, const char *expected) {
    _cleanup_(event_list_done) EventList list = {};
    Error error;

    if (event_list_parse(&list, text, tables, &error) < 0)
        fail_msg("%s: %s", text, error.message);

    _cleanup_free_ char *described = describe(&list);
    assert_string_equal(described, expected);
}

static void expect(const char *text, const char *expected) {
    expect_with(nullptr, text, expected);
}

static void assert_says(const Error *error, const char *words) {
    if (!strstr(error->message, words))
        fail_msg("'%s' lacks '%s'", error->message, words);
}

static void refuse(const char *text, const char *words) {
    EventList list = {};
    Error error;

    assert_true(event_list_parse(&list, text, nullptr, &error) < 0);
    assert_int_equal(list.n_events, 0);
    assert_says(&error, words);
    event_list_done(&list);
}

static void test_pmus(void **state) {
    _cleanup_(pmu_list_done) PmuList list = {};
    _cleanup_(pmu_event_done) PmuEvent event = {};

    put_plain_host();
    assert_int_equal(pmu_list_load(&list, nullptr), 0);
    assert_int_equal(list.n_pmus, 2);
    assert_int_equal(list.n_cores, 1);
    assert_string_equal(list.pmus[0].cpuid, "AuthenticAMD-25-11-1");
    assert_string_equal(pmu_cap(&list.pmus[0], "max_precise"), "2");

    const Pmu *power = pmu_list_find(&list, "power");
    assert_false(pmu_has_event(power, "energy-pkg.scale"));
    assert_int_equal(pmu_event_read(power, "ENERGY-pkg", &event, nullptr), 0);
    assert_true(event.scale > 2.49e-10 && event.scale < 2.51e-10);
    assert_string_equal(event.unit, "Joules");
}

static void test_terms(void **state) {
    put_plain_host();
    expect("cpu/event=0x1a0,umask=0x1e/", "cpu/event=0x1a0,umask=0x1e/ 4:100001ea0");
    expect("cpu/event=0xd, umask=1,cmask=1,any,name=x/k", "x 4:120010d no-user=1");
    expect("cpu/name='a,b/c',r1a8,period=1000/", "a,b/c 4:1a8 period=1000");
    expect("cpu/ldlat=30,mem-loads/pp", "cpu/ldlat=30,mem-loads/pp 4:1cd config1=30 precise=2");
    expect("MEM-LOADS:P", "MEM-LOADS:P 4:1cd config1=3 precise=2");
    expect("asks/umask=2/", "asks/umask=2/ 4:201");
    expect("cycles/freq=99/u", "cycles/freq=99/u 0:0 period=99 freq=1 no-kernel=1");
    expect("energy-pkg", "energy-pkg 11:2 on 0,4");

    refuse("asks", "needs a value for umask");
    refuse("cpu/umask=0x100/", "holds 8 bits");
    refuse("cpu/umsk=1/", "did you mean 'umask'");
    refuse("cpu/event=ten/", "not 'ten'");
    refuse("cpu/wide=1/", "config3");
    refuse("cpu/../type/", "no term");
    refuse("cpu/mem-loads,asks/", "two events");
    refuse("cycles/umask=1/", "period, freq and name");
}

static void test_lists_and_groups(void **state) {
    put_plain_host();
    expect("cs, r1a8:u", "cs 1:3\nr1a8:u 4:1a8 no-kernel=1");
    expect("{cycles,faults:k}:uD,LLC-store-misses",
           "cycles:uD 0:0 no-kernel=1 pinned=1 leads=2\nfaults:kuD 1:2\nLLC-store-misses 3:10102");

    refuse("cs,cylces", "did you mean 'cycles'");
    refuse("cs,,cs", "stray comma");
    refuse("cycles:z", "'z' is not a modifier");
    refuse("cs/period=0/", "at least 1");
    refuse("mem:0x1000/8:w", "breakpoints are not supported");
    refuse("cycles:pppp", "up to ppp");
    refuse("{cycles,cs", "closing '}'");
    refuse("{cycles,{cs}}", "no other group");
    refuse("cpu/event=1", "closing '/'");
    refuse("sched:sched_switch", "mount -t tracefs");
}

static void test_hybrid(void **state) {
    put_hybrid_host();
    expect("cycles:u", "cpu_core/cycles/u 0:400000000 no-kernel=1 on 0-3\n"
                       "cpu_atom/cycles/u 0:a00000000 no-kernel=1 on 4-7");
    expect("r3c", "cpu_core/r3c/ 4:3c on 0-3\ncpu_atom/r3c/ 10:3c on 4-7");
    expect("cpu/event=1/", "cpu_core/event=1/ 4:1 on 0-3\ncpu_atom/event=1/ 10:1 on 4-7");
    expect("cpu_atom/instructions/", "cpu_atom/instructions/ 0:a00000001 on 4-7");
    expect("cpu-clock", "cpu-clock 1:0");
    expect("{cs,cycles}", "cs 1:3 leads=2 on 0-3\ncpu_core/cycles/ 0:400000000 on 0-3\n"
                          "cs 1:3 leads=2 on 4-7\ncpu_atom/cycles/ 0:a00000000 on 4-7");
    expect("{cycles,slots}",
           "cpu_core/cycles/ 0:400000000 leads=2 on 0-3\ncpu_core/slots/ 4:400 on 0-3");
    refuse("{cpu_atom/cycles/,slots}", "one PMU");

    tree_put("/sys/devices/system/cpu", "online", "0-2");
    expect("cycles", "cpu_core/cycles/ 0:400000000 on 0-2");
    refuse("cpu_atom/cycles/", "offline");
}

static void test_big_little(void **state) {
    tree_put("/sys/devices/system/cpu", "online", "0-3");
    tree_put(PMUS "armv8_cortex_a53", "type", "8");
    tree_put(PMUS "armv8_cortex_a53", "cpus", "0-1");
    tree_put(PMUS "armv8_cortex_a72", "type", "9");
    tree_put(PMUS "armv8_cortex_a72", "cpus", "2-3");
    expect("cycles", "armv8_cortex_a53/cycles/ 0:0 on 0-1\narmv8_cortex_a72/cycles/ 0:0 on 2-3");
}

static void test_table_names(void **state) {
    _cleanup_free_ char *tables = xasprintf("%s/tables", tree_root);

    put_plain_host();
    tree_put("/tables/x86", "mapfile.csv", "AuthenticAMD-25-11,v1,ours,core");
    tree_put("/tables/x86/ours", "core.json",
             "[{\"EventName\": \"UOPS.GONE\", \"EventCode\": \"0x1c2\", \"UMask\": \"0x3\","
             " \"SampleAfterValue\": \"2000003\"}]");
    expect_with(tables, "uops.gone:u", "uops.gone:u 4:1000003c2 no-kernel=1");
    expect_with(tables, "cpu/uops.gone,cmask=1,period=7/",
                "cpu/uops.gone,cmask=1,period=7/ 4:1010003c2 period=7");
}

static void test_tracepoints(void **state) {
    tree_put("/sys/kernel/tracing", "available_events", "disk:read\ndisk:write");
    tree_put("/sys/kernel/tracing/events", "header_page", "");
    tree_put("/sys/kernel/tracing/events", "disk/read/id", "7");
    tree_put("/sys/kernel/tracing/events", "disk/write/id", "8");
    tree_put("/sys/kernel/tracing/events", "disk/enable", "0");
    expect("disk:*", "disk:read 2:7\ndisk:write 2:8");
    expect("disk:read:k,disk:write/period=5/",
           "disk:read:k 2:7 no-user=1\ndisk:write/period=5/ 2:8 period=5");
    refuse("disk:wirte", "did you mean 'disk:write'");
}

static void test_limits(void **state) {
    _cleanup_(buffer_done) Buffer text = {};

    for (int i = 0; i <= EVENTS_MAX; i++)
        buffer_printf(&text, "%scs", i > 0 ? "," : "");
    refuse((char *)text.data, "more than 1024 events");
    buffer_printf(&text, "%*s", EVENT_TEXT_MAX, "");
    refuse((char *)text.data, "4096 characters");
}

static void test_refusals(void **state) {
    struct perf_event_attr attr = {.freq = 1, .sample_freq = 5000};
    Error error;

    tree_put("/sys/devices/system/cpu", "online", "0-3");
    tree_put("/proc/sys/kernel", "perf_event_max_sample_rate", "4000");
    assert_int_equal(perf_open_explain(-EINVAL, "cycles", &attr, -1, 0, &error), -EINVAL);
    assert_says(&error, "cycles: 5000 Hz is above this host's limit of 4000 Hz");

    attr.sample_freq = 4000;
    perf_open_explain(-ENODEV, "cycles", &attr, -1, 5, &error);
    assert_says(&error, "CPU 5 is not online");
    perf_open_explain(-EMFILE, "cycles", &attr, -1, 0, &error);
    assert_says(&error, "ulimit -n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        tree_test(test_pmus),        tree_test(test_terms),      tree_test(test_lists_and_groups),
        tree_test(test_hybrid),      tree_test(test_big_little), tree_test(test_table_names),
        tree_test(test_tracepoints), tree_test(test_limits),     tree_test(test_refusals),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
