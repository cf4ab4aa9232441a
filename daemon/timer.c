#include "daemon/timer.h"

#include "common/alloc.h"
#include "common/clock.h"

sd_event_source *timer_new(sd_event *loop, uint64_t slack, sd_event_time_handler_t handler,
                           void *userdata) {
    sd_event_source *timer = nullptr;

    /* A loop's timers share one descriptor, taken at start; after that only memory can run out. */
    sd_event_add_time(loop, &timer, CLOCK_MONOTONIC, UINT64_MAX, MAX(slack / NSEC_PER_USEC, 1),
                      handler, userdata);
    timer_stop(must_allocate(timer));
    return timer;
}

void timer_set(sd_event_source *timer, uint64_t delay) {
    timer_set_at(timer, clock_now() + delay);
}

void timer_set_at(sd_event_source *timer, uint64_t time) {
    sd_event_source_set_time(timer, (time + NSEC_PER_USEC - 1) / NSEC_PER_USEC);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void timer_stop(sd_event_source *timer) {
    sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
