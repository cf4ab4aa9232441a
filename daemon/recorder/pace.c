#include "daemon/recorder/pace.h"

#include "common/log.h"

/* A wait is at most this part of the time since there was last a reason to hurry. */
#define CALM_SHARE 2

/* A short recording, or a host that is never calm, does not repay a doorbell. */
#define CALM_TO_OPEN (2 * NSEC_PER_SEC)

void pace_reset(Pace *pace) {
    sd_event_source_disable_unref(pace->bell);
    doorbell_free(pace->doorbell);
    *pace = (Pace){.timer = pace->timer};
}

static int on_bell(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Pace *pace = userdata;
    uint64_t soon = (clock_now() + PACE_INTERVAL_MIN) / NSEC_PER_USEC, planned = UINT64_MAX;

    pace->listening = false;
    sd_event_source_get_time(pace->timer, &planned);
    return sd_event_source_set_time(pace->timer, MIN(planned, soon));
}

static void pace_open(Pace *pace, const CpuSet *online) {
    Error error;

    int r = doorbell_open(online, &pace->doorbell, &error);
    if (r >= 0 && (r = sd_event_add_io(sd_event_source_get_event(pace->timer), &pace->bell,
                                       doorbell_fd(pace->doorbell), EPOLLIN, on_bell, pace)) < 0)
        error_format(&error, r, "cannot watch for new processes: %m");
    if (r < 0) {
        log_debug("%s", error.message);
        pace_reset(pace);
        pace->refused = true;
    }
}

static uint64_t calm_time(const Pace *pace, uint64_t since, uint64_t now) {
    return now - MIN(MAX(since, pace->stirred), now);
}

void pace_listen(Pace *pace, const Tracker *tracker, const CpuSet *online) {
    uint64_t calm = calm_time(pace, tracker->changed, clock_now());

    if (pace->listening || calm < CALM_SHARE * PACE_INTERVAL_MIN)
        return;
    if (!pace->doorbell && !pace->refused && tracker->host && calm >= CALM_TO_OPEN)
        pace_open(pace, online);
    if (!pace->doorbell)
        return;

    /* In this order: enabling uses up a ring's readiness, and a full one never gets ready again. */
    pace->listening = sd_event_source_set_enabled(pace->bell, SD_EVENT_ONESHOT) >= 0;
    doorbell_clear(pace->doorbell);
}

uint64_t pace_next(const Pace *pace, const Tracker *tracker, uint64_t now) {
    uint64_t calm = pace->listening ? calm_time(pace, tracker->processes.exposed, now) : 0;

    return now + MAX(calm / CALM_SHARE, PACE_INTERVAL_MIN);
}
