#include "daemon/manager.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <sys/utsname.h>
#include <systemd/sd-daemon.h>

#include "collectors/host/capability.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "common/text.h"
#include "daemon/control/control.h"
#include "daemon/incidents/triggers.h"
#include "daemon/metrics.h"
#include "daemon/status.h"

/* A child that a killed daemon was just starting holds its socket and lock until it has run. */
#define CLAIM_PATIENCE (2 * NSEC_PER_SEC)
#define CLAIM_PAUSE_USEC 50000

void manager_review(Manager *manager) {
    sd_event_source_set_enabled(manager->review, SD_EVENT_ONESHOT);
}

void manager_job_begin(Manager *manager) {
    governor_guest_begin(&manager->governor);
}

void manager_job_end(Manager *manager) {
    governor_guest_end(&manager->governor);
    manager_review(manager);
}

static void on_change(void *userdata) {
    manager_review(userdata);
}

static int on_review(sd_event_source *source, void *userdata) {
    Manager *manager = userdata;

    if (manager->stopping)
        return manager->context.rollings || manager->governor.n_guests > 0
                   ? 0
                   : sd_event_exit(manager->context.loop, 0);

    _cleanup_free_ char *previous = TAKE_VALUE(manager->status_line, status_line(manager));
    if (!previous || !streq(previous, manager->status_line))
        sd_notifyf(false, "STATUS=%s", manager->status_line);
    governor_wake(&manager->governor);
    return 0;
}

/* The recording can still finish it, but until then neither `dump` nor a recovery would find it. */
static void on_window_lost(void *userdata, const char *shelf) {
    Manager *manager = userdata;
    Rolling *rolling = rolling_find(&manager->context, shelf);

    if (rolling && rolling_is_sampling(rolling) && !rolling_is_failing(rolling)) {
        log_warning("%s: the open window was removed from the store; writing it again", shelf);
        recording_cut(rolling->recording);
    }
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info,
                          void *userdata) {
    Manager *manager = userdata;

    if (TAKE_VALUE(manager->stopping, true))
        return 0;

    sd_notify(false, "STOPPING=1");
    triggers_wind_down(manager->triggers);
    for (Rolling *rolling = manager->context.rollings, *next; rolling; rolling = next) {
        next = rolling->next;
        rolling_retire(rolling);
    }
    control_wind_down(manager->control);
    manager_review(manager);
    return 0;
}

static int on_reload_signal(sd_event_source *source, const struct signalfd_siginfo *info,
                            void *userdata) {
    Manager *manager = userdata;
    _cleanup_json_ json_t *outcome = nullptr;
    Error error;

    if (!manager->stopping)
        manager_reload(manager, &outcome, &error);
    return 0;
}

/* A timer that never expires, and is cancelled by a step of the clock or the end of a suspend. */
static int clock_watch_arm(int fd) {
    const struct itimerspec never = {.it_value.tv_sec = INT64_MAX / NSEC_PER_SEC};

    if (timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, nullptr) < 0 &&
        errno != ECANCELED)
        return negative_errno();
    return 0;
}

static int on_clock_change(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Manager *manager = userdata;
    uint64_t expirations;

    if (read(fd, &expirations, sizeof(expirations)) < 0 && errno != ECANCELED)
        return 0;

    ROLLING_FOREACH(rolling, &manager->context)
        rolling_clock_changed(rolling);
    return clock_watch_arm(fd);
}

static int manager_open_loop(Manager *manager) {
    int r = sd_event_new(&manager->context.loop);
    if (r < 0)
        return r;

    sd_event *loop = manager->context.loop;
    manager->clock_fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    r = manager->clock_fd < 0 ? negative_errno() : clock_watch_arm(manager->clock_fd);
    if (r >= 0)
        r = sd_event_add_io(loop, &manager->clock_source, manager->clock_fd, EPOLLIN,
                            on_clock_change, manager);

    /* This one takes the descriptor that timer_new() counts on. */
    if (r >= 0)
        r = sd_event_add_time(loop, nullptr, CLOCK_MONOTONIC, UINT64_MAX, 0, nullptr, nullptr);
    if (r >= 0)
        r = sd_event_add_signal(loop, nullptr, SIGTERM | SD_EVENT_SIGNAL_PROCMASK, on_stop_signal,
                                manager);
    if (r >= 0)
        r = sd_event_add_signal(loop, nullptr, SIGINT | SD_EVENT_SIGNAL_PROCMASK, on_stop_signal,
                                manager);
    if (r >= 0)
        r = sd_event_add_signal(loop, nullptr, SIGHUP | SD_EVENT_SIGNAL_PROCMASK, on_reload_signal,
                                manager);
    if (r >= 0)
        r = sd_event_add_defer(loop, &manager->review, on_review, manager);
    return r < 0 ? r : sd_event_set_watchdog(loop, true);
}

/* Hosts cloned from one image may share either of the two. */
static char *host_identity(void) {
    _cleanup_free_ char *machine_id = nullptr;
    struct utsname names = {};

    sysroot_read(&machine_id, "/etc/machine-id");
    uname(&names);
    return xasprintf("%s %s", machine_id ?: "", names.nodename);
}

static int process_prepare(Error *error) {
    signal(SIGPIPE, SIG_IGN);
    io_raise_open_limit();

    /* Copies of other programs' stacks pass through this memory. */
    int r = capabilities_drop_unneeded(error);
    prctl(PR_SET_DUMPABLE, 0);
    return r;
}

/* The socket comes first, so that a second daemon is refused before it touches any file. */
static int manager_claim(Manager *manager, Error *error) {
    for (uint64_t deadline = clock_now() + CLAIM_PATIENCE;; usleep(CLAIM_PAUSE_USEC)) {
        int r = manager->control ? 0 : control_new(manager, &manager->control, error);
        if (r >= 0)
            r = store_new(manager->context.loop, &manager->settings, on_window_lost, manager,
                          &manager->context.store, error);
        if ((r != -EADDRINUSE && r != -EBUSY) || clock_now() >= deadline)
            return r;
    }
}

static int manager_start(Manager *manager, Error *error) {
    RollingContext *context = &manager->context;

    int r = manager_load_settings(manager, error);
    if (r >= 0)
        r = process_prepare(error);
    if (r < 0)
        return r;

    r = manager_open_loop(manager);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop: %m; check 'ulimit -n'");

    context->recorder = recorder_new(context->loop);
    recorder_stay_prompt(context->recorder);
    governor_init(&manager->governor, context);
    manager->governor.budget = manager->settings.cpu_budget;

    r = manager_claim(manager, error);
    if (r < 0)
        return r;

    manager->metrics = metrics_new(manager);
    for (size_t i = 0; i < manager->settings.n_recordings; i++)
        rolling_new(context, &manager->settings.recordings[i], nullptr, "the daemon started");
    manager->triggers = triggers_new(manager);
    return 0;
}

static void manager_done(Manager *manager) {
    metrics_free(manager->metrics);
    triggers_free(manager->triggers);
    /* The store goes first: it may still have a listing to answer. */
    store_free(manager->context.store);
    control_free(manager->control);
    recorder_free(manager->context.recorder);
    sd_event_source_disable_unref(manager->review);
    sd_event_source_disable_unref(manager->clock_source);
    sd_event_unref(manager->context.loop);
    closep(&manager->clock_fd);
    strv_free(manager->context.command_line);
    free(manager->context.host);
    free(manager->status_line);
    free(manager->settings_path);
    settings_done(&manager->settings);
}

int manager_run(const char *settings_path, char *const *command_line, Error *error) {
    _cleanup_(manager_done) Manager manager = {
        .settings_path = xstrdup(settings_path),
        .started_wall = clock_wall(),
        .context = {.command_line = strv_copy(command_line),
                    .host = host_identity(),
                    .rate_factor = 1,
                    .changed = on_change,
                    .userdata = &manager},
        .clock_fd = -1,
    };

    int r = manager_start(&manager, error);
    if (r < 0)
        return r;

    sd_notify(false, "READY=1");
    r = sd_event_loop(manager.context.loop);
    return r < 0 ? error_set(error, r, "the event loop failed: %m") : 0;
}
