#pragma once

/* Keeps MetricsFile= up to date for node_exporter's textfile collector. A thread of its own does
 * the writing. With no such setting there is neither a thread nor a wake-up. */

#include "daemon/manager.h"

Metrics *metrics_new(Manager *manager);

/* Removes the file: a stale one would go on saying that all is well. */
void metrics_free(Metrics *metrics);

/* Follows the manager's settings. */
void metrics_configure(Metrics *metrics);

/* Empty unless the last write failed. */
const Error *metrics_error(const Metrics *metrics);
