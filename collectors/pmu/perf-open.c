#include "collectors/pmu/perf-open.h"

#include <sys/syscall.h>

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd, unsigned long flags) {
    if (attr->size == 0)
        attr->size = sizeof(*attr);

    long fd = syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, flags | PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? negative_errno() : (int)fd;
}
