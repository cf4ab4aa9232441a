#pragma once

/* The [Trigger] sections at work: each watches for its condition, and opens an incident as far as
 * its limits allow. */

#include "daemon/incidents/incident.h"

Triggers *triggers_new(Manager *manager);
void triggers_free(Triggers *triggers);

/* Follows the manager's settings. A watch that they leave alone carries on. */
void triggers_configure(Triggers *triggers);

/* Stops watching, and has the open incidents saved. */
void triggers_wind_down(Triggers *triggers);

/* -EBUSY if one of the trigger's limits forbids it. */
int triggers_fire(Triggers *triggers, const TriggerSettings *settings, const char *reason,
                  json_t *readings, IncidentWaiter waiter, Error *error);

const IncidentDesk *triggers_desk(const Triggers *triggers);

/* For the Status method. Clears `*healthy` if one of them is failing. */
json_t *triggers_to_json(const Triggers *triggers, bool *healthy);

/* Adds "trigger", "reason" and "fired" for the incident that starts then, if it is known. */
void triggers_describe_incident(const Triggers *triggers, uint64_t start_wall, json_t *into);
