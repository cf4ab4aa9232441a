#include "daemon/incidents/watch.h"

#include <fcntl.h>
#include <math.h>

#include "collectors/host/cgroup.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timespan.h"
#include "daemon/incidents/rule.h"
#include "daemon/timer.h"

#define SEARCH_INTERVAL NSEC_PER_SEC
#define RETRY_INTERVAL (5 * NSEC_PER_SEC)
#define TIMER_SLACK (50 * NSEC_PER_MSEC)

/* A cgroup at its memory limit announces that a hundred times a second. */
#define NOTIFICATIONS_PER_SECOND_MAX 10

/* The kernel wakes a watch at this share of its threshold, so that readings run by the time it is
 * crossed. */
#define ALARM_SHARE 0.5

typedef struct Probe {
    Gauge gauge;
    sd_event_source *source; /* if the kernel notifies */
} Probe;

struct Watch {
    sd_event *loop;
    const TriggerSettings *trigger;
    WatchHandler handler;
    void *userdata;

    Probe own;
    Rule rule;
    sd_event_source *timer;
    bool awake;  /* the timer reads the gauge */
    bool missed; /* the cgroup has been absent, so one that is found now is new */
    Error error; /* empty while all is well */

    /* Of the cgroup's parent, which outlasts it. */
    char *entry;
    sd_event_source *changes;
    Probe witness;
    uint64_t witnessed;
};

static void watch_step(Watch *watch);

static const char *watch_scope(const Watch *watch) {
    const Sampling *scope = &watch->trigger->sampling;

    return scope->unit ?: scope->cgroup && !streq(scope->cgroup, "/") ? scope->cgroup : nullptr;
}

static bool watch_counts_kills(const Watch *watch) {
    return watch->trigger->when.symptom == SYMPTOM_OOM_KILL;
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    watch_step(userdata);
    return 0;
}

static int on_notification(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Watch *watch = userdata;

    /* A step out of turn would judge a share by too short an interval. */
    if (!watch->awake || watch_counts_kills(watch) || (events & EPOLLERR))
        watch_step(watch);
    return 0;
}

static int on_change(sd_event_source *source, const struct inotify_event *event, void *userdata) {
    Watch *watch = userdata;

    /* By the timer, because a step may replace this source. */
    if (event->len == 0 || streq(event->name, watch->entry))
        timer_set(watch->timer, 0);
    return 0;
}

static void probe_close(Probe *probe) {
    probe->source = sd_event_source_disable_unref(probe->source);
    gauge_close(&probe->gauge);
}

static int probe_open(Probe *probe, Watch *watch, int cgroup_fd, Error *error) {
    Condition when = watch->trigger->when;

    probe_close(probe);
    int r = gauge_open(&probe->gauge, when.symptom, cgroup_fd, when.threshold * ALARM_SHARE, error);
    if (r >= 0 && probe->gauge.notifies &&
        sd_event_add_io(watch->loop, &probe->source, probe->gauge.fd, EPOLLPRI, on_notification,
                        watch) >= 0)
        sd_event_source_set_ratelimit(probe->source, NSEC_PER_SEC / NSEC_PER_USEC,
                                      NOTIFICATIONS_PER_SECOND_MAX);
    return r;
}

/* The kills below the cgroup's parent since this was last asked. */
static uint64_t witness_ask(Watch *watch) {
    GaugeReading reading;

    if (watch->witness.gauge.fd < 0 || gauge_read(&watch->witness.gauge, &reading, nullptr) < 0) {
        probe_close(&watch->witness);
        return 0;
    }
    return reading.amount - TAKE_VALUE(watch->witnessed, reading.amount);
}

/* Nothing in a cgroup announces its removal, and systemd may remove it before a kill has been read
 * from it. The parent tells of both. */
static void watch_parent(Watch *watch, int cgroup_fd, const char *path) {
    _cleanup_close_ int parent = openat(cgroup_fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    free(watch->entry);
    watch->entry = xstrdup(basename(path));
    watch->changes = sd_event_source_disable_unref(watch->changes);
    if (parent < 0)
        return;

    sd_event_add_inotify_fd(watch->loop, &watch->changes, parent, IN_CREATE | IN_DELETE, on_change,
                            watch);
    if (watch_counts_kills(watch) && probe_open(&watch->witness, watch, parent, nullptr) >= 0)
        witness_ask(watch);
}

/* Returns 1 if the gauge is open, and 0 while there is no such cgroup. */
static int watch_attach(Watch *watch, Error *error) {
    const Sampling *scope = &watch->trigger->sampling;
    _cleanup_free_ char *found = nullptr;

    const char *name = watch_scope(watch);
    if (!name)
        return probe_open(&watch->own, watch, -1, error) ?: 1;

    int r = scope->unit ? cgroup_find_unit(scope->unit, &found) : 0;
    const char *path = found ?: name;
    _cleanup_close_ int fd = r < 0 ? r : cgroup_open(path);
    if (fd == -ENOENT) {
        watch->missed = true;
        return 0;
    }
    if (fd == -ENOMEDIUM)
        return error_set(error, fd, "cgroup v2 is not mounted; see 'tacho doctor'");
    if (fd < 0)
        return error_set(error, fd, "cannot open the cgroup of %s: %m", path);

    watch_parent(watch, fd, path);
    r = probe_open(&watch->own, watch, fd, error);
    if (r < 0)
        return r;

    /* A new cgroup counts from zero, and may have had its first kill already. */
    if (watch->missed && watch_counts_kills(watch))
        rule_feed(&watch->rule, watch->trigger, (GaugeReading){.time = clock_now()});
    watch->missed = false;
    return 1;
}

static void watch_detach(Watch *watch) {
    probe_close(&watch->own);
    watch->rule = (Rule){};
}

static char *watch_reason(const Watch *watch) {
    const TriggerSettings *trigger = watch->trigger;
    const char *scope = watch_scope(watch);
    double value = rule_value(&watch->rule);
    char hold[TIME_TEXT_MAX];

    if (watch_counts_kills(watch))
        return xasprintf("%.0f OOM kill%s %s %s", value, value > 1 ? "s" : "", scope ? "in" : "on",
                         scope ?: "the host");
    return xasprintf("%s of %s is %.3g%%, above %g%%%s%s", symptom_name(trigger->when.symptom),
                     scope ?: "the host", value * 100, trigger->when.threshold * 100,
                     trigger->hold > 0 ? " for " : "",
                     trigger->hold > 0 ? timespan_format(trigger->hold, hold) : "");
}

static void watch_feed(Watch *watch, GaugeReading reading) {
    if (!rule_feed(&watch->rule, watch->trigger, reading))
        return;

    _cleanup_free_ char *reason = watch_reason(watch);
    _cleanup_json_ json_t *readings = json_array();
    uint64_t to_wall = clock_wall() - clock_now();

    for (size_t i = 0; i < watch->rule.n_values; i++) {
        RuleValue value = watch->rule.values[i];
        char time[TIME_TEXT_MAX];

        json_t *entry = json_pack("{ss}", "time", timestamp_format(value.time + to_wall, time));
        if (watch_counts_kills(watch))
            json_object_set_new(entry, "kills", json_integer((json_int_t)value.value));
        else
            json_object_set_new(entry, "percent", json_real(round(value.value * 1000) / 10));
        json_array_append_new(readings, entry);
    }
    watch->handler(watch->userdata, reason, readings);
}

/* Returns 1 after a reading, and 0 if the cgroup has gone. */
static int watch_read(Watch *watch, uint64_t kills_nearby, Error *error) {
    GaugeReading reading = watch->rule.last;

    int r = gauge_read(&watch->own.gauge, &reading, error);
    if (r >= 0) {
        watch_feed(watch, reading);
        return 1;
    }
    if (r == -ENODEV && kills_nearby > 0)
        watch_feed(watch, (GaugeReading){clock_now(), reading.amount + kills_nearby, 0});

    watch_detach(watch);
    watch->missed |= r == -ENODEV;
    return r == -ENODEV ? 0 : r;
}

static bool watch_is_notified(const Watch *watch) {
    return watch->own.source && (!watch_scope(watch) || watch->changes);
}

static void watch_rest(Watch *watch) {
    bool calm = watch->rule.n_values > 0 &&
                rule_value(&watch->rule) <= watch->trigger->when.threshold * ALARM_SHARE;

    watch->awake = !watch_is_notified(watch) || !(calm || watch_counts_kills(watch));
    if (watch->awake) {
        timer_set(watch->timer, rule_interval(watch->trigger));
        return;
    }

    /* A share over the whole of a long sleep would say nothing of the present. */
    if (!watch_counts_kills(watch))
        watch->rule = (Rule){};
    timer_stop(watch->timer);
}

static void watch_step(Watch *watch) {
    uint64_t kills_nearby = witness_ask(watch);
    Error error = {};

    int r = watch->own.gauge.fd >= 0 ? watch_read(watch, kills_nearby, &error) : 0;
    if (r == 0) {
        r = watch_attach(watch, &error);
        if (r > 0)
            r = watch_read(watch, 0, &error);
    }

    if (r >= 0)
        error = (Error){};
    else if (!streq(error.message, watch->error.message))
        log_warning("trigger %s cannot watch %s: %s", watch->trigger->name,
                    watch_scope(watch) ?: "the host", error.message);
    watch->error = error;

    if (r > 0)
        watch_rest(watch);
    else
        timer_set(watch->timer, r < 0 ? RETRY_INTERVAL : SEARCH_INTERVAL);
}

Watch *watch_new(sd_event *loop, const TriggerSettings *trigger, WatchHandler handler,
                 void *userdata) {
    Watch *watch = NEW(Watch, 1);

    *watch = (Watch){
        .loop = loop,
        .trigger = trigger,
        .handler = handler,
        .userdata = userdata,
        .own.gauge = GAUGE_INIT,
        .witness.gauge = GAUGE_INIT,
        .timer = timer_new(loop, TIMER_SLACK, on_timer, watch),
    };
    watch_step(watch);
    return watch;
}

void watch_free(Watch *watch) {
    if (!watch)
        return;

    probe_close(&watch->own);
    probe_close(&watch->witness);
    sd_event_source_disable_unref(watch->timer);
    sd_event_source_disable_unref(watch->changes);
    free(watch->entry);
    free(watch);
}

const char *watch_state(const Watch *watch) {
    if (watch_error(watch))
        return "failing";
    if (watch->own.gauge.fd < 0)
        return "waiting";
    return watch_is_notified(watch) ? "notified" : "polling";
}

const char *watch_error(const Watch *watch) {
    return *watch->error.message ? watch->error.message : nullptr;
}
