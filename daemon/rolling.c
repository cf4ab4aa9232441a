#include "daemon/rolling.h"

#include <inttypes.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/perfdata/notes.h"
#include "common/strv.h"
#include "daemon/schedule.h"
#include "daemon/store/window-file.h"
#include "daemon/timer.h"

/* A recording that ran this long before it failed is retried as if it never had. */
#define STABLE_AFTER NSEC_PER_MINUTE

#define LOSS_WARNING_INTERVAL (10 * NSEC_PER_MINUTE)

typedef struct Flush {
    unsigned n_waiting;
    void (*done)(void *userdata);
    void *userdata;
} Flush;

static void rolling_update(Rolling *rolling);

static void rolling_log(const Rolling *rolling, int level, const char *event, const char *message) {
    _cleanup_free_ char *name_field = xasprintf("TACHO_RECORDING=%s", rolling->settings.name);
    _cleanup_free_ char *event_field = xasprintf("TACHO_EVENT=%s", event);
    const char *fields[] = {name_field, event_field, nullptr};

    log_full(level, fields, "%s: %s", rolling->settings.name, message);
}

/* The same trouble is logged once, however often it comes back without a recovery between. */
static void rolling_complain(Rolling *rolling, const char *event, const char *message, bool anew) {
    if (anew || !streq(message, rolling->last_error.message))
        rolling_log(rolling, LOG_ERR, event, message);
    error_format(&rolling->last_error, 0, "%s", message);
    rolling->last_error_wall = clock_wall();
}

static void rolling_fail(Rolling *rolling, const char *message) {
    uint64_t now = clock_now();

    if (rolling->recording && now - rolling->started > STABLE_AFTER)
        rolling->n_failures = 0;

    rolling_complain(rolling, "failed", message, rolling->n_failures == 0);
    rolling->retry_at = now + schedule_back_off(++rolling->n_failures);
    rolling->start_reason = "the recording was restarted after a failure";
}

static void rolling_end(Rolling *rolling) {
    rolling_log(rolling, LOG_NOTICE, "ended", "its processes have exited");
    rolling->ended = true;
}

static int sink_open(void *userdata, uint64_t start_wall, Error *error) {
    Rolling *rolling = userdata;

    rolling->window_wall = start_wall;
    return window_begin(store_root(rolling->context->store), rolling->settings.name,
                        &rolling->window_wall, error);
}

static int sink_close(void *userdata, int journal_fd, Error *error) {
    const Rolling *rolling = userdata;

    int r =
        window_finish(store_root(rolling->context->store), rolling->settings.name,
                      rolling->window_wall, journal_fd, rolling->settings.sampling.compress, error);
    close(journal_fd);
    return r;
}

void rolling_status(const Rolling *rolling, RecordingStatus *ret) {
    *ret = (RecordingStatus){};
    if (rolling->recording)
        recording_status(rolling->recording, ret);

    ret->samples += rolling->past.samples;
    ret->lost += rolling->past.lost;
    ret->throttled += rolling->past.throttled;
    ret->stacks += rolling->past.stacks;
    ret->whole_stacks += rolling->past.whole_stacks;
}

static void rolling_stopped(Rolling *rolling, const char *message) {
    RecordingStatus totals;

    rolling_status(rolling, &totals);
    rolling->past = totals;

    if (message) {
        rolling_complain(rolling, "write-failed", message, !rolling->write_failing);
        store_tidy(rolling->context->store);
    } else if (rolling->retry_at == 0)
        rolling->n_failures = 0;

    rolling->write_failing = message;
    rolling->recording = nullptr;
    rolling->stopping = false;
    rolling->stopped = clock_now();
}

static void on_news(void *userdata, RecordingNews news, const char *message) {
    Rolling *rolling = userdata;

    switch (news) {
    case RECORDING_WRITE_FAILED:
        rolling_complain(rolling, "write-failed", message, !rolling->write_failing);
        rolling->write_failing = true;
        store_tidy(rolling->context->store);
        break;
    case RECORDING_WRITE_RESUMED:
        rolling_log(rolling, LOG_INFO, "write-resumed", "windows are being written again");
        rolling->write_failing = false;
        break;
    case RECORDING_FAILED:
        rolling_fail(rolling, message);
        break;
    case RECORDING_TARGET_GONE:
        rolling_end(rolling);
        break;
    case RECORDING_STOPPED:
        rolling_stopped(rolling, message);
        break;
    }
    rolling_update(rolling);
}

static void rolling_announce(Rolling *rolling) {
    RecordingStatus status;

    recording_status(rolling->recording, &status);
    _cleanup_free_ char *line = xasprintf("recording %s (%s)", status.event, rolling->start_reason);
    rolling_log(rolling, LOG_INFO, "started", line);
    STRV_FOREACH(fallback, status.fallbacks)
        rolling_log(rolling, LOG_NOTICE, "fallback", *fallback);

    recording_remark(rolling->recording, REMARK_STARTED, TAKE_PTR(rolling->start_reason), nullptr);
}

static void rolling_start(Rolling *rolling) {
    RecordingRequest request = {
        .name = rolling->settings.name,
        .sampling = &rolling->settings.sampling,
        .command_line = rolling->context->command_line,
        .window_time = rolling->settings.window_time,
        .window_size = rolling->settings.window_size,
        .durable = true,
        .sink = {sink_open, sink_close},
        .notify = on_news,
        .userdata = rolling,
    };
    Error error;

    int r = recording_start(rolling->context->recorder, &request, &rolling->recording, &error);
    if (r == -ESRCH && rolling->started > 0) {
        rolling_end(rolling);
        return;
    }
    if (r < 0) {
        rolling_fail(rolling, error.message);

        /* Whichever process gets that id later is not the one that was meant. */
        if (r == -ESRCH)
            rolling->retry_at = UINT64_MAX;
        return;
    }

    rolling->started = clock_now();
    rolling->retry_at = 0;
    rolling->write_failing = false;
    if (rolling->start_reason)
        rolling_announce(rolling);
    else
        recording_remark(rolling->recording, REMARK_STARTED, "its turn came, as Every= says",
                         nullptr);
    rolling_apply_rate(rolling);
}

static void rolling_free(Rolling *rolling) {
    LL_DELETE(rolling->context->rollings, rolling);
    sd_event_source_disable_unref(rolling->timer);
    recording_settings_done(&rolling->settings);
    free(rolling);
}

bool rolling_is_enabled(const Rolling *rolling) {
    return rolling->settings.enabled && !rolling->paused && !rolling->retired && !rolling->ended;
}

/* Every change of circumstances ends here, which makes the recording follow. */
static void rolling_update(Rolling *rolling) {
    RollingContext *context = rolling->context;
    ScheduleSlot slot = schedule_at(&rolling->settings, context->host, clock_wall());
    uint64_t now = clock_now();
    bool wanted = rolling_is_enabled(rolling) && slot.active && now >= rolling->retry_at;

    if (wanted && !rolling->recording)
        rolling_start(rolling);
    else if (!wanted && rolling_is_sampling(rolling)) {
        rolling->stopping = true;
        recording_stop(rolling->recording);
    }

    uint64_t change = slot.changes_in == UINT64_MAX ? UINT64_MAX : now + slot.changes_in;
    if (rolling->retry_at > now)
        change = MIN(change, rolling->retry_at);

    if (change == UINT64_MAX || !rolling_is_enabled(rolling))
        timer_stop(rolling->timer);
    else
        timer_set_at(rolling->timer, change);

    if (rolling->retired && !rolling->recording)
        rolling_free(rolling);
    context->changed(context->userdata);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    rolling_update(userdata);
    return 0;
}

/* Whichever processes get those ids later are not the ones that were meant. */
static bool rolling_has_outlived(const Rolling *rolling, const Sampling *wanted) {
    const Sampling *own = &rolling->settings.sampling;

    return (rolling->ended || rolling->retry_at == UINT64_MAX) && own->n_pids > 0 &&
           own->n_pids == wanted->n_pids &&
           memcmp(own->pids, wanted->pids, own->n_pids * sizeof(pid_t)) == 0;
}

Rolling *rolling_new(RollingContext *context, const RecordingSettings *settings,
                     Rolling *predecessor, const char *reason) {
    Rolling *rolling = NEW(Rolling, 1);

    *rolling = (Rolling){
        .context = context,
        .timer = timer_new(context->loop, NSEC_PER_MSEC, on_timer, rolling),
        .paused = predecessor && predecessor->paused,
        .ended = predecessor && rolling_has_outlived(predecessor, &settings->sampling),
        .start_reason = reason,
    };
    if (predecessor) {
        rolling->stopped = predecessor->recording ? clock_now() : predecessor->stopped;
        rolling_retire(predecessor);
    }

    recording_settings_copy(&rolling->settings, settings);
    LL_APPEND(context->rollings, rolling);
    rolling_update(rolling);
    return rolling;
}

void rolling_retire(Rolling *rolling) {
    rolling->retired = true;
    rolling_update(rolling);
}

Rolling *rolling_find(const RollingContext *context, const char *name) {
    ROLLING_FOREACH(rolling, context)
        if (strcasecmp(rolling->settings.name, name) == 0)
            return rolling;
    return nullptr;
}

void rolling_set_paused(Rolling *rolling, bool paused) {
    if (paused && !rolling->paused) {
        rolling_log(rolling, LOG_INFO, "paused", "paused");
        rolling->start_reason = "the recording was resumed after a pause";
    }

    /* Whoever resumes a recording that has failed wants it tried now. */
    if (!paused)
        rolling->retry_at = 0;
    rolling->paused = paused;
    rolling_update(rolling);
}

/* A file has one reference between the two clocks, so what follows needs a file of its own. */
void rolling_clock_changed(Rolling *rolling) {
    if (rolling_is_sampling(rolling)) {
        recording_cut(rolling->recording);
        recording_remark(rolling->recording, REMARK_STARTED,
                         "the clock was set, or the host woke from sleep", nullptr);
    }
    rolling_update(rolling);
}

static double rolling_rate_factor(const Rolling *rolling) {
    const Sampling *sampling = &rolling->settings.sampling;
    double own = (double)(sampling->frequency ?: SAMPLING_FREQUENCY_DEFAULT);

    if (rolling->incident_frequency == 0)
        return rolling->context->rate_factor;
    return sampling->period > 0 ? 1 : MAX((double)rolling->incident_frequency / own, 1);
}

void rolling_apply_rate(Rolling *rolling) {
    Error error;

    bool failed =
        rolling_is_sampling(rolling) &&
        recording_scale_rate(rolling->recording, rolling_rate_factor(rolling), &error) < 0;
    if (!TAKE_VALUE(rolling->rate_failing, failed) && failed)
        rolling_complain(rolling, "rate-failed", error.message, false);
}

/* What a failing disk loses has been complained of already. */
static void rolling_warn_of_loss(Rolling *rolling, uint64_t now) {
    RecordingStatus status;

    if (rolling->loss_told > 0 && now < rolling->loss_told + LOSS_WARNING_INTERVAL)
        return;

    rolling_status(rolling, &status);
    uint64_t n = status.lost - rolling->n_lost_told;
    rolling->n_lost_told = status.lost;
    if (n == 0 || rolling->write_failing)
        return;

    _cleanup_free_ char *line = xasprintf(
        "%" PRIu64 " samples were lost; lower the rate, or give the daemon a higher priority", n);
    rolling_log(rolling, LOG_WARNING, "lost", line);
    rolling->loss_told = now;
}

void rolling_tend(Rolling *rolling, uint64_t now) {
    /* A change of rate fails while the recording's cgroup is away. */
    rolling_apply_rate(rolling);
    rolling_warn_of_loss(rolling, now);
}

bool rolling_is_sampling(const Rolling *rolling) {
    return rolling->recording && !rolling->stopping;
}

bool rolling_has_rested(const Rolling *rolling, uint64_t span) {
    return !rolling_is_enabled(rolling) &&
           (span == 0 || (!rolling->recording && rolling->stopped > 0 &&
                          clock_now() - rolling->stopped >= span));
}

bool rolling_is_failing(const Rolling *rolling) {
    return rolling_is_enabled(rolling) && (rolling->retry_at > 0 || rolling->write_failing);
}

const char *rolling_state_name(const Rolling *rolling) {
    if (!rolling->settings.enabled)
        return "disabled";
    if (rolling->paused)
        return "paused";
    if (rolling->ended)
        return "ended";
    if (rolling_is_failing(rolling))
        return "failing";
    return rolling_is_sampling(rolling) ? "recording" : "waiting";
}

static void flush_step(void *userdata) {
    Flush *flush = userdata;

    if (--flush->n_waiting > 0)
        return;
    flush->done(flush->userdata);
    free(flush);
}

/* Just after a reload, the old recording of that name may still be writing too. */
void rollings_flush(RollingContext *context, const char *name, void (*done)(void *userdata),
                    void *userdata) {
    Flush *flush = NEW(Flush, 1);
    Rolling *rolling;

    *flush = (Flush){1, done, userdata};
    LL_FOREACH(context->rollings, rolling)
        if (rolling->recording && strcasecmp(rolling->settings.name, name) == 0) {
            flush->n_waiting++;
            recording_flush(rolling->recording, flush_step, flush);
        }
    flush_step(flush);
}
