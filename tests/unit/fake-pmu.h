#pragma once

/* Made-up hosts, and a stand-in for the kernel's counters that keeps its rules for groups. */

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "collectors/pmu/perf-open.h"
#include "common/clock.h"
#include "tests/unit/tree.h"

#define FAKE_FDS_MAX 8192
#define FAKE_GROUP_MAX 40
#define FAKE_SLOTS 0x400
#define FAKE_ATOM_TYPE 10

/* Counts a second. */
typedef struct FakeRate {
    uint64_t config, rate;
} FakeRate;

typedef struct FakeGroup {
    struct perf_event_attr leader;
    uint64_t configs[FAKE_GROUP_MAX];
    size_t n_events, n_counters;
    pid_t pid;
    int cpu;
    uint64_t started, enabled_before;
    bool enabled, torn;
} FakeGroup;

static struct FakeKernel {
    size_t n_counters;
    size_t pinned_everywhere; /* as by the NMI watchdog */
    size_t pinned_on_cpus;    /* by someone who does not watch the test's thread */
    int first_atom;           /* the first CPU of cpu_atom, or 0 */
    int refusal;              /* of every open */
    bool user_only;
    bool has_slots;

    const FakeRate *rates, *atom_rates; /* ended by zeros */
    uint64_t other_rate;
    uint64_t now;

    size_t n_opened;
    FakeGroup *groups[FAKE_FDS_MAX]; /* by the leader's descriptor */
} fake;

static int fake_check_rules(const struct perf_event_attr *attr, pid_t pid, int cpu,
                            const FakeGroup *group, size_t n_counters) {
    bool is_metric = fake.has_slots && (attr->config & ~UINT64_C(0xf00)) == 0x8000;

    if (fake.refusal || (fake.user_only && (!attr->exclude_kernel || pid < 0)))
        return fake.refusal ?: -EACCES;
    if (fake.first_atom && cpu >= 0 && (cpu >= fake.first_atom) != (attr->type == FAKE_ATOM_TYPE))
        return -ENOENT;
    if (is_metric && (!group || group->leader.config != FAKE_SLOTS || attr->sample_period))
        return -EINVAL;
    if (group && (group->leader.type != attr->type || group->pid != pid || group->cpu != cpu ||
                  attr->pinned || group->leader.inherit != attr->inherit))
        return -EINVAL;
    return n_counters > fake.n_counters ? -EINVAL : 0;
}

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd, unsigned long flags) {
    FakeGroup *group = group_fd >= 0 ? fake.groups[group_fd] : nullptr;
    bool is_fixed = fake.has_slots && (attr->config & 0xff) == 0;
    size_t n_counters = (group ? group->n_counters : 0) + !is_fixed;

    int r = fake_check_rules(attr, pid, cpu, group, n_counters);
    if (r < 0)
        return r;

    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    assert(fd < FAKE_FDS_MAX);
    if (!group) {
        group = fake.groups[fd] = NEW(FakeGroup, 1);
        *group = (FakeGroup){.leader = *attr, .pid = pid, .cpu = cpu};
    }
    group->configs[group->n_events++] = attr->config;
    group->n_counters = n_counters;
    fake.n_opened++;
    return fd;
}

static FakeGroup *fake_group(int fd) {
    return fd >= 0 && fd < FAKE_FDS_MAX ? fake.groups[fd] : nullptr;
}

static uint64_t fake_enabled_time(const FakeGroup *group) {
    return group->enabled_before + (group->enabled ? fake.now - group->started : 0);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    *tp = (struct timespec){(time_t)(fake.now / NSEC_PER_SEC), (long)(fake.now % NSEC_PER_SEC)};
    return 0;
}

int ioctl(int fd, unsigned long request, ...) {
    FakeGroup *group = fake_group(fd);

    assert(group && group->enabled == (request == PERF_EVENT_IOC_DISABLE));
    group->enabled_before = fake_enabled_time(group);
    group->enabled = request == PERF_EVENT_IOC_ENABLE;
    group->started = fake.now;
    return 0;
}

int close(int fd) {
    if (fake_group(fd))
        free(TAKE_PTR(fake.groups[fd]));
    return (int)syscall(SYS_close, fd);
}

/* The made-up CPUs do not exist, and need not. */
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpuset) {
    memset(cpuset, 0xff, size);
    return 0;
}

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *cpuset) {
    return 0;
}

static uint64_t fake_rate(const FakeGroup *group, uint64_t config) {
    const FakeRate *rates = group->leader.type == FAKE_ATOM_TYPE ? fake.atom_rates : fake.rates;

    for (; rates && rates->config; rates++)
        if (rates->config == config)
            return rates->rate;
    return fake.other_rate;
}

/* Groups that do not fit beside each other take equal turns. 0 for one that does not fit at all. */
static size_t fake_turns(const FakeGroup *group) {
    size_t room = fake.n_counters - fake.pinned_everywhere, wanted = 0, n_groups = 0;

    if (group->pid != 0)
        room -= fake.pinned_on_cpus;
    if (group->n_counters > room)
        return 0;

    for (size_t fd = 0; fd < FAKE_FDS_MAX; fd++) {
        const FakeGroup *other = fake.groups[fd];

        if (other && other->cpu == group->cpu && other->pid == group->pid &&
            other->n_counters <= room) {
            wanted += other->n_counters;
            n_groups++;
        }
    }
    return wanted > room ? n_groups : 1;
}

ssize_t read(int fd, void *buf, size_t nbytes) {
    const FakeGroup *group = fake_group(fd);
    uint64_t *words = buf;

    if (!group)
        return syscall(SYS_read, fd, buf, nbytes);

    size_t turns = fake_turns(group), n = group->torn ? 1 : group->n_events;
    if (turns == 0 && group->leader.pinned)
        return 0;

    /* The test's own thread is always taken to have run for a second. */
    assert(nbytes >= (3 + n) * sizeof(uint64_t));
    words[0] = n;
    words[1] = group->pid == 0 && group->enabled ? NSEC_PER_SEC : fake_enabled_time(group);
    words[2] = turns > 0 ? words[1] / turns : 0;
    for (size_t i = 0; i < n; i++)
        words[3 + i] =
            (uint64_t)((double)fake_rate(group, group->configs[i]) * (double)words[2] / 1e9);
    return (ssize_t)((3 + n) * sizeof(uint64_t));
}

#define FAKE_CPU "/sys/devices/system/cpu"
#define FAKE_PMUS "/sys/bus/event_source/devices"

static inline void fake_put(const char *pmu, const char *name, const char *line) {
    _cleanup_free_ char *folder = xasprintf(FAKE_PMUS "/%s", pmu);

    tree_put(folder, name, line);
}

/* Name, terms, name, terms..., nullptr. */
static inline void fake_events(const char *pmu, const char *const *events) {
    for (; *events; events += 2) {
        _cleanup_free_ char *name = xasprintf("events/%s", events[0]);

        fake_put(pmu, name, events[1]);
    }
}

static inline void fake_put_cpu(int cpu, const char *name, const char *format, int a, int b) {
    _cleanup_free_ char *folder = xasprintf(FAKE_CPU "/cpu%d", cpu);
    _cleanup_free_ char *line = *format == '-' ? xasprintf("%d-%d", a, b) : xasprintf("%d", a);

    tree_put(folder, name, line);
}

/* Two sockets of two dies, if there are enough cores. Resets the kernel too. */
static inline void fake_cpus(int n, int threads) {
    _cleanup_free_ char *online = xasprintf("0-%d", n - 1);

    fake = (struct FakeKernel){.n_counters = 16};
    tree_put(FAKE_CPU, "online", online);
    tree_put(FAKE_CPU, "present", online);
    tree_put(FAKE_CPU, "smt/active", threads > 1 ? "1" : "0");
    for (int cpu = 0; cpu < n; cpu++) {
        int first = cpu - cpu % threads;

        fake_put_cpu(cpu, "topology/physical_package_id", "", first * 2 / n, 0);
        fake_put_cpu(cpu, "topology/die_id", "", first * 4 / n % 2, 0);
        fake_put_cpu(cpu, "topology/core_id", "", cpu / threads, 0);
        fake_put_cpu(cpu, "topology/thread_siblings_list", "-", first, first + threads - 1);
    }
}

static inline void fake_x86_pmu(const char *pmu, const char *type) {
    static const char *const formats[][2] = {
        {"format/event", "config:0-7,32-35"},
        {"format/umask", "config:8-15"},
        {"format/edge", "config:18"},
        {"format/any", "config:21"},
        {"format/inv", "config:23"},
        {"format/cmask", "config:24-31"},
        {"format/offcore_rsp", "config1:0-63"},
        {"format/frontend", "config1:0-23"},
        {"format/ldlat", "config1:0-15"},
    };

    fake_put(pmu, "type", type);
    for (size_t i = 0; i < ELEMENTSOF(formats); i++)
        fake_put(pmu, formats[i][0], formats[i][1]);
}

static inline void fake_x86_model(int family, int model, int stepping) {
    _cleanup_free_ char *cpuinfo = xasprintf(
        "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\nstepping\t: %d",
        family == 6 ? "GenuineIntel" : "AuthenticAMD", family, model, stepping);

    tree_put("/proc", "cpuinfo", cpuinfo);
    tree_put("/proc", "sys/kernel/arch", "x86_64");
}

static inline void fake_x86(int family, int model, int stepping) {
    fake_x86_model(family, model, stepping);
    fake_x86_pmu("cpu", "4");
}

static inline void fake_arm_pmu(const char *pmu, int cpu, const char *midr, const char *slots) {
    _cleanup_free_ char *folder = xasprintf(FAKE_CPU "/cpu%d", cpu), *cpus = xasprintf("%d", cpu);

    tree_put("/proc", "sys/kernel/arch", "aarch64");
    tree_put(folder, "regs/identification/midr_el1", midr);
    fake_put(pmu, "type", cpu == 0 ? "8" : "9");
    fake_put(pmu, "cpus", cpus);
    fake_put(pmu, "format/event", "config:0-15");
    fake_put(pmu, "caps/slots", slots);
    fake_events(pmu,
                (const char *[]){"cpu_cycles", "event=0x11", "inst_retired", "event=0x8",
                                 "br_mis_pred", "event=0x10", "inst_spec", "event=0x1b", nullptr});
}

static inline void fake_slots_events(const char *pmu, int level) {
    fake.has_slots = true;
    fake_events(pmu, (const char *[]){
                         "slots", "event=0,umask=0x4", "topdown-retiring", "event=0,umask=0x80",
                         "topdown-bad-spec", "event=0,umask=0x81", "topdown-fe-bound",
                         "event=0,umask=0x82", "topdown-be-bound", "event=0,umask=0x83", nullptr});
    if (level > 1)
        fake_events(pmu, (const char *[]){"topdown-heavy-ops", "event=0,umask=0x84",
                                          "topdown-br-mispredict", "event=0,umask=0x85",
                                          "topdown-fetch-lat", "event=0,umask=0x86",
                                          "topdown-mem-bound", "event=0,umask=0x87", nullptr});
}

static inline void fake_atom_events(const char *pmu) {
    fake_events(pmu, (const char *[]){"topdown-retiring", "event=0xc2", "topdown-bad-spec",
                                      "event=0x73", "topdown-fe-bound", "event=0x71",
                                      "topdown-be-bound", "event=0x74", nullptr});
}

static inline void fake_total_slots_events(bool smt) {
    fake_events(
        "cpu",
        (const char *[]){"topdown-total-slots",
                         smt ? "event=0x3c,umask=0x0,any=1" : "event=0x3c,umask=0x0",
                         "topdown-total-slots.scale", smt ? "2" : "4", "topdown-recovery-bubbles",
                         smt ? "event=0xd,umask=0x1,cmask=1,any=1" : "event=0xd,umask=0x1,cmask=1",
                         "topdown-recovery-bubbles.scale", smt ? "2" : "4", "topdown-slots-issued",
                         "event=0xe,umask=0x1", "topdown-slots-retired", "event=0xc2,umask=0x2",
                         "topdown-fetch-bubbles", "event=0x9c,umask=0x1", nullptr});
}

/* Alder Lake with one core of each kind. */
static inline void fake_hybrid(void) {
    fake_cpus(2, 1);
    fake_x86_model(6, 0x97, 2);
    fake_x86_pmu("cpu_core", "4");
    fake_x86_pmu("cpu_atom", "10");
    fake_put("cpu_core", "cpus", "0");
    fake_put("cpu_atom", "cpus", "1");
    fake_slots_events("cpu_core", 2);
    fake_atom_events("cpu_atom");
    fake.first_atom = 1;
}
