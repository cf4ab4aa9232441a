#pragma once

/* How soon the rings are drained again. Each drain costs a wake-up, and each wait lets more
 * processes exit before their files are opened. Those at risk are young, and run code that is not
 * installed on the host. The waits grow with the time since such code was last mapped, and a
 * doorbell cuts them short. */

#include <systemd/sd-event.h>

#include "collectors/processes/doorbell.h"
#include "collectors/processes/tracker.h"
#include "common/clock.h"

#define PACE_INTERVAL_MIN (100 * NSEC_PER_MSEC)

typedef struct Pace {
    sd_event_source *timer; /* the one that drains, which is borrowed */
    Doorbell *doorbell;
    sd_event_source *bell;
    uint64_t stirred; /* when there was last another reason to hurry */
    bool listening;   /* nothing has rung since the doorbell was cleared */
    bool refused;     /* there is no doorbell to be had */
} Pace;

/* Also for when CPUs have gone or come: the doorbell is opened again when it is next wanted. */
void pace_reset(Pace *pace);

/* Call it before each drain. What happens from then on either is in that drain or rings. */
void pace_listen(Pace *pace, const Tracker *tracker, const CpuSet *online);

/* The time of the next drain. */
uint64_t pace_next(const Pace *pace, const Tracker *tracker, uint64_t now);
