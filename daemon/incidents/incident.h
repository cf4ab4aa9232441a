#pragma once

/* An incident from its firing to its file. Its samples are those of a rolling recording, which runs
 * faster until After= is over; the span is then cut from the store like a dump. So all that a crash
 * could lose is its entry in the logbook. */

#include "daemon/incidents/logbook.h"
#include "daemon/manager.h"
#include "daemon/worker.h"

#define INCIDENTS_OPEN_MAX 32

typedef struct Incident Incident;

typedef struct IncidentDesk {
    Manager *manager;
    Logbook logbook;
    Incident *open;
    Worker *worker; /* started by the first incident */
    char *boot_id;
} IncidentDesk;

/* Told once, with a nullptr `failure` if all is well. */
typedef struct IncidentWaiter {
    void (*tell)(void *userdata, const LogbookEntry *entry, const char *failure);
    void *userdata;
    bool until_saved; /* and not just until it would outlive a crash */
} IncidentWaiter;

/* Takes up the incidents that the last run left open. */
void incident_desk_init(IncidentDesk *desk, Manager *manager);
void incident_desk_done(IncidentDesk *desk);

/* Sets each recording's rate, as the open incidents want it. */
void incident_desk_apply_rates(IncidentDesk *desk);

/* Saves the open incidents now, with as much of their After= as there has been. */
void incident_desk_wind_down(IncidentDesk *desk);

/* Of one trigger, or with nullptr of all. */
unsigned incident_desk_count(const IncidentDesk *desk, const char *trigger);

/* Why an open incident could not be saved so far, or nullptr. */
const char *incident_desk_error(const IncidentDesk *desk, const char *trigger);

/* `readings` may be nullptr, and `waiter` all zeros. */
int incident_open(IncidentDesk *desk, const TriggerSettings *trigger, const char *reason,
                  json_t *readings, IncidentWaiter waiter, Error *error);

char *incident_path(const IncidentDesk *desk, const LogbookEntry *entry);
