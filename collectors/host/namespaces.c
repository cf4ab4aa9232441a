#include "collectors/host/namespaces.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/sysroot.h"

#define HOST_PID_NAMESPACE 0xeffffffcU

/* The line has a pid for each namespace, from that of /proc inwards. */
static bool status_is_nested(const char *status) {
    const char *line = strstr(status, "\nNSpid:\t");

    if (!line)
        return false;
    line += strlen("\nNSpid:\t");
    return line[strcspn(line, "\t\n")] == '\t';
}

static bool clock_is_shifted(void) {
    _cleanup_free_ char *offsets = nullptr;
    char *rest;

    if (sysroot_read(&offsets, "/proc/self/timens_offsets") < 0 ||
        !startswith(offsets, "monotonic"))
        return false;
    return strtoll(offsets + strlen("monotonic"), &rest, 10) != 0 ||
           strtoll(rest, nullptr, 10) != 0;
}

int namespaces_check(Error *error) {
    _cleanup_free_ char *status = nullptr;

    int r = sysroot_read(&status, "/proc/self/status");
    if (r < 0 && r != -ENOENT)
        return error_set(error, r, "cannot read /proc/self/status: %m; check 'ulimit -n'");
    if (r < 0 || status_is_nested(status))
        return error_set(error, -EXDEV,
                         "/proc does not show this pid namespace; mount one that does, as "
                         "'unshare --mount-proc' would");
    if (clock_is_shifted())
        return error_set(error, -EXDEV,
                         "a time namespace shifts the monotonic clock from that of the samples; "
                         "run tacho outside it");
    return 0;
}

uint32_t namespaces_own_pids(void) {
    _cleanup_close_ int fd = sysroot_open(O_RDONLY, "/proc/self/ns/pid");
    struct stat status;

    return fd < 0 || fstat(fd, &status) < 0 || status.st_ino == HOST_PID_NAMESPACE
               ? 0
               : (uint32_t)status.st_ino;
}

bool namespaces_pids_differ(pid_t pid) {
    _cleanup_free_ char *status = nullptr;

    /* A process outside our namespace has no pid in it. */
    return pid == 0 ||
           (sysroot_read(&status, "/proc/%d/status", pid) >= 0 && status_is_nested(status));
}
