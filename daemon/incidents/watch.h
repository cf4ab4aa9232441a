#pragma once

/* Reads the gauge of one trigger, through restarts of its unit, and tells when the condition holds.
 * It sleeps while the kernel can be relied on to wake it. */

#include <jansson.h>
#include <systemd/sd-event.h>

#include "config/trigger-settings.h"

typedef struct Watch Watch;

/* `reason` is a sentence for people. It must not free the watch. */
typedef void (*WatchHandler)(void *userdata, const char *reason, json_t *readings);

/* Borrows `trigger`. A gauge that cannot be read is logged once, and tried again. */
Watch *watch_new(sd_event *loop, const TriggerSettings *trigger, WatchHandler handler,
                 void *userdata);
void watch_free(Watch *watch);

/* "notified", "polling", "waiting" for its unit or cgroup, or "failing". */
const char *watch_state(const Watch *watch);

/* nullptr unless it is failing. */
const char *watch_error(const Watch *watch);
