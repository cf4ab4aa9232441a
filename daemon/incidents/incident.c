#include "daemon/incidents/incident.h"

#include <utlist.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/sysroot.h"
#include "daemon/incidents/incident-file.h"
#include "daemon/schedule.h"
#include "daemon/store/window-file.h"
#include "daemon/timer.h"

#define TIMER_SLACK (10 * NSEC_PER_MSEC)

/* About an hour of trying. */
#define FAILURES_MAX 64

typedef enum IncidentState {
    INCIDENT_SAMPLING,
    INCIDENT_SAVING,
    INCIDENT_RESTING, /* after a failure to save it */
} IncidentState;

struct Incident {
    IncidentDesk *desk;
    LogbookEntry *entry;
    IncidentState state;
    IncidentWaiter waiter;
    sd_event_source *timer;
    unsigned n_failures;
    Error failure; /* the last */

    /* The worker's, while it is being saved. */
    WindowList windows;
    Buffer notes;
    int result;
    Error error;

    Incident *next;
};

typedef struct LogbookJob {
    IncidentDesk *desk;
    Incident *incident; /* the one that it notes for the first time, or nullptr */
    char *text;
    Error error;
} LogbookJob;

static const char *desk_root(const IncidentDesk *desk) {
    return store_root(desk->manager->context.store);
}

char *incident_path(const IncidentDesk *desk, const LogbookEntry *entry) {
    return window_path(desk_root(desk), INCIDENTS_NAME, entry->since_wall, WINDOW_FINISHED);
}

static void incident_log(const Incident *incident, int level, const char *event, const char *verb,
                         const char *text) {
    const LogbookEntry *entry = incident->entry;
    _cleanup_free_ char *path = incident_path(incident->desk, entry);
    _cleanup_free_ char *event_field = xasprintf("TACHO_EVENT=%s", event),
                        *trigger_field = xasprintf("TACHO_TRIGGER=%s", entry->trigger),
                        *recording_field = xasprintf("TACHO_RECORDING=%s", entry->recording),
                        *path_field = xasprintf("TACHO_FILE=%s", path);
    const char *fields[] = {event_field, trigger_field, recording_field, path_field, nullptr};

    log_full(level, fields, "trigger %s %s %s", entry->trigger, verb, text ?: path);
}

static void incident_tell(Incident *incident, const char *failure) {
    IncidentWaiter waiter = TAKE_STRUCT(incident->waiter);

    if (waiter.tell)
        waiter.tell(waiter.userdata, incident->entry, failure);
}

static void logbook_job_run(void *data) {
    LogbookJob *job = data;

    logbook_store(job->text, desk_root(job->desk), &job->error);
}

static void logbook_job_done(void *data) {
    _cleanup_free_ LogbookJob *job = data;

    if (*job->error.message)
        log_warning("%s; a restart would forget the latest incidents", job->error.message);
    if (job->incident && !job->incident->waiter.until_saved)
        incident_tell(job->incident, nullptr);
    free(job->text);
    manager_job_end(job->desk->manager);
}

static void desk_prune(IncidentDesk *desk) {
    const StoreSummary *summary = store_summary(desk->manager->context.store);
    const Settings *settings = &desk->manager->settings;
    uint64_t cooldown = 0;

    for (size_t i = 0; i < settings->n_triggers; i++)
        cooldown = MAX(cooldown, settings->triggers[i].cooldown);
    for (size_t i = 0; i < summary->n_shelves; i++)
        if (streq(summary->shelves[i].name, INCIDENTS_NAME))
            logbook_prune(&desk->logbook, summary->shelves[i].oldest_wall ?: UINT64_MAX,
                          clock_wall(), cooldown);
}

/* The worker takes jobs in order, so `fresh` cannot be saved and freed before this is done. */
static void desk_write_logbook(IncidentDesk *desk, Incident *fresh) {
    LogbookJob *job = NEW(LogbookJob, 1);

    *job = (LogbookJob){.desk = desk, .incident = fresh, .text = logbook_format(&desk->logbook)};
    manager_job_begin(desk->manager);
    worker_submit(desk->worker, logbook_job_run, logbook_job_done, job);
}

void incident_desk_apply_rates(IncidentDesk *desk) {
    ROLLING_FOREACH(rolling, &desk->manager->context) {
        uint64_t frequency = 0;
        const Incident *incident;

        LL_FOREACH(desk->open, incident)
            if (incident->state == INCIDENT_SAMPLING &&
                strcasecmp(incident->entry->recording, rolling->settings.name) == 0)
                frequency = MAX(frequency, incident->entry->frequency);

        if (TAKE_VALUE(rolling->incident_frequency, frequency) != frequency)
            rolling_apply_rate(rolling);
    }
}

static void incident_free(Incident *incident) {
    LL_DELETE(incident->desk->open, incident);
    sd_event_source_disable_unref(incident->timer);
    free(incident);
}

static void incident_close(Incident *incident) {
    IncidentDesk *desk = incident->desk;

    incident->entry->closed = true;
    json_decref(TAKE_PTR(incident->entry->readings));
    incident_free(incident);
    desk_write_logbook(desk, nullptr);
}

static void save_run(void *data) {
    Incident *incident = data;

    incident->result = incident_file_save(desk_root(incident->desk), incident->entry,
                                          &incident->windows, &incident->notes, &incident->error);
}

static void incident_rest(Incident *incident) {
    if (incident->n_failures++ == 0)
        incident_log(incident, LOG_WARNING, "incident-delayed",
                     "will try again to save its incident:", incident->error.message);
    incident->failure = incident->error;
    incident->state = INCIDENT_RESTING;
    if (!incident->desk->manager->stopping)
        timer_set(incident->timer, schedule_back_off(incident->n_failures));
}

static void save_done(void *data) {
    Incident *incident = data;
    Manager *manager = incident->desk->manager;

    free(TAKE_STRUCT(incident->windows).windows);
    buffer_done(&incident->notes);
    incident_tell(incident, incident->result < 0 ? incident->error.message : nullptr);

    if (incident->result >= 0) {
        incident_log(incident, LOG_NOTICE, "incident-saved", "saved", nullptr);
        incident_close(incident);
    } else if (incident->result == -ENODATA || incident->n_failures >= FAILURES_MAX) {
        incident_log(incident, LOG_ERR, "incident-lost", "saved nothing:", incident->error.message);
        incident_close(incident);
    } else {
        incident_rest(incident);
    }
    store_tidy(manager->context.store);
    manager_job_end(manager);
}

static void on_listed(void *userdata, WindowList windows) {
    Incident *incident = userdata;

    incident->windows = windows;
    incident_put_remark(incident->entry, &incident->notes);
    worker_submit(incident->desk->worker, save_run, save_done, incident);
}

static void on_flushed(void *userdata) {
    Incident *incident = userdata;
    const LogbookEntry *entry = incident->entry;
    StoreQuery query = {entry->recording, entry->since_wall, entry->until_wall, on_listed,
                        incident};

    store_query(incident->desk->manager->context.store, &query);
}

/* An incident counts as a job unless it rests: the daemon then waits for it before it ends, and
 * does not hold its cost against CPUBudget=. */
static void incident_save(Incident *incident) {
    IncidentDesk *desk = incident->desk;

    if (TAKE_VALUE(incident->state, INCIDENT_SAVING) == INCIDENT_RESTING)
        manager_job_begin(desk->manager);
    timer_stop(incident->timer);
    incident_desk_apply_rates(desk);
    rollings_flush(&desk->manager->context, incident->entry->recording, on_flushed, incident);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    incident_save(userdata);
    return 0;
}

static Incident *incident_new(IncidentDesk *desk, LogbookEntry *entry, uint64_t time_left) {
    Incident *incident = NEW(Incident, 1);

    incident->desk = desk;
    incident->entry = entry;
    incident->timer = timer_new(desk->manager->context.loop, TIMER_SLACK, on_timer, incident);
    LL_APPEND(desk->open, incident);
    manager_job_begin(desk->manager);

    timer_set(incident->timer, time_left);
    if (time_left > 0)
        incident_desk_apply_rates(desk);
    return incident;
}

static int desk_start_worker(IncidentDesk *desk, Error *error) {
    int r =
        desk->worker ? 0 : worker_new(desk->manager->context.loop, "tacho-incident", &desk->worker);

    return r < 0 ? error_set(error, r, "cannot start the thread that saves incidents: %m") : 0;
}

int incident_open(IncidentDesk *desk, const TriggerSettings *trigger, const char *reason,
                  json_t *readings, IncidentWaiter waiter, Error *error) {
    uint64_t now = clock_wall();

    if (incident_desk_count(desk, nullptr) >= INCIDENTS_OPEN_MAX)
        return error_set(error, -EBUSY, "%d incidents are under way already; wait for one to end",
                         INCIDENTS_OPEN_MAX);
    int r = desk_start_worker(desk, error);
    if (r < 0)
        return r;

    desk_prune(desk);
    LogbookEntry *entry =
        logbook_add(&desk->logbook, (LogbookEntry){
                                        .trigger = xstrdup(trigger->name),
                                        .reason = xstrdup(reason),
                                        .recording = xstrdup(trigger->recording),
                                        .boot_id = xstrdup(desk->boot_id),
                                        .readings = json_incref(readings),
                                        .fired_wall = now,
                                        .since_wall = now - MIN(trigger->before, now),
                                        .until_wall = now + trigger->after,
                                        .frequency = trigger->sampling.frequency,
                                    });

    Incident *incident = incident_new(desk, entry, trigger->after);
    incident->waiter = waiter;
    incident_log(incident, LOG_WARNING, "incident", "fired:", reason);
    desk_write_logbook(desk, incident);
    return 0;
}

/* After a quick restart, what is left of After= is still recorded. */
static void desk_resume(IncidentDesk *desk, LogbookEntry *entry) {
    uint64_t now = clock_wall();
    bool goes_on =
        streq(entry->boot_id, desk->boot_id) && entry->fired_wall < now && now < entry->until_wall;
    Error error;

    if (desk_start_worker(desk, &error) < 0)
        log_error("%s", error.message);
    else
        incident_new(desk, entry, goes_on ? entry->until_wall - now : 0);
}

void incident_desk_init(IncidentDesk *desk, Manager *manager) {
    Error error;

    *desk = (IncidentDesk){.manager = manager};
    if (sysroot_read(&desk->boot_id, "/proc/sys/kernel/random/boot_id") < 0)
        desk->boot_id = xstrdup("");

    if (logbook_load(&desk->logbook, desk_root(desk), &error) < 0)
        log_warning("%s; cooldowns and daily limits start afresh", error.message);
    for (size_t i = 0; i < desk->logbook.n_entries; i++)
        if (!desk->logbook.entries[i]->closed)
            desk_resume(desk, desk->logbook.entries[i]);
}

void incident_desk_wind_down(IncidentDesk *desk) {
    Incident *incident;

    LL_FOREACH(desk->open, incident)
        if (incident->state != INCIDENT_SAVING) {
            incident->entry->until_wall = MIN(incident->entry->until_wall, clock_wall());
            incident_save(incident);
        }
}

void incident_desk_done(IncidentDesk *desk) {
    worker_free(desk->worker);
    while (desk->open)
        incident_free(desk->open);
    logbook_done(&desk->logbook);
    free(desk->boot_id);
}

unsigned incident_desk_count(const IncidentDesk *desk, const char *trigger) {
    const Incident *incident;
    unsigned n = 0;

    LL_FOREACH(desk->open, incident)
        n += !trigger || strcasecmp(incident->entry->trigger, trigger) == 0;
    return n;
}

const char *incident_desk_error(const IncidentDesk *desk, const char *trigger) {
    const Incident *incident;

    LL_FOREACH(desk->open, incident)
        if (incident->n_failures > 0 && strcasecmp(incident->entry->trigger, trigger) == 0)
            return incident->failure.message;
    return nullptr;
}
