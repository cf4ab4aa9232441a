#pragma once

#include <systemd/sd-event.h>

#include "common/macro.h"

/* A one-shot timer on CLOCK_MONOTONIC, off until it is set. It may fire up to `slack` late, which
 * lets it share a wake-up. Free it with sd_event_source_disable_unref(). */
sd_event_source *timer_new(sd_event *loop, uint64_t slack, sd_event_time_handler_t handler,
                           void *userdata);
void timer_set(sd_event_source *timer, uint64_t delay);
void timer_set_at(sd_event_source *timer, uint64_t time);
void timer_stop(sd_event_source *timer);
