#include "collectors/host/hotplug.h"

#include <fcntl.h>

#include "common/clock.h"
#include "common/sysroot.h"

/* The two clocks are not read at one instant. */
#define SUSPEND_MIN (10 * NSEC_PER_MSEC)

bool hotplug_happened(Hotplug *hotplug) {
    uint64_t now = clock_now(), suspended = clock_read(CLOCK_BOOTTIME) - now;
    char uevents[sizeof(hotplug->uevents)] = "";

    if (!TAKE_VALUE(hotplug->opened, true) || hotplug->fd < 0)
        hotplug->fd = sysroot_open(O_RDONLY, "/sys/kernel/uevent_seqnum");

    bool same = pread(hotplug->fd, uevents, sizeof(uevents) - 1, 0) > 0 &&
                streq(uevents, hotplug->uevents) &&
                (int64_t)(suspended - hotplug->suspended) < (int64_t)SUSPEND_MIN;
    memcpy(hotplug->uevents, uevents, sizeof(uevents));
    hotplug->suspended = suspended;
    return !same;
}

void hotplug_done(Hotplug *hotplug) {
    if (hotplug->opened)
        closep(&hotplug->fd);
    *hotplug = (Hotplug){};
}
