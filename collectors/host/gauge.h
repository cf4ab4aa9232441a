#pragma once

/* The kernel's running total for one symptom, of the host or of a cgroup. */

#include "config/trigger-settings.h"

/* Between two readings the symptom's share is the gain in `amount` over the gain in `whole`. A
 * count of events has no whole. */
typedef struct GaugeReading {
    uint64_t time;
    uint64_t amount, whole;
} GaugeReading;

typedef struct Gauge {
    Symptom symptom;
    bool whole_host;
    bool notifies; /* by EPOLLPRI on `fd` */
    int fd;
} Gauge;

#define GAUGE_INIT ((Gauge){.fd = -1})

/* `cgroup_fd` is negative for the host. Where the kernel can, it is asked to notify of every OOM
 * kill, or of pressure above the share `alarm`. */
int gauge_open(Gauge *gauge, Symptom symptom, int cgroup_fd, double alarm, Error *error);
void gauge_close(Gauge *gauge);

/* -ENODEV once the cgroup has been removed. */
int gauge_read(const Gauge *gauge, GaugeReading *ret, Error *error);
