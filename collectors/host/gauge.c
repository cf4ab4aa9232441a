#include "collectors/host/gauge.h"

#include <fcntl.h>

#include "common/sysroot.h"

/* The shortest that the kernel grants without privileges. */
#define PRESSURE_WINDOW_USEC 2000000

#define NEEDS_PSI "a kernel with CONFIG_PSI, booted with psi=1"

static const struct {
    const char *host_file, *cgroup_file, *needs;
} sources[] = {
    [SYMPTOM_CPU_USAGE] = {"/proc/stat", "cpu.stat", "/proc and cgroup v2"},
    [SYMPTOM_CPU_PRESSURE] = {"/proc/pressure/cpu", "cpu.pressure", NEEDS_PSI},
    [SYMPTOM_MEMORY_PRESSURE] = {"/proc/pressure/memory", "memory.pressure", NEEDS_PSI},
    [SYMPTOM_IO_PRESSURE] = {"/proc/pressure/io", "io.pressure", NEEDS_PSI},
    [SYMPTOM_CPU_THROTTLING] = {"/proc/stat", "cpu.stat", "a quota: CPUQuota=, or cpu.max"},
    [SYMPTOM_OOM_KILL] = {"/proc/vmstat", "memory.events",
                          "cgroup v2's memory controller (MemoryAccounting=yes)"},
};

static bool is_pressure(Symptom symptom) {
    return symptom >= SYMPTOM_CPU_PRESSURE && symptom <= SYMPTOM_IO_PRESSURE;
}

static int gauge_refuse(Symptom symptom, int code, Error *error) {
    if (code == -ENOENT || code == -EOPNOTSUPP || code == -ENODATA)
        return error_set(error, code, "%s needs %s", symptom_name(symptom), sources[symptom].needs);
    return error_set(error, code, "cannot read the kernel's totals for %s: %m",
                     symptom_name(symptom));
}

static int source_open(Symptom symptom, int cgroup_fd, int flags) {
    if (cgroup_fd < 0)
        return sysroot_open(flags, "%s", sources[symptom].host_file);

    int fd = openat(cgroup_fd, sources[symptom].cgroup_file, flags | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

static int pressure_arm(Symptom symptom, int cgroup_fd, double alarm) {
    _cleanup_close_ int fd = source_open(symptom, cgroup_fd, O_RDWR | O_NONBLOCK);
    char request[64];

    int n = snprintf(request, sizeof(request), "some %.0f %d", MAX(alarm * PRESSURE_WINDOW_USEC, 1),
                     PRESSURE_WINDOW_USEC);
    int r = fd < 0 ? fd : io_write_all(fd, request, n + 1);
    return r < 0 ? r : TAKE_FD(fd);
}

int gauge_open(Gauge *gauge, Symptom symptom, int cgroup_fd, double alarm, Error *error) {
    /* Arming takes write access, which a sandbox may not give; reading does not. */
    int armed = is_pressure(symptom) ? pressure_arm(symptom, cgroup_fd, alarm) : -1;
    int fd = armed >= 0 ? armed : source_open(symptom, cgroup_fd, O_RDONLY);
    if (fd < 0)
        return gauge_refuse(symptom, fd, error);

    *gauge = (Gauge){
        .symptom = symptom,
        .whole_host = cgroup_fd < 0,
        .notifies = armed >= 0 || (symptom == SYMPTOM_OOM_KILL && cgroup_fd >= 0),
        .fd = fd,
    };
    return 0;
}

void gauge_close(Gauge *gauge) {
    closep(&gauge->fd);
    *gauge = GAUGE_INIT;
}

/* The number after the first `label`. */
static bool number_after(const char *text, const char *label, uint64_t *ret) {
    const char *found = strstr(text, label);

    if (found)
        *ret = strtoull(found + strlen(label), nullptr, 10);
    return found;
}

/* The first line of /proc/stat. What follows its eighth column is already counted in the first two.
 */
static bool host_usage_parse(const char *text, GaugeReading *reading) {
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        COLUMNS = 8
    };
    const char *at = startswith(text, "\ncpu ");

    for (int column = 0; at && column < COLUMNS; column++) {
        char *end;
        uint64_t ticks = strtoull(at, &end, 10);

        reading->whole += ticks;
        reading->amount += column == IDLE || column == IO_WAIT ? 0 : ticks;
        at = end;
    }
    return at;
}

static bool reading_parse(const Gauge *gauge, const char *text, GaugeReading *reading) {
    if (gauge->symptom == SYMPTOM_OOM_KILL)
        return number_after(text, "\noom_kill ", &reading->amount);
    if (gauge->symptom == SYMPTOM_CPU_THROTTLING)
        return number_after(text, "\nnr_throttled ", &reading->amount) &&
               number_after(text, "\nnr_periods ", &reading->whole);
    if (gauge->symptom == SYMPTOM_CPU_USAGE && gauge->whole_host)
        return host_usage_parse(text, reading);

    /* Of pressure, the line for "some" comes first. */
    reading->whole = reading->time / NSEC_PER_USEC;
    return number_after(text, is_pressure(gauge->symptom) ? " total=" : "\nusage_usec ",
                        &reading->amount);
}

int gauge_read(const Gauge *gauge, GaugeReading *ret, Error *error) {
    char text[16 * KIB];

    /* With a newline in front, every line starts the same way. */
    text[0] = '\n';
    ssize_t n = pread(gauge->fd, text + 1, sizeof(text) - 2, 0);
    if (n < 0)
        return gauge_refuse(gauge->symptom, negative_errno(), error);
    text[n + 1] = '\0';

    GaugeReading reading = {.time = clock_now()};
    if (!reading_parse(gauge, text, &reading))
        return gauge_refuse(gauge->symptom, -ENODATA, error);

    *ret = reading;
    return 0;
}
