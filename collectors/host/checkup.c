#include "collectors/host/checkup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "collectors/bpf/kernel-unwinder.h"
#include "collectors/host/capability.h"
#include "collectors/host/cgroup.h"
#include "collectors/host/gauge.h"
#include "collectors/host/host.h"
#include "collectors/host/namespaces.h"
#include "collectors/pmu/event.h"
#include "collectors/pmu/perf-open.h"
#include "collectors/pmu/tracepoint.h"
#include "collectors/topdown/topdown-choice.h"
#include "common/alloc.h"
#include "common/size.h"
#include "common/strv.h"
#include "common/sysroot.h"

/* For each CPU: enough for a recording at the default rate beside the rolling one. */
#define LOCKED_PER_CPU (2 * MIB)

#define found(finding, ...) error_set(finding, 0, __VA_ARGS__)

/* Opens the event for sampling, for this process if `pid` is 0 and for a whole CPU if it is -1. */
static int try_sampling(const char *text, pid_t pid, Error *finding) {
    _cleanup_(event_list_done) EventList list = {};
    CpuSet online = {};

    int r = event_list_parse(&list, text, nullptr, finding);
    if (r < 0)
        return r;

    Event *event = list.events;
    event->attr.disabled = 1;
    event->attr.sample_period = NSEC_PER_SEC;
    host_online_cpus(&online);

    int cpu = pid < 0 ? cpuset_next(&online, 0) : cpuset_next(&event->cpus, 0);
    _cleanup_close_ int fd = perf_open(&event->attr, pid, cpu, -1, 0);
    return fd < 0 ? perf_open_explain(fd, event->name, &event->attr, pid, cpu, finding) : 0;
}

static int check_own_commands(Error *finding) {
    return namespaces_check(finding)
               ?: try_sampling("cpu-clock:u", 0, finding) ?: found(finding, "can be sampled");
}

static int check_pid_namespace(Error *finding) {
    if (namespaces_own_pids() != 0)
        return error_set(finding, -EXDEV,
                         "not the host's; give the container that one, with --pid=host or hostPID");
    return found(finding, "the host's");
}

static int check_whole_host(Error *finding) {
    return try_sampling("cpu-clock", -1, finding)
               ?: found(finding,
                        "can be sampled, with the kernel (kernel.perf_event_paranoid is %d)",
                        perf_paranoid_level());
}

static int check_sample_rate(Error *finding) {
    uint64_t most = 0;

    int r = sysroot_read_u64(&most, "/proc/sys/kernel/perf_event_max_sample_rate");
    if (r < 0)
        return error_set(finding, r,
                         "cannot read kernel.perf_event_max_sample_rate: %m; mount /proc");
    if (most < SAMPLING_FREQUENCY_DEFAULT)
        return error_set(finding, -ERANGE,
                         "only %" PRIu64 " Hz; raise the sysctl kernel.perf_event_max_sample_rate",
                         most);
    return found(finding, "up to %" PRIu64 " Hz", most);
}

static int check_kernel_symbols(Error *finding) {
    _cleanup_free_ char *line = nullptr;
    size_t capacity = 0;

    int fd = sysroot_open(O_RDONLY, "/proc/kallsyms");
    if (fd < 0)
        return error_set(finding, fd,
                         "cannot open /proc/kallsyms: %m; turn off ProtectKernelTunables=, or run "
                         "outside the container");

    /* Per-CPU variables come first, and may truly be at 0. */
    _cleanup_(fclosep) FILE *file = must_allocate(fdopen(fd, "r"));
    while (getline(&line, &capacity, file) > 0 && !strcasestr(line, " t "))
        continue;
    if (line && strtoull(line, nullptr, 16) != 0)
        return found(finding, "/proc/kallsyms gives addresses");
    return error_set(finding, -EPERM,
                     "/proc/kallsyms hides addresses; run as root or with CAP_SYSLOG, and with the "
                     "sysctl kernel.kptr_restrict below 2");
}

/* Even a process's own map_files take a capability; another user's take two more. */
static int check_binaries(Error *finding) {
    _cleanup_(strv_freep) char **mappings = nullptr;

    sysroot_list(&mappings, "/proc/self/map_files");
    if (mappings && *mappings && sysroot_exists("/proc/self/map_files/%s", *mappings) &&
        capability_held(CAP_SYS_PTRACE) &&
        (capability_held(CAP_DAC_READ_SEARCH) || capability_held(CAP_DAC_OVERRIDE)))
        return found(finding, "can be opened, deleted or in a container too");
    return error_set(finding, -EPERM,
                     "the files that other users' processes map cannot be opened; run as root or "
                     "with CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and CAP_CHECKPOINT_RESTORE");
}

static int check_locked_memory(Error *finding) {
    char have[SIZE_TEXT_MAX], want[SIZE_TEXT_MAX];
    struct rlimit limit = {};
    uint64_t granted_kb = 0;
    CpuSet online = {};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (capability_held(CAP_IPC_LOCK) || perf_paranoid_level() < 0 ||
        limit.rlim_cur == RLIM_INFINITY)
        return found(finding, "no limit");

    host_online_cpus(&online);
    sysroot_read_u64(&granted_kb, "/proc/sys/kernel/perf_event_mlock_kb");
    uint64_t per_cpu = granted_kb * KIB + limit.rlim_cur / MAX(cpuset_count(&online), 1);
    if (per_cpu >= LOCKED_PER_CPU)
        return found(finding, "%s for each CPU", size_format(per_cpu, have));
    return error_set(finding, -ENOMEM,
                     "%s for each CPU is less than %s; run with CAP_IPC_LOCK, or raise 'ulimit -l' "
                     "or the sysctl kernel.perf_event_mlock_kb",
                     size_format(per_cpu, have), size_format(LOCKED_PER_CPU, want));
}

static int check_pmu(Error *finding) {
    int r = try_sampling("cycles:u", 0, finding);

    if (r == -ENOENT || r == -EOPNOTSUPP)
        return error_set(finding, r,
                         "cycles cannot be sampled; in a virtual machine, choose a type or CPU "
                         "model that passes the PMU through");
    return r ?: found(finding, "cycles can be sampled");
}

static int check_topdown(Error *finding) {
    _cleanup_(pmu_list_done) PmuList list = {};
    _cleanup_(buffer_done) Buffer text = {};
    int missing = 0;

    int r = pmu_list_load(&list, finding);
    if (r < 0)
        return r;

    for (size_t i = 0; i < MAX(list.n_cores, 1); i++) {
        const Pmu *pmu = list.n_cores > 0 ? &list.pmus[i] : nullptr;
        TopdownVerdict verdict;

        r = topdown_describe(&list, pmu, nullptr, &verdict, finding);
        if (r < 0)
            return r;
        if (streq(verdict.mechanism, "unavailable"))
            missing = -EOPNOTSUPP;
        if (pmu)
            buffer_printf(&text, "%s%s: %s: ", i > 0 ? "; " : "", pmu->name, verdict.mechanism);
        buffer_printf(&text, "%s", verdict.reason);
    }
    return error_set(finding, missing, "%s", (char *)text.data);
}

static int check_tracepoints(Error *finding) {
    return tracepoint_check(finding) ?: found(finding, "tracefs can be read");
}

static int check_btf(Error *finding) {
    if (!sysroot_exists("/sys/kernel/btf/vmlinux"))
        return error_set(finding, -ENOENT,
                         "no /sys/kernel/btf/vmlinux; use a kernel with CONFIG_DEBUG_INFO_BTF");
    return found(finding, "the kernel describes its types");
}

static int check_bpf(Error *finding) {
    return MIN(kernel_unwinder_probe(finding), 0) ?: found(finding, "the unwinder loads");
}

static int check_cgroups(Error *finding) {
    _cleanup_close_ int fd = cgroup_open("/");

    if (fd == -ENOMEDIUM)
        return error_set(finding, fd, "not mounted; boot with systemd.unified_cgroup_hierarchy=1");
    if (fd < 0)
        return error_set(finding, fd, "cannot open the hierarchy: %m; run as root");
    return found(finding, "mounted");
}

static int check_pressure(Error *finding) {
    _cleanup_(gauge_close) Gauge gauge = GAUGE_INIT;
    GaugeReading reading;

    return gauge_open(&gauge, SYMPTOM_CPU_PRESSURE, -1, 1, finding)
               ?: gauge_read(&gauge, &reading, finding)
               ?: found(finding, gauge.notifies ? "the kernel can notify" : "can be polled");
}

const Check host_checks[] = {
    {"own-commands", "nothing can be recorded", true, check_own_commands},
    {"whole-host", "only your own commands and processes can be recorded", true, check_whole_host},
    {"pid-namespace", "processes outside it are left out", false, check_pid_namespace},
    {"sample-rate", "recordings cannot run at the default 997 Hz", false, check_sample_rate},
    {"kernel-symbols", "the kernel's functions have no names", false, check_kernel_symbols},
    {"binaries", "other users' processes lack names and whole stacks", false, check_binaries},
    {"locked-memory", "buffers are smaller, and samples may be lost", false, check_locked_memory},
    {"pmu", "recordings sample cpu-clock", false, check_pmu},
    {"topdown", "files hold no pipeline breakdown", false, check_topdown},
    {"tracepoints", "-e takes no SYSTEM:NAME", false, check_tracepoints},
    {"btf", "no BPF program can be loaded", false, check_btf},
    {"bpf", "stacks cost more to unwind, and there is no --off-cpu", false, check_bpf},
    {"cgroup-v2", "no unit or cgroup can be chosen, watched or named", false, check_cgroups},
    {"psi", "triggers cannot watch pressure", false, check_pressure},
    {},
};
