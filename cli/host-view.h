#pragma once

/* What `tacho host` prints for people, from what it prints with --json. */

#include <jansson.h>

void host_view(const json_t *host);
void host_view_events(const json_t *events);

/* The parts that also suit a host known only from a file. */
void host_view_identity(const json_t *host);
void host_view_topology(const json_t *host);
