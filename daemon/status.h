#pragma once

#include "daemon/manager.h"

/* The reply to the Status method, which io.tacho.control.varlink describes. Touches no disk. */
json_t *status_to_json(Manager *manager);

/* For `systemctl status`. */
char *status_line(const Manager *manager);

/* RFC 3339, or null for 0. */
json_t *wall_to_json(uint64_t wall);
