#include <inttypes.h>
#include <sys/resource.h>

#include "collectors/host/capability.h"
#include "collectors/pmu/perf-open.h"
#include "common/alloc.h"
#include "common/sysroot.h"

int perf_paranoid_level(void) {
    int level = PARANOID_MAINLINE_MAX;

    sysroot_read_int(&level, "/proc/sys/kernel/perf_event_paranoid");
    return level;
}

static char *explain_paranoid(const char *what, int level, int needed) {
    return xasprintf("%s is not allowed while kernel.perf_event_paranoid is %d; run as root or "
                     "with %s, or run 'sysctl kernel.perf_event_paranoid=%d'",
                     what, level, level > PARANOID_MAINLINE_MAX ? "CAP_SYS_ADMIN" : "CAP_PERFMON",
                     needed);
}

static char *explain_denial(const struct perf_event_attr *attr, pid_t pid) {
    bool admin = capability_held(CAP_SYS_ADMIN), perfmon = admin || capability_held(CAP_PERFMON);
    int level = perf_paranoid_level();

    if (!(level > PARANOID_MAINLINE_MAX ? admin : perfmon)) {
        if (pid < 0 && level > 0)
            return explain_paranoid("watching whole CPUs", level, 0);
        if (!attr->exclude_kernel && level > 1)
            return explain_paranoid("watching the kernel", level, 1);
        if (level > PARANOID_MAINLINE_MAX)
            return explain_paranoid("using perf events", level, PARANOID_MAINLINE_MAX);
        if (attr->type == PERF_TYPE_TRACEPOINT && level > -1)
            return explain_paranoid("reading a tracepoint", level, -1);
    }
    if (pid > 0 && !perfmon)
        return xasprintf("process %d belongs to another user or is protected; run as root or with "
                         "CAP_PERFMON",
                         pid);
    return xstrdup("a container, seccomp filter or security module forbids it; allow "
                   "perf_event_open there, or run on the host");
}

static char *explain_descriptors(void) {
    struct rlimit limit = {};

    getrlimit(RLIMIT_NOFILE, &limit);
    return xasprintf("the limit of %ju open files is reached, as each event takes one for every "
                     "CPU and thread; raise it with 'ulimit -n' or LimitNOFILE=",
                     (uintmax_t)limit.rlim_cur);
}

static char *explain_refusal(const struct perf_event_attr *attr, int cpu) {
    uint64_t most;
    CpuSet online;

    if (attr->freq && sysroot_read_u64(&most, "/proc/sys/kernel/perf_event_max_sample_rate") >= 0 &&
        attr->sample_freq > most)
        return xasprintf("%" PRIu64 " Hz is above this host's limit of %" PRIu64 " Hz; lower the "
                         "frequency or raise the sysctl kernel.perf_event_max_sample_rate",
                         (uint64_t)attr->sample_freq, most);
    if (cpu >= 0 && sysroot_read_cpus(&online, "/sys/devices/system/cpu/online") >= 0 &&
        !cpuset_has(&online, cpu))
        return xasprintf("CPU %d is not online; 'tacho host' lists those that are", cpu);
    if (attr->precise_ip > 0)
        return xstrdup("its PMU cannot sample that precisely; leave out a 'p' modifier");
    return xasprintf("this host cannot %s it as asked; check its terms, modifiers and group, or "
                     "use cpu-clock",
                     attr->sample_period > 0 ? "sample" : "count");
}

static char *explain(int code, const struct perf_event_attr *attr, pid_t pid, int cpu) {
    switch (-code) {
    case EACCES:
    case EPERM:
        return explain_denial(attr, pid);
    case EMFILE:
        return explain_descriptors();
    case EINVAL:
    case ENODEV:
    case EOPNOTSUPP:
        return explain_refusal(attr, cpu);
    case ENOENT:
    case ENXIO:
        return xstrdup("this host has no counter for it (virtual machines often have no PMU); "
                       "cpu-clock works everywhere");
    case ESRCH:
        return xasprintf("there is no process %d; check the pid", pid);
    case EBUSY:
        return xstrdup("another program has its PMU to itself; stop that one, or use cpu-clock");
    case EOVERFLOW:
        return xasprintf("stacks of %u frames need a higher sysctl kernel.perf_event_max_stack",
                         attr->sample_max_stack);
    case ENOSYS:
        return xstrdup("this kernel, emulator or sandbox has no perf_event_open; it takes a kernel "
                       "built with CONFIG_PERF_EVENTS");
    default:
        return xasprintf("%s; 'tacho doctor' shows what this host allows", strerrordesc_np(-code));
    }
}

int perf_open_explain(int code, const char *name, const struct perf_event_attr *attr, pid_t pid,
                      int cpu, Error *error) {
    _cleanup_free_ char *cause = explain(code, attr, pid, cpu);

    /* That one is ours, and means nothing to the user. */
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY)
        return error_set(error, code, "cannot record: %s", cause);
    return error_set(error, code, "cannot open event %s: %s", name, cause);
}
